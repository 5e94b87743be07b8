"""The scalar ops of ptoas 0.80, which mirror `arith`."""

from collections.abc import Callable
from typing import Any, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, f32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from ..verification import refuse
from .checks import Subject, by_name
from .options import Keyword, Number
from .spec import Row

_ORDERS = ("eq", "ne", "lt", "le", "gt", "ge")
_SIGN = Keyword("signed", "unsigned", required=True)
_INTEGERS = " %a:whole, %b:whole"

# The name in `arith`, or the names for signed and for unsigned numbers.
_COUNTERPARTS = {
    **{name: name for name in ("addi", "subi", "muli", "addf", "subf", "mulf", "divf", "negf")},
    **{name: f"{name}i" for name in ("and", "or", "xor", "shl")},
    **{f"{name}i": f"{name}si {name}ui" for name in ("div", "rem", "max", "min", "ext")},
    **{name: name for name in ("select", "trunci", "bitcast", "index_cast")},
    "shr": "shrsi shrui",
    "ceildiv": "ceildivsi ceildivui",
    "floordiv": "floordivsi divui",
    "maxf": "maxnumf",
    "minf": "minnumf",
    "maximum": "maximumf",
    "minimum": "minimumf",
    "itof": "sitofp uitofp",
    "ftoi": "fptosi fptoui",
}

# fmt: off
SCALAR_ROWS = [
    Row("scalar", "constant", " $value{..}", "A number.", results="number",
        value=Number(required=True)),
    Row("scalar", "addi subi muli and or xor shl", _INTEGERS + "{..} : ^", "As in `arith`.",
        results="whole"),
    Row("scalar", "divi remi maxi mini shr ceildiv floordiv", _INTEGERS + " $signedness{..} : ^",
        "As in `arith`, with the sign as a keyword.", results="whole", signedness=_SIGN),
    Row("scalar", "negi", " %a:whole{..} : ^", "`-a`.", results="whole"),
    Row("scalar", "absi", " %a:whole $signedness{..} : ^", "`|a|`.", results="whole",
        signedness=_SIGN),
    Row("scalar", "addf subf mulf divf maxf minf maximum minimum", " %a:float, %b:float{..} : ^",
        "As in `arith`. `maxf` and `minf` pass over a NaN.", results="float"),
    Row("scalar", "negf absf", " %a:float{..} : ^", "`-a` and `|a|`.", results="float"),
    Row("scalar", "cmpi", " $predicate" + _INTEGERS + " $signedness{..} : !a", "Compares integers.",
        results="i1", predicate=Keyword(*_ORDERS, required=True), signedness=_SIGN),
    Row("scalar", "cmpf", " $predicate %a:float, %b:float{..} : !a",
        "Compares floats. A predicate with no prefix is false for a NaN.", results="i1",
        predicate=Keyword(*_ORDERS, *arith.CMPF_COMPARISON_OPERATIONS, required=True)),
    Row("scalar", "select", " %condition:i1, %a:number, %b:number{..} : ^",
        "`a` if true, else `b`.", results="number"),
    Row("scalar", "index_cast exti", " %a:whole $signedness{..} : ! -> ^",
        "To or from `index`; to a wider integer.", results="whole", signedness=_SIGN),
    Row("scalar", "trunci", " %a:whole{..} : ! -> ^", "To a narrower integer.", results="whole"),
    Row("scalar", "itof", " %a:int $signedness{..} : ! -> ^", "To the nearest float.",
        results="float", signedness=_SIGN),
    Row("scalar", "ftoi", " %a:float $signedness{..} : ! -> ^", "To an integer, toward zero.",
        results="int", signedness=_SIGN),
    Row("scalar", "ftof", " %a:float{..} : ! -> ^", "To the nearest float of another type.",
        results="float"),
]
# fmt: on


def _width(number: Attribute) -> int | None:
    return number.bitwidth if isinstance(number, IntegerType | AnyFloat) else None


_CASTS: dict[str, tuple[str, Callable[[int, int], bool]]] = {
    "index_cast": ("index on exactly one side", lambda old, new: bool(old) != bool(new)),
    "exti": ("a wider integer", lambda old, new: 0 < old < new),
    "trunci": ("a narrower integer", lambda old, new: old > new > 0),
    "bitcast": ("a number of the same width", lambda old, new: old == new > 0),
    **dict.fromkeys(("itof", "ftoi", "ftof"), ("", lambda old, new: True)),
}


def scalar_cast(op: Subject) -> None:
    expected, holds = _CASTS[op.mnemonic]
    old, new = op.type("a"), op.type("result")
    if not holds(_width(old) or 0, _width(new) or 0):
        refuse(expected, f"{old} to {new}")
    for name in op.op.attributes.keys() & {"roundingmode", "saturation"}:
        refuse("a cast with the default rounding and no saturation", name)


def _one_type(op: Subject) -> None:
    first, *rest = op.present("a b" if op.mnemonic.startswith("cmp") else "result a b")
    for role in rest:
        if op.type(role) != op.type(first):
            refuse(f"{op.type(first)} as {role}", op.type(role))


def _constant(op: Subject) -> None:
    if (written := cast(IntegerAttr, op.op.attributes["value"]).type) != op.type("result"):
        refuse(f"a result of {written}", op.type("result"))


SCALAR_RULES = by_name(
    {
        "scalar": _one_type,
        "constant": _constant,
        "index_cast exti trunci itof ftoi ftof": scalar_cast,
    }
)

_ARITH: dict[str, Callable[..., Operation]] = {
    op.name.removeprefix("arith."): op for op in arith.Arith.operations
}


def as_arith(op: Operation) -> list[Operation] | None:
    """The `arith` ops that do what `op` does, the last giving its result. None for other ops."""
    mnemonic, is_scalar = op.name.removeprefix("pto."), getattr(op, "family", None) == "scalar"
    if not (is_scalar or (op.name == "pto.bitcast" and _width(op.results[0].type))):
        return None
    made: list[Operation] = []

    def emit(name: str, *arguments: object) -> SSAValue:
        made.append(_ARITH[name](*arguments))
        made[-1].location = op.location
        return made[-1].results[0]

    _expand(mnemonic, op, emit)
    return made


def _expand(mnemonic: str, op: Any, emit: Callable[..., SSAValue]) -> SSAValue:
    operands, result = op.operands, op.results[0].type
    is_unsigned: bool = op.option("signedness") == "unsigned"
    match mnemonic:
        case "constant":
            return emit("constant", op.attributes["value"])
        case "cmpi" | "cmpf":
            order = op.option("predicate")
            sign = "" if order in ("eq", "ne") else "su"[is_unsigned]
            prefix = sign if mnemonic == "cmpi" else "o" * (order in _ORDERS)
            return emit(mnemonic, *operands, prefix + order)
        case "absi" if is_unsigned:
            return emit("ori", *operands, *operands)
        case "negi" | "absi":
            negated = emit("subi", emit("constant", IntegerAttr(0, result)), *operands)
            return negated if mnemonic == "negi" else emit("maxsi", negated, *operands)
        case "absf":
            bits = IntegerType(result.bitwidth)
            magnitude = emit("constant", IntegerAttr((1 << result.bitwidth - 1) - 1, bits))
            return emit(
                "bitcast", emit("andi", emit("bitcast", *operands, bits), magnitude), result
            )
        case "ftof":
            old, new = operands[0].type.bitwidth, result.bitwidth
            if old != new:
                return emit("extf" if old < new else "truncf", *operands, result)
            if old >= f32.bitwidth:
                return emit("bitcast", *operands, result)
            return emit("truncf", emit("extf", *operands, f32), result)
        case "index_cast" if (
            is_unsigned and isinstance(result, IndexType) and operands[0].type != i64
        ):
            return emit("index_cast", emit("extui", *operands, i64), result)
        case _:
            name = _COUNTERPARTS[mnemonic].split()[-1 if is_unsigned else 0]
            return emit(name, *operands, *[result] * (mnemonic in _CASTS))
