"""What the ops of `tile_table.py` require, beyond the kinds of their operands.

Valid shapes are compared only where the types give them. Scratch tiles may be anything.
"""

import math

from ..verification import refuse
from .checks import Extents, Subject, by_name, may_equal
from .constants import constant_of
from .legal_elements import CONVERSIONS, FP4, FP8, LEGAL_ELEMENTS, PRODUCTS, ROUTES
from .tile_types import TileType
from .type_text import spell_shape
from .types import ViewType

_BYTES = ("i8", "ui8")
_WORDS = ("i32", "ui32")
_INDICES = ("i16", "ui16", *_WORDS)
_INTEGERS = (*_BYTES, *_INDICES)
_FLOATS = ("f16", "f32")
_MAX_PRODUCT_EXTENT = 4095
_MX_GROUP = 32


def check_legal_elements(op: Subject) -> None:
    if by_target := LEGAL_ELEMENTS.get(op.mnemonic):
        legal = by_target[op.target.name]
        if not legal:
            refuse("a target that has this op", op.target.name)
        op.elements_among("a" if "a" in op else "d", legal, f" on {op.target.name}")


def _transfer(op: Subject) -> None:
    if op.mnemonic == "tstore" and op["a"].loc == "acc":
        _leave_acc(op)
    else:
        _no_fixpipe(op)
        op.element_bytes("d", op.bytes("a"))
    if op.mnemonic == "tstore" and op["a"].loc == "mat":
        op.on_target("a2a3")


def _no_fixpipe(op: Subject) -> None:
    extras = op.present("fp quant") + ["reluPreMode"] * (
        op.option("reluPreMode") not in (None, "no_relu")
    )
    if extras:
        refuse(f"a tile in acc as a, to go with {extras[0]}", op.type("a"))


def _leave_acc(op: Subject) -> None:
    op.elements_among("a", ("f32", *_WORDS))
    op.elements_among("d", (*_INTEGERS, *_FLOATS, "bf16", *FP8, "hif8"))
    if len(op.present("fp quant")) == 2:
        refuse("one of fp and quant", "both")


def _move(op: Subject) -> None:
    if "tmp" in op:
        op.on_target("a5")
        op.element_bytes("a d", 1)
        return
    source, destination = op["a"], op["d"]
    route, routes = f"{source.loc} to {destination.loc}", ROUTES[op.mnemonic][op.target.name]
    if route not in routes:
        refuse(f"one of {op.target.name}'s routes ({', '.join(routes)})", route)
    if source.loc == "acc":
        _leave_acc(op)
    else:
        _no_fixpipe(op)
        if destination.loc not in ("bias", "scaling"):
            op.element_bytes("d", op.bytes("a"))
    if op.mnemonic == "tmov" and source.loc == "mat":
        op.shape("d", source.shape)
    for role in op.present("row col"):
        if (start := constant_of(op.values[role]) or 0) < 0:
            refuse(f"{role} of at least 0", start)


def _fill_pad(op: Subject) -> None:
    op.element_bytes("d", op.bytes("a"))
    source, destination = op["a"], op["d"]
    if source.loc != destination.loc:
        refuse(f"a tile in {source.loc} as d", destination)
    if not destination.pad:
        refuse("a tile with a pad value as d", destination)
    if any(new < old for old, new in zip(source.shape, destination.shape, strict=True)):
        refuse(
            f"a shape of at least {spell_shape(source.shape)} in d", spell_shape(destination.shape)
        )


def _concatenate(op: Subject) -> None:
    op.same_elements("d a b")
    op.valid("a b", (op["d"].valid[0], None))
    op.elements_among("na nb", _INTEGERS)


def _interleave(op: Subject) -> None:
    op.on_target("a5")
    op.same_elements("d d1 a b")


def _elementwise(op: Subject) -> None:
    op.same_elements("d a b c")
    if op.mnemonic not in ("taddc", "tsubc", "taddsc", "tsubsc"):
        op.valid("a b", op["d"].valid)


def _binary(op: Subject) -> None:
    _elementwise(op)
    op.row_major("a b d")


def _with_scalar(op: Subject) -> None:
    op.same_elements("d a")
    if op.mnemonic not in ("tshls", "tshrs"):
        op.valid("a", (None, op["d"].valid[1]))


def _accumulate(op: Subject) -> None:
    if (op.element("a"), op.element("d")) != ("f16", "f32"):
        op.same_elements("d a")
    op.valid("a", op["d"].valid)


def _random(op: Subject) -> None:
    op.on_target("a5")
    op.elements_among("d", _WORDS)


def _partial(op: Subject) -> None:
    op.same_elements("d a b")
    for role in ("a", "b"):
        extents = zip(op[role].valid, op["d"].valid, strict=True)
        if any(part and whole and part > whole for part, whole in extents):
            refuse(
                f"a valid shape within {spell_shape(op['d'].valid)} in {role}",
                spell_shape(op[role].valid),
            )
    if "id" in op:
        op.same_elements("id ia ib")
        op.elements_among("id", _INDICES)


def _row_broadcast(op: Subject) -> None:
    op.same_elements("d a b")
    op.row_major("d")
    if not op.mnemonic.endswith(("sub", "mul", "div")):
        op.valid("a b", (op["d"].valid[0], None))


def _col_broadcast(op: Subject) -> None:
    op.same_elements("d a b")
    op.row_major("a b d")
    op.valid("b" if "b" in op else "a", (None, op["d"].valid[1]))


def _reduction(op: Subject) -> None:
    op.row_major("a")
    op.unboxed("a d")
    rows, cols = op["a"].valid
    op.valid("d", (rows, 1) if op.mnemonic.startswith("trow") else (None, cols))
    if "arg" in op.mnemonic:
        op.same_elements("a value")
        op.elements_among("d", _INDICES if "value" in op else _WORDS)
    else:
        op.same_elements("a d")


def _histogram(op: Subject) -> None:
    op.on_target("a5")
    op.elements_among("a", ("ui16", "ui32"))
    op.element_bytes("idx", 1)
    op.elements_among("d", _WORDS)
    if op.option("byte") >= op.bytes("a"):
        refuse(f"a byte below {op.bytes('a')}", op.option("byte"))
    if op["d"].shape[1] < 256:
        refuse("at least 256 columns in d", op["d"].shape[1])


def _compare(op: Subject) -> None:
    op.same_elements("a b")
    if op.target.name == "a2a3":
        op.valid("b", op["a"].valid)


def _convert(op: Subject) -> None:
    source, result = op.element("a"), op.element("d")
    if {source, result} & {"f64", "i1", "ui1"}:
        refuse(f"a conversion that {op.target.name} has", f"{source} to {result}")
    if {source, result} & {*FP8, *FP4, "hif8", "f8E8M0"}:
        op.on_target("a5")
        if (source, result) not in CONVERSIONS:
            refuse("a conversion that a5 has", f"{source} to {result}")
    if source not in FP4 and result not in FP4:
        op.valid("a", op["d"].valid)


def _quantize(op: Subject) -> None:
    if (kind := op.option("quant_type")) not in ("INT8_SYM", "INT8_ASYM"):
        refuse("INT8_SYM or INT8_ASYM", kind)
    if (kind == "INT8_ASYM") != ("offset" in op):
        refuse(
            "an offset exactly with INT8_ASYM", f"{'one' if 'offset' in op else 'none'} with {kind}"
        )
    op.elements_among("a scale offset", ("f32",))
    op.elements_among("d", _BYTES)
    op.valid("a", op["d"].valid)


def _dequantize(op: Subject) -> None:
    op.elements_among("a", (*_BYTES, "i16", "ui16"))
    op.elements_among("d scale offset", ("f32",))


def _count(extents: Extents) -> int:
    return math.prod(filter(None, extents))


def _quantize_mx(op: Subject) -> None:
    op.on_target("a5")
    if (kind := op.option("quant_type")) not in ("MXFP8", "MXFP4_E2M1"):
        refuse("MXFP8 or MXFP4_E2M1", kind)
    is_fp8 = kind == "MXFP8"
    op.elements_among("a", ("f16", "bf16", "f32") if is_fp8 else ("f16", "bf16"))
    op.element_bytes("d exp exp_zz", 1)
    op.same_elements("a max scaling")
    axis = int(op.option("grpAxis")[-1])
    if (op["a"].valid[axis] or 0) % _MX_GROUP:
        refuse(f"whole groups of {_MX_GROUP} along axis {axis}", spell_shape(op["a"].valid))
    if None not in op["a"].valid:
        groups = _count(op["a"].valid) // _MX_GROUP
        for role in ("exp", "max"):
            if None not in op[role].valid and _count(op[role].valid) != groups:
                refuse(f"{groups} valid elements in {role}", spell_shape(op[role].valid))
    if op.option("interleave") and axis:
        refuse("axis0 with interleave", "axis1")


def _chains(a: Extents, b: Extents, d: Extents) -> bool:
    return may_equal((a[1], a[0], b[1]), (b[0], *d))


def _product(op: Subject) -> None:
    is_scaled = "sa" in op
    if is_scaled:
        op.on_target("a5")
        op.element_bytes("sa sb", 1)
    found = op.element("a"), op.element("b"), op.element("d")
    if found not in PRODUCTS["mx" if is_scaled else op.target.name]:
        refuse(f"element types that {op.target.name} multiplies", "{} by {} into {}".format(*found))
    op.same_elements("d c0 bias")
    tiles, depth = [op[role] for role in "abd"], op["a"].shape[1]
    shapes = [tile.shape for tile in tiles]
    if not (_chains(*shapes) or _chains(*(tile.valid for tile in tiles))):
        refuse("shapes MxK, KxN and MxN", ", ".join(map(spell_shape, shapes)))
    op.shape("bias", (1, None))
    if is_scaled:
        rows, cols, valid_depth = op["a"].valid[0], op["b"].valid[1], op["a"].valid[1]
        groups = valid_depth and -(-valid_depth // _MX_GROUP)
        op.valid("sa", (rows, groups))
        op.valid("sb", (groups, cols))
    if is_scaled and depth % (2 * _MX_GROUP):
        refuse(f"a multiple of {2 * _MX_GROUP} columns in a", depth)
    if max(extent or 0 for extent in (*op["a"].valid, *op["b"].valid)) > _MAX_PRODUCT_EXTENT:
        refuse(f"valid extents of at most {_MAX_PRODUCT_EXTENT}", f"{op['a']} and {op['b']}")


def _gather_or_scatter(op: Subject) -> None:
    is_by_pattern = not op.present("idx s")
    if is_by_pattern != (op.option("maskPattern") is not None):
        refuse("either a maskPattern or a second input", "neither" if is_by_pattern else "both")
    if "s" in op:
        op.elements_among("a", LEGAL_ELEMENTS["tcmps"]["a5"])
        op.elements_among("d count", _WORDS)
    else:
        op.element_bytes("d", op.bytes("a"))
        op.elements_among("idx", _INDICES)


def _indexed_memory(op: Subject) -> None:
    op.element_bytes("d", op.bytes("a"))
    op.elements_among("idx", _WORDS)
    tile = op["d" if op.mnemonic == "mgather" else "a"]
    if op.option("coalesce") == "elem" and isinstance(op.type("idx"), TileType):
        op.valid("idx", tile.valid)
    if op.mnemonic == "mgather" and isinstance(op.type("idx"), ViewType) != (op["d"].loc == "mat"):
        refuse("a view as idx exactly when d is in mat", op.type("idx"))


def _sort(op: Subject) -> None:
    op.same_elements("a d")
    op.elements_among("a", _FLOATS)
    op.elements_among("idx", _WORDS)
    length = constant_of(op.values["len"]) if "len" in op else None
    if length is not None and (length <= 0 or length % 64):
        refuse("len to be a positive multiple of 64", length)


def _merge(op: Subject) -> None:
    op.elements_among("d", _FLOATS)
    op.shape("a d", (1, None))
    if "a" in op:
        _sort(op)
        return
    if not 2 <= len(lists := op.group("lists")) <= 4:
        refuse("2 to 4 lists", len(lists))
    for tile in (value.type for value in lists):
        assert isinstance(tile, TileType)
        if tile.element != op["d"].element or tile.shape[0] != 1:
            refuse(f"each list to be one row of {op['d'].element}", tile)


def _get_element(op: Subject) -> None:
    if op.type("result") != op["a"].element:
        refuse(f"a result of {op['a'].element}", op.type("result"))


TILE_RULES = by_name(
    {
        "tload tstore": _transfer,
        "move": _move,
        "tfillpad": _fill_pad,
        "ttrans": lambda op: op.same_elements("d a"),
        "partial": _partial,
        "tconcat tconcatidx": _concatenate,
        "tinterleave tdeinterleave": _interleave,
        "tgetval": _get_element,
        "binary": _binary,
        "unary ternary": _elementwise,
        "with_scalar tneg": _with_scalar,
        "taxpy": _accumulate,
        "trandom": _random,
        "tget_scale_addr": lambda op: op.on_target("a5"),
        "row_broadcast": _row_broadcast,
        "col_broadcast": _col_broadcast,
        "row_reduction col_reduction arg_reduction": _reduction,
        "histogram": _histogram,
        "compare": _compare,
        "select": lambda op: op.same_elements("d a b"),
        "convert": _convert,
        "tquant": _quantize,
        "tdequant": _dequantize,
        "tquant.mx": _quantize_mx,
        "matmul": _product,
        "tgather tscatter": _gather_or_scatter,
        "tgatherb": lambda op: op.elements_among("idx", _WORDS),
        "mgather mscatter": _indexed_memory,
        "tsort32": _sort,
        "tmrgsort": _merge,
    }
)
