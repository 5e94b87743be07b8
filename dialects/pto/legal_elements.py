"""What each target can do: the element types of its ops, and the routes between its memories."""

_I8, _I16, _I32 = "i8 ui8", "i16 ui16", "i32 ui32"
_INTEGERS = f"{_I8} {_I16} {_I32}"
_FLOATS = "f16 f32"
_WIDE = f"{_I16} {_I32} {_FLOATS}"
_ALL = f"{_INTEGERS} {_FLOATS} bf16"
_ANY_NUMBER = f"{_ALL} i64 ui64 f8E4M3FN f8E4M3 f8E5M2"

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
    ("taddc tsubc taddsc tsubsc", _ANY_NUMBER, _ANY_NUMBER),
    ("tpartargmax tpartargmin", _ALL, _ALL),
    ("tci", f"{_I16} {_I32}", f"{_I16} {_I32}"),
]

LEGAL_ELEMENTS = {
    mnemonic: {"a2a3": frozenset(a2a3.split()), "a5": frozenset(a5.split())}
    for mnemonics, a2a3, a5 in _TABLE
    for mnemonic in mnemonics.split()
}

FP8 = ("f8E4M3FN", "f8E4M3", "f8E5M2")
FP4 = ("f4E2M1x2", "f4E1M2x2")

# Those to or from a float of one byte or less, which only a5 has.
CONVERSIONS = {
    *(pair for small in (*FP8, "hif8") for pair in (("f32", small), (small, "f32"))),
    *(pair for small in FP4 for pair in (("bf16", small), (small, "bf16"))),
    ("f16", "hif8"),
}

_FP8_PRODUCTS = {(a, b, "f32") for a in FP8 for b in FP8}
_COMMON_PRODUCTS = {("i8", "i8", "i32"), *((each, each, "f32") for each in ("f16", "bf16", "f32"))}

# The elements of `a`, `b` and `d`, on each target and with MX scales.
PRODUCTS = {
    "a2a3": _COMMON_PRODUCTS,
    "a5": {*_COMMON_PRODUCTS, *_FP8_PRODUCTS, ("hif8", "hif8", "f32")},
    "mx": {*_FP8_PRODUCTS, *((a, b, "f32") for a in FP4 for b in FP4)},
}

_TO_CUBE = ["vec to vec", "mat to left", "mat to right", "acc to mat"]
_ACROSS_CORES = ["acc to vec", "vec to mat"]

ROUTES = {
    mnemonic: {"a2a3": both, "a5": both + a5}
    for mnemonic, both, a5 in (
        ("tmov", [*_TO_CUBE, "mat to bias", "mat to scaling", "acc to vec"], ["vec to mat"]),
        ("textract", _TO_CUBE, [*_ACROSS_CORES, "mat to scaling"]),
        ("tinsert", ["vec to vec", "acc to mat"], _ACROSS_CORES),
    )
}
