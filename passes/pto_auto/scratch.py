"""The `tmp` tiles that ptoas wants written out once addresses are given."""

from collections.abc import Callable

from xdsl.dialects.builtin import f32, i8, i32
from xdsl.ir import Attribute
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import pto
from ...dialects.pto import PTOOp, TileFields, TileType, element_bytes, element_name
from ...dialects.pto.checks import by_name
from ...dialects.pto.regions import BLOCK_BYTES, MASK_BITS, narrow_role
from ...dialects.pto_machine.targets import A2A3

LIBRARY_SCRATCH = range(A2A3.capacities["vec"] - 8192, A2A3.capacities["vec"])
"""The vec bytes that a row broadcast destroys on a2a3, unless it has a `tmp`."""

_SORTED_RUN = 32
_REPEAT_BYTES = 256

_Rule = Callable[[PTOOp], TileType | None]


def _type(op: PTOOp, role: str) -> TileType:
    found = op.roles[role].type
    assert isinstance(found, TileType)
    return found


def _tile(element: Attribute, rows: int, cols: int) -> TileType:
    """Its rows are whole blocks."""
    shape = rows, cols + -cols % (BLOCK_BYTES // element_bytes(element))
    return TileType(TileFields("vec", element, shape, shape))


def _alike(role: str) -> _Rule:
    """With that operand's shape, and the largest valid region that it can have."""

    def rule(op: PTOOp) -> TileType:
        tile = _type(op, role)
        return TileType(TileFields("vec", tile.element, tile.shape, _most_valid(tile)))

    return rule


def _most_valid(tile: TileType) -> tuple[int, int]:
    return tile.valid[0] or tile.shape[0], tile.valid[1] or tile.shape[1]


def _for_power(op: PTOOp) -> TileType | None:
    return _alike("d")(op) if element_name(_type(op, "d").element).startswith("f") else None


def _for_prelu(op: PTOOp) -> TileType:
    rows, cols = _most_valid(_type(op, "d"))
    valid = rows, -(-cols // MASK_BITS)
    return TileType(_tile(i8, rows + 1, valid[1]).data._replace(valid=valid))


def _for_remainder(op: PTOOp) -> TileType:
    """Room for rows of whole repeats and for a mask. No less than ptoas takes for any width."""
    d = _type(op, "d")
    width = d.shape[1] + -d.shape[1] % 64
    more = 2 * width if element_name(d.element) != "f32" else 0
    if op.option("precisionType") == "high_precision":
        more = min(13 * width, 4 * width + 5120)
    return _tile(d.element, 1, width + more + width // 32 + 8)


def _for_conversion(op: PTOOp) -> TileType | None:
    """One that wraps goes through 32-bit integers."""
    a, d = _type(op, "a"), _type(op, "d")
    pair = element_name(a.element), element_name(d.element).removeprefix("u")
    if op.option("satmode") != "OFF" or pair not in (("f32", "i16"), ("f16", "i16"), ("f16", "i8")):
        return None
    return _tile(i8, 1, a.layout.size if pair[0] == "f32" else _REPEAT_BYTES)


def _for_sort(op: PTOOp) -> TileType | None:
    width = _type(op, "a").valid[1]
    return _alike("a")(op) if width is None or width % _SORTED_RUN else None


def _for_merge(op: PTOOp) -> TileType | None:
    d = _type(op, "d")
    widths = [each.type.shape[1] for each in op.group("lists") if isinstance(each.type, TileType)]
    return _tile(d.element, 1, max(sum(widths), d.shape[1])) if widths else None


def _for_column_sum(op: PTOOp) -> TileType | None:
    a = _type(op, "a")
    return _tile(a.element, (a.shape[0] + 1) // 2, a.shape[1]) if op.option("isBinary") else None


def _for_broadcast(op: PTOOp) -> TileType | None:
    """It spreads each row's number over a block, 8 rows at a time."""
    d, most = _type(op, "d"), len(LIBRARY_SCRATCH)
    if _type(op, narrow_role(op)).layout.blayout != "col_major":
        return None
    size = most if d.valid[0] is None else max(-(-d.valid[0] // 8), 1) * _REPEAT_BYTES
    return _tile(d.element, 1, min(size, most) // element_bytes(d.element))


_ON_BOTH: dict[str, _Rule] = by_name(
    {
        "tcolsum": _for_column_sum,
        "tmrgsort": _for_merge,
        "tsort32": _for_sort,
        "tpow tpows": _for_power,
        "tgather": lambda op: _alike("idx")(op) if op.form == "index" else None,
    }
)
_REQUIRED = {
    "a5": _ON_BOTH,
    "a2a3": _ON_BOTH
    | by_name(
        {
            "trowsum trowmax trowmin trowprod tquant ttrans": _alike("a"),
            "trowargmax trowargmin tcolargmax tcolargmin": _alike("a"),
            "txor txors": _alike("d"),
            "tprelu": _for_prelu,
            "trem trems": _for_remainder,
            "tsel": lambda op: _tile(i32, 1, 16),
            "tsels": lambda op: _tile(_type(op, "a").element, 1, _type(op, "a").shape[1]),
            "tci": lambda op: _tile(
                f32, 1, 448 if _type(op, "d").layout.element_bytes == 2 else 192
            ),
            "tcvt": _for_conversion,
        }
    ),
}


def required_scratch(op: PTOOp) -> TileType | None:
    rule = _REQUIRED[pto.target_of(op).name].get(op.mnemonic)
    return rule(op) if rule and "tmp" not in op.roles else None


def optional_scratch(op: PTOOp) -> TileType | None:
    """Without it, the op uses `LIBRARY_SCRATCH`."""
    is_binary = op.family == "row_broadcast" and "b" in op.roles and "tmp" not in op.roles
    return _for_broadcast(op) if is_binary and pto.target_of(op).name == "a2a3" else None


def add_scratch(op: PTOOp, tile: TileType) -> PTOOp:
    """The op that takes its place."""
    allocation = pto.create("alloc_tile", {}, results=[tile])
    allocation.results[0].name_hint = "tmp"
    roles = {role: op.group(role) for role in op.role_names}
    new = pto.create(op.mnemonic, {**roles, "tmp": allocation.results[0]})
    new.set_attributes(op.attributes)
    new.location = allocation.location = op.location
    Rewriter.insert_op(allocation, InsertPoint.before(op))
    Rewriter.replace_op(op, new)
    return new
