"""The element types that each target's ops take. Other ops have rules of their own."""

_I8, _I16, _I32 = "i8 ui8", "i16 ui16", "i32 ui32"
_INTEGERS = f"{_I8} {_I16} {_I32}"
_FLOATS = "f16 f32"
_WIDE = f"{_I16} {_I32} {_FLOATS}"
_ALL = f"{_INTEGERS} {_FLOATS} bf16"

_BROADCASTS = " ".join(
    f"t{axis}expand{op}" for axis in ("row", "col") for op in ("add", "sub", "mul", "max", "min")
)

# Ops, their elements on a2a3, and those on a5.
_TABLE = [
    (
        "tadd tsub tmax tmin tpartadd tpartmax tpartmin tneg tadds tsubs tmuls tmaxs tmins "
        f"tcolsum tcolmax tcolmin tcmps ttri {_BROADCASTS}",
        _WIDE,
        _ALL,
    ),
    ("tmul tpartmul tcolprod trowargmax trowargmin", _WIDE, f"{_WIDE} bf16"),
    ("tdiv", _FLOATS, _WIDE),
    ("trem trems", f"{_I32} f32", _WIDE),
    ("tfmod trowsum trowprod", _WIDE, _WIDE),
    ("tfmods", _WIDE, f"{_WIDE} bf16"),
    ("tpow tpows", f"{_INTEGERS} f32", f"{_INTEGERS} {_FLOATS}"),
    (
        "tprelu texp tlog tsqrt trsqrt trecip tlrelu trowexpandexpdif tcolexpandexpdif",
        _FLOATS,
        _FLOATS,
    ),
    ("taddrelu", f"{_I16} {_FLOATS}", ""),
    ("tand tor txor tshl tshr", _INTEGERS, _INTEGERS),
    ("tabs", _FLOATS, f"i8 i16 i32 {_FLOATS}"),
    ("tnot", _I16, _INTEGERS),
    ("trelu", f"{_I32} {_FLOATS}", f"{_I32} {_FLOATS}"),
    ("tdivs trowmax trowmin", _WIDE, f"{_I8} {_WIDE}"),
    ("taxpy", _FLOATS, f"{_FLOATS} bf16"),
    ("tands tors txors", f"{_I8} {_I16}", _INTEGERS),
    ("tshls", f"{_INTEGERS} i64 ui64", f"{_INTEGERS} i64 ui64"),
    ("tshrs", f"{_I16} {_I32}", _INTEGERS),
    ("texpands tsel tsels", f"{_WIDE} bf16", _ALL),
    ("tcolargmax tcolargmin trowexpand tcolexpand ttrans", _ALL, _ALL),
    ("trowexpanddiv tcolexpanddiv", _FLOATS, _ALL),
    ("tcmp", f"{_I32} {_FLOATS}", _ALL),
    ("tci", f"{_I16} {_I32}", f"{_I16} {_I32}"),
]

LEGAL_ELEMENTS = {
    mnemonic: {"a2a3": frozenset(a2a3.split()), "a5": frozenset(a5.split())}
    for mnemonics, a2a3, a5 in _TABLE
    for mnemonic in mnemonics.split()
}
