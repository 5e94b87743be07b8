"""What each op of a single core asks of the machine: its pipe, its bytes, and its flags."""

from collections.abc import Callable, Iterator, Mapping

from ..pto_machine.actions import (
    Access,
    Action,
    Axis,
    Barrier,
    Flag,
    GetToken,
    GlobalPart,
    Mode,
    ReleaseToken,
    SetFlag,
    TilePart,
    WaitFlag,
    Work,
)
from ..pto_machine.layouts import Number
from ..pto_machine.targets import BUFFER_TOKENS, FLAG_IDS, Target
from .attributes import PIPE_OF_OP_CLASS
from .descriptors import Environment, Tile, element_at
from .elements import element_bytes, element_name
from .ops import PTOOp, TileOp
from .regions import (
    BLOCK_BYTES,
    MASK_BITS,
    POINTWISE_FAMILIES,
    Extent,
    elements_per_column,
    matrix_of,
    narrow_role,
    region,
    repeated_width,
    tiles_of,
)
from .types import PointerType, TileType, ViewType

WITHOUT_EFFECT = ("print", "tprint", "tdump", "tprefetch", "tget_scale_addr")
"""Hints and debugging aids, which change no byte here."""

SPLIT_AXES = {"dual_mode_split_m": 0, "dual_mode_split_n": 1}
"""The values of `accToVecMode` that give each vector core half of a tile."""

_PHASE_TOKEN = BUFFER_TOKENS
"""The handshake of `accPhase` and `stPhase` orders ops as a token that no program can name."""

_STORE_PIPES = {"vec": "MTE3", "mat": "MTE3", "acc": "FIX"}
_VEC_TO_MAT_PIPES = {"tinsert": "MTE3", "textract": "FIX", "tmov": "V"}


def pipe_of(op: PTOOp, target: Target) -> str:
    """For a tile op, or a scalar load or store."""
    mnemonic, is_a5 = op.mnemonic, target.name == "a5"
    source, destination = (_memory_of(op, role) for role in "ad")
    if op.family in ("pointer", "element", "scale_address") or mnemonic == "tci":
        return "S"
    if mnemonic == "tscatter" and op.form == "index" and not is_a5:
        return "S"
    if op.family == "load" or mnemonic == "mgather":
        return "V" if mnemonic == "mgather" and is_a5 and destination == "vec" else "MTE2"
    if op.family == "store" or mnemonic == "mscatter":
        return "V" if mnemonic == "mscatter" and is_a5 else _STORE_PIPES[source]
    if op.family == "matmul":
        return "M"
    if source == "acc":
        return "FIX"
    if source == "vec" and destination == "mat":
        return _VEC_TO_MAT_PIPES.get(mnemonic, "V")
    if destination == "scaling" and mnemonic == "tmov":
        scales = op.roles["d"].type
        is_mx = isinstance(scales, TileType) and element_name(scales.element) == "f8E8M0"
        return "MTE1" if is_mx else "FIX"
    return "MTE1" if source == "mat" else "MTE2" if destination == "mat" else "V"


def _memory_of(op: PTOOp, role: str) -> str:
    value = op.roles.get(role)
    return value.type.loc if value and isinstance(value.type, TileType) else "gm"


def has_actions(op: PTOOp) -> bool:
    """Whether `actions` takes it. Ops between cores are for `handshakes`."""
    is_sync = op.family in ("flag", "barrier", "buffer_lock")
    return is_sync or isinstance(op, TileOp) or op.mnemonic in ("load", "store")


def actions(op: PTOOp, env: Environment) -> list[Action]:
    """In order. It also checks that the op stays within its tiles and arrays."""
    if op.family in _SYNCHRONIZATION:
        return _SYNCHRONIZATION[op.family](op, env)
    if op.mnemonic in WITHOUT_EFFECT:
        return [Barrier("ALL")] if op.mnemonic == "tprint" else []
    pipe = pipe_of(op, env.target)
    if not isinstance(op, TileOp):
        return [Work(pipe, (_scalar_access(op, env),))]
    work = _tile_work(op, env, pipe)
    if (op.option("accPhase") or op.option("stPhase")) in ("partial", "final"):
        token = pipe, env.number(_PHASE_TOKEN), 0
        return [GetToken(*token), work, ReleaseToken(*token)]
    return [work]


def stop_message(op: PTOOp) -> str:
    """For `trap` and `assert`. It has no `{}`, which would stand for a number in a fault."""
    message: str = op.option("message") or f"the kernel stopped at {op.name}"
    return message.replace("{}", "{ }")


def _named_pipe(op: PTOOp, *options: str) -> str:
    name: str = next(filter(None, map(op.option, options)))
    return PIPE_OF_OP_CLASS.get(name, name).removeprefix("PIPE_")


def _id(op: PTOOp, env: Environment, name: str, count: int) -> Number:
    number = env.number(op.roles[name] if name in op.roles else op.option(name))
    env.require_within(number, 0, count - 1, "an id")
    return number


def _flag(op: PTOOp, env: Environment) -> list[Action]:
    pipes = _named_pipe(op, "src_pipe", "src_op"), _named_pipe(op, "dst_pipe", "dst_op")
    action = WaitFlag if op.mnemonic.startswith("wait") else SetFlag
    return [action(Flag(*pipes, _id(op, env, "event_id", FLAG_IDS)))]


def _token(op: PTOOp, env: Environment) -> list[Action]:
    action = GetToken if op.mnemonic.startswith("get") else ReleaseToken
    pipe = _named_pipe(op, "op_type")
    return [action(pipe, _id(op, env, "buf_id", BUFFER_TOKENS), op.option("mode"))]


_SYNCHRONIZATION: dict[str, Callable[[PTOOp, Environment], list[Action]]] = {
    "flag": _flag,
    "buffer_lock": _token,
    "barrier": lambda op, env: (
        [] if op.mnemonic == "tsync" else [Barrier(_named_pipe(op, "pipe", "op_type"))]
    ),
}


def _scalar_access(op: PTOOp, env: Environment) -> Access:
    pointer, one = op.roles["ptr"], env.number(1)
    assert isinstance(pointer.type, PointerType)
    size = element_bytes(pointer.type.element)
    axes = (Axis(one, env.number(size)),)
    part = GlobalPart(*element_at(env, pointer, op.roles["offset"]), size, axes, axes, one, one)
    require_in_array(env, part)
    return Access("read" if op.mnemonic == "load" else "write", part, "ptr")


def require_in_array(env: Environment, part: GlobalPart) -> None:
    first = last = part.offset
    for axes, count in ((part.row_axes, part.rows), (part.col_axes, part.cols)):
        position = env.max(count - 1, 0)
        for depth, (size, stride) in reversed(list(enumerate(axes))):
            reach = (env.min(position, size - 1) if depth else position) * stride
            first, last = first + env.min(reach, 0), last + env.max(reach, 0)
            position = position // size if depth else position
    is_used = env.min(env.min(part.rows, part.cols), 1)
    size, name = env.argument_bytes(part.argument), env.argument_name(part.argument)
    what = f"an access to {repr(name) if name else 'an array'} to lie within its bytes,"
    env.require_within(env.wrapped(first * is_used), 0, size, what)
    env.require_within(env.wrapped((last + part.element_bytes) * is_used), 0, size, what)


def part_of(env: Environment, tile: Tile, extent: Extent, corner: Extent = (0, 0)) -> TilePart:
    numbers = (env.number(each) if isinstance(each, int) else each for each in (*corner, *extent))
    return TilePart(tile.memory, tile.layout, tile.address, *numbers)


def _tile_work(op: TileOp, env: Environment, pipe: str) -> Work:
    tiles, extent = tiles_of(op, env), region(op, env)
    find = _PARTS.get(op.mnemonic) or _PARTS.get(op.family) or _whole_tiles
    parts = find(op, env, tiles, extent)
    accesses = [
        Access(_mode(op, role, env.target), parts.get(role) or part_of(env, tile, tile.shape), role)
        for role, tile in tiles.items()
        if role != "tmp" or env.target.name != "a5"
    ]
    lists: list[Tile] = [env[each] for each in op.group("lists")]
    accesses += (Access("read", part_of(env, each, each.shape), "lists") for each in lists)
    indexed = None
    for role, part in _global_parts(op, env, extent):
        access = Access(_mode(op, role, env.target), part, role)
        if op.family in ("gather", "scatter") and role != "idx":
            indexed = access
        else:
            require_in_array(env, part)
            accesses.append(access)
    return Work(pipe, tuple(accesses), indexed)


def _global_parts(op: TileOp, env: Environment, extent: Extent) -> Iterator[tuple[str, GlobalPart]]:
    limits = extent if op.family in ("load", "store") else ()
    for role, value in op.roles.items():
        if isinstance(value.type, ViewType) and role != "tmp":
            yield role, matrix_of(env, env[value], *limits)


def is_atomic(op: PTOOp) -> bool:
    return not (op.option("atomicType") or op.option("scatterAtomicOp") or "none").endswith("none")


def _mode(op: TileOp, role: str, target: Target) -> Mode:
    if role == "d" and is_atomic(op):
        return "atomic"
    is_destroyed = role == "tmp" or (op.mnemonic, role, target.name) == ("tquant", "a", "a2a3")
    return "write" if role in op.outputs or is_destroyed else "read"


_Tiles = Mapping[str, Tile]
_Parts = dict[str, TilePart]


def _whole_tiles(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    """A tile without a stated part counts as touched all over."""
    return {}


def _over_region(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    rows, cols = extent
    extents = {role: extent for role in tiles if role not in ("tmp", "fp")}
    if op.family in ("row_broadcast", "col_broadcast"):
        width = repeated_width(tiles[role := narrow_role(op)], op)
        is_row = op.family == "row_broadcast"
        extents[role] = (rows, env.min(cols, width)) if is_row else (env.min(rows, 1), cols)
    if op.family.endswith("reduction"):
        line = (rows, env.min(cols, 1)) if "row" in op.mnemonic else (env.min(rows, 1), cols)
        extents |= dict.fromkeys(op.outputs, line)
    if op.family in ("compare", "select"):
        bits = MASK_BITS * tiles[role := "mask" if "mask" in tiles else "d"].layout.element_bytes
        extents[role] = rows, (cols + (bits - 1)) // bits
    if op.family == "convert":
        for role in "ad":
            packing = elements_per_column(tiles[role])
            extents[role] = rows, (cols + (packing - 1)) // packing
    return {role: part_of(env, tiles[role], each) for role, each in extents.items()}


def _loaded(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    return {"d": part_of(env, tiles["d"], padded_extent(env.min, tiles["d"], extent))}


def padded_extent(least: Callable[[Number, Number], Number], tile: Tile, extent: Extent) -> Extent:
    """A load that pads or boxes also fills the last 32-byte block of each line."""
    layout = tile.layout
    if not layout.is_boxed and not (tile.pad and tile.memory == "vec"):
        return extent
    along = 0 if (layout.slayout if layout.is_boxed else layout.blayout) == "col_major" else 1
    block = min(BLOCK_BYTES // layout.element_bytes, layout.box[along] if layout.is_boxed else 32)
    padded = least((extent[along] + (block - 1)) // block * block, tile.shape[along])
    return (extent[0], padded) if along else (padded, extent[1])


def _moved(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    if op.form == "repack":
        return {}
    mode = op.option("accToVecMode")
    if op.mnemonic == "tinsert" and mode in SPLIT_AXES:
        rows, cols = extent
        extent = (rows, (cols + 1) // 2) if SPLIT_AXES[mode] else ((rows + 1) // 2, cols)
    parts = _over_region(op, env, tiles, extent)
    if "row" in op.roles:
        role = "a" if op.mnemonic == "textract" else "d"
        corner = tiles[role].packed(env.number(op.roles["row"]), env.number(op.roles["col"]))
        is_used = env.min(env.min(*extent), 1)
        sides = zip(("row", "column"), corner, extent, tiles[role].shape, strict=True)
        for what, start, count, size in sides:
            env.require_within(start * is_used, 0, count * is_used * -1 + size, f"a first {what}")
        parts[role] = part_of(env, tiles[role], extent, corner)
    return {} if mode else parts


def _multiplied(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    (rows, cols), depth = extent, tiles["a"].cols
    extents = {"a": (rows, depth), "c0": extent, "d": extent, "bias": (1, cols)}
    if elements_per_column(tiles["b"]) == 1:
        extents["b"] = env.min(depth, tiles["b"].shape[0]), cols
    return {role: part_of(env, tiles[role], extents[role]) for role in tiles.keys() & extents}


def _element(op: TileOp, env: Environment, tiles: _Tiles, extent: Extent) -> _Parts:
    ((role, tile),), offset = tiles.items(), env.number(op.roles["offset"])
    count = tile.span // tile.layout.element_bytes
    env.require_within(offset, 0, count - 1, "an offset in the tile")
    flat = tile.layout._replace(rows=1, cols=count, blayout="row_major", slayout="none_box")
    return {role: part_of(env, tile._replace(layout=flat), (1, 1), (0, offset))}


_PARTS: dict[str, Callable[[TileOp, Environment, _Tiles, Extent], _Parts]] = {
    **dict.fromkeys(POINTWISE_FAMILIES, _over_region),
    **dict.fromkeys(("row_broadcast", "col_broadcast", "compare", "select"), _over_region),
    **dict.fromkeys(("row_reduction", "col_reduction", "arg_reduction"), _over_region),
    **dict.fromkeys(("fill", "convert", "store"), _over_region),
    "load": _loaded,
    "move": _moved,
    "matmul": _multiplied,
    "element": _element,
    "tfillpad": lambda op, env, tiles, extent: {"a": part_of(env, tiles["a"], extent)},
    "ttrans": lambda op, env, tiles, extent: {
        "a": part_of(env, tiles["a"], extent),
        "d": part_of(env, tiles["d"], (extent[1], extent[0])),
    },
}
