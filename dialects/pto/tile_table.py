"""The ops that read their `ins` and write their `outs`. `Row` explains the notation."""

from .options import Boolean, Choice, Integer, Text
from .spec import Row


def _precision(function: str) -> Choice:
    return Choice(f"{function}_precision", "intrinsic" if function == "div" else "default")


def _each(prefix: str, suffixes: str) -> str:
    return " ".join(prefix + suffix for suffix in suffixes.split())


_RELU = Choice("relu_pre_mode", "no_relu")
_STORE_PHASE = Choice("st_phase", "unspecified")
_TO_VEC = Choice("acc_to_vec_mode")
_GROUP_AXIS = Choice("mx_group_axis", "axis1")
_COMPARISON = Choice("cmp", "eq")
_PATTERN = Choice("mask_pattern")
_AXIS = Text("row", "col", default="row")
_PHASE = Choice("acc_phase", "unspecified")
_TF32 = Choice("tf32_mode")

_TO_TILE = " outs(%d:tile : !){..}"
_BY_PATTERN = " ins(%a, {maskPattern = $maskPattern} : !, $axis) outs(%d : !){..}"
_MERGED = " : !) outs(%d, %counts:counts : !)~<{..}>"

# fmt: off
TILE_ROWS = [
    Row("load", "tload",
        " ins(%a:view : !) outs(%d:vec|mat : !){..}< pad_mode = $pad_mode>"
        "< pad_value = %pad_value:scalar : !>< left_padding_num = %left_padding_num:index : !>"
        "< init_out_buffer = $init_out_buffer>< right_padding_num = %right_padding_num:scalar : !>"
        "< init_condition = %init_condition:scalar : !>< offset = %offset:i64 : !>",
        "Copies a view into the valid region of `d`, as bits.",
        pad_mode=Choice("padmode", bare=True), init_out_buffer=Boolean(False),
        cache_policy=Choice("load_cache_policy", "default"), l2_hint=Choice("load_l2_hint")),
    Row("load", "tprefetch", "a:view -> d:vec|mat",
        "Warms the cache with a view, and may overwrite `d`."),
    Row("store", "tstore",
        " ins(%a:vec|mat|acc : !< fp %fp : !><, %quant : !>) outs(%d:view : !){..}",
        "Copies or adds the valid region of `a` to a view. From acc it also scales and converts.",
        atomicType=Choice("atomic_type", "atomic_none"), reluPreMode=_RELU, stPhase=_STORE_PHASE,
        l2_hint=Choice("store_l2_hint")),
    Row("move", "tmov",
        {"copy": " ins(%a:tile : !<, %fp : !><, %quant : !>)" + _TO_TILE,
         "repack": " ins(%a : !, %tmp : !) outs(%d : !){..}"},
        "`d[r, c] = a[r, c]`, across memories and layouts. `repack` reorders MX exponents.",
        accToVecMode=_TO_VEC, reluPreMode=_RELU, stPhase=_STORE_PHASE, grpAxis=_GROUP_AXIS),
    Row("move", "textract", " ins(%a:tile, %row, %col<, %quant> : !< fp %fp : !>)" + _TO_TILE,
        "`d[r, c] = a[row + r, col + c]` over the valid region of `d`.",
        accToVecMode=_TO_VEC, reluPreMode=_RELU),
    Row("move", "tinsert",
        " ins(%a:tile, %row, %col : !< fp %fp : !>< pre_quant %quant : !>)" + _TO_TILE,
        "`d[row + r, col + c] = a[r, c]` over the valid region of `a`.",
        accToVecMode=_TO_VEC, reluPreMode=_RELU, tinsertMode=Choice("tinsert_mode")),
    Row("rearrange", "tfillpad", "a:vec|mat -> d:vec|mat",
        "Copies the valid region of `a`, and gives all the rest of `d` its pad value.",
        padValue=Choice("pad_value")),
    Row("rearrange", "ttrans", "a, [tmp] -> d", "`d[c, r] = a[r, c]`.", in_place=False),
    Row("rearrange", "tconcat", "a, b -> d",
        "Each row is the valid part of `a`, then that of `b`."),
    Row("rearrange", "tconcatidx", "a, b, na, nb -> d",
        "Row `r` is the first `na[r, 0] / sizeof(na)` elements of `a`, then likewise of `b`."),
    Row("rearrange", "tinterleave", "a, b -> d, d1",
        "Alternates the elements of each row of `a` and `b`, filling `d` and then `d1`."),
    Row("rearrange", "tdeinterleave", "a, [b] -> d, d1",
        "Of each row of `a` followed by `b`, even positions go to `d` and odd ones to `d1`."),
    Row("element", "tgetval", " ins(%a, %offset:index : !) outs : ^{..}",
        "Reads the element at a flat offset in the tile's storage.", results="scalar"),
    Row("element", "tsetval", "offset:index, s -> d",
        "Writes the element at a flat offset in the tile's storage."),
    Row("debug", "tprint", " ins(%a:vec|mat|acc|view<, %tmp:view> : !){..}",
        "Drains every pipe, then prints a tile or a view.", printFormat=Choice("print_format")),
    Row("debug", "tdump", "a:tile -> d:view", "Writes a tile to global memory, for debugging."),

    Row("binary", "tadd tsub tmul tmax tmin tand tor tshl tshr", "a, b -> d",
        "`a op b`. Integers wrap, and `tshr` keeps the sign of a signed type."),
    Row("binary", "tdiv", "a, b -> d", "`a / b`. Integers round toward zero.",
        precisionType=_precision("div")),
    Row("binary", "txor", "a, b, [tmp] -> d", "`a ^ b`."),
    Row("binary", "tfmod", "a, b -> d", "The remainder with the sign of `a`.",
        in_place=False, precisionType=_precision("fmod")),
    Row("binary", "trem", "a, b, [tmp] -> d", "The remainder with the sign of `b`.",
        precisionType=_precision("rem")),
    Row("binary", "tpow", "a, b, [tmp] -> d", "`a` to the power `b`.",
        precisionType=_precision("pow")),
    Row("binary", "tprelu", "a, b, [tmp] -> d", "`a` where it is positive, else `a * b`."),
    Row("binary", "taddrelu", "a, b -> d", "`max(a + b, 0)`."),
    Row("with_scalar", "tadds tsubs tmuls tmaxs tmins", "a, s -> d", "`a op s`."),
    Row("with_scalar", "tshls tshrs", "a, s:int -> d", "`a` shifted by `s`."),
    Row("with_scalar", "tands tors", "a, s:int -> d", "`a op s`, bit by bit.", in_place=False),
    Row("with_scalar", "txors", "a, s:int, [tmp] -> d", "`a ^ s`.", in_place=False),
    Row("with_scalar", "tdivs", {"by_scalar": "a, s -> d", "of_scalar": "s, a -> d"},
        "The first operand divided by the second.", precisionType=_precision("div")),
    Row("with_scalar", "tfmods", "a, s -> d", "The remainder with the sign of `a`.",
        in_place=False),
    Row("with_scalar", "trems", "a, s, [tmp] -> d", "The remainder with the sign of `s`."),
    Row("with_scalar", "tpows", "a, s, [tmp] -> d", "`a` to the power `s`.",
        precisionType=_precision("pow")),
    Row("with_scalar", "tlrelu", "a, s:f32 -> d", "`a` where it is positive, else `a * s`."),
    Row("with_scalar", "taxpy", "a, s -> d", "`d + a * s`. An f32 `d` may take an f16 `a`."),
    Row("ternary", "taddc tsubc", "a, b, c -> d", "`(a op b) + c`."),
    Row("ternary", "taddsc tsubsc", "a, s, b -> d", "`(a op s) + b`."),
    Row("unary", "tabs tneg tnot trelu", "a -> d", "`|a|`, `-a`, `~a` and `max(a, 0)`."),
    Row("unary", "texp", "a -> d", "`e` to the power `a`.", precisionType=_precision("exp")),
    Row("unary", "tlog", "a -> d", "The natural logarithm.", precisionType=_precision("log")),
    Row("unary", "tsqrt", "a -> d", "The square root.", precisionType=_precision("sqrt")),
    Row("unary", "trecip", "a -> d", "`1 / a`.", in_place=False, precisionType=_precision("recip")),
    Row("unary", "trsqrt", "a, [tmp] -> d", "`1 / sqrt(a)`.",
        in_place=False, precisionType=_precision("rsqrt")),
    Row("fill", "texpands", "s -> d:vec|mat", "Fills the valid region with `s`."),
    Row("fill", "tci", "s:int, [tmp] -> d", "Row 0 counts up from `s`, or down.",
        descending=Boolean(False)),
    Row("fill", "ttri", "s:int {..} -> d",
        "1 where `c <= r + s`, or with `upperOrLower = 1` where `c >= r + s`, and 0 elsewhere.",
        upperOrLower=Integer(0, (0, 1))),
    Row("fill", "trandom", "k0, k1, c0:i32, c1:i32, c2:i32, c3:i32 {..} -> d",
        "Philox4x32 words, from a key and a counter.", rounds=Integer(10, (7, 10))),
    Row("partial", "tpartadd tpartmul tpartmax tpartmin", "a, b -> d",
        "`a op b` where both are valid, and the valid one where only one is."),
    Row("partial", "tpartargmax tpartargmin", "a, b, ia, ib -> d, id",
        "As `tpartmax` and `tpartmin`, and `id` gets the winner's index."),

    Row("row_broadcast", "trowexpand", "a -> d", "`d[r, c] = a[r, 0]`.", in_place=False),
    Row("row_broadcast", _each("trowexpand", "add sub mul max min expdif"), "a, b, [tmp] -> d",
        "`a op b`, where either has one column or one 32-byte block, which repeats along the row. "
        "`expdif` is `exp(a - b)`."),
    Row("row_broadcast", "trowexpanddiv", "a, b, [tmp] -> d", "Likewise, `a / b`.",
        precisionType=_precision("div")),
    Row("col_broadcast", "tcolexpand", "a -> d", "`d[r, c] = a[0, c]`.", in_place=False),
    Row("col_broadcast", _each("tcolexpand", "add sub mul max min expdif"), "a, b -> d",
        "`a[r, c] op b[0, c]`. `expdif` is `exp(a - b)`."),
    Row("col_broadcast", "tcolexpanddiv", "a, b -> d", "`a[r, c] / b[0, c]`.",
        precisionType=_precision("div")),

    Row("row_reduction", "trowsum trowmax trowmin trowprod", "a, [tmp] -> d",
        "`d[r, 0]` combines the valid part of row `r`.", in_place=False),
    Row("col_reduction", "tcolmax tcolmin tcolprod", "a -> d",
        "`d[0, c]` combines the valid part of column `c`."),
    Row("col_reduction", "tcolsum", {"": ("a -> d", "a, tmp {..} -> d")},
        "`d[0, c]` is the sum of column `c`, from the top or, with `isBinary`, by pairs.",
        isBinary=Boolean(False)),
    Row("arg_reduction", "trowargmax trowargmin tcolargmax tcolargmin",
        "a, [tmp] -> d, [value:vec]",
        "The position of the first extreme of each row or column, and that extreme.",
        in_place=False),
    Row("histogram", "thistogram", "a, idx -> d",
        "Running totals, by row, of one byte's values where the higher bytes match `idx`.",
        byte=Integer(1, range(4))),

    Row("compare", "tcmp", "a, b {..} -> d",
        "Bit `c % 8` of `d[r, c / 8]` compares `a[r, c]` with `b[r, c]`.", cmpMode=_COMPARISON),
    Row("compare", "tcmps", "a, s {..} -> d", "Likewise, with `s`.", cmpMode=_COMPARISON),
    Row("select", "tsel", "mask, a, b, [tmp] -> d", "`a` where the mask's bit is set, else `b`."),
    Row("select", "tsels", "mask, a, [tmp], s -> d", "`a` where the mask's bit is set, else `s`."),

    Row("convert", "tcvt", "a, [tmp] {..} -> d", "Converts to the element type of `d`.",
        in_place=False, rmode=Choice("round_mode", "CAST_RINT"),
        satmode=Choice("saturation_mode", "OFF")),
    Row("quantize", "tquant", "a, scale, [offset] -> d, [tmp]",
        "`a * scale[r, 0] + offset[r, 0]`, rounded to even and saturated to 8 bits.",
        quant_type=Choice("quant_type", required=True)),
    Row("quantize", "tdequant", "a, scale, offset -> d", "`(a - offset[r, 0]) * scale[r, 0]`."),
    Row("quantize", "tquant.mx", "a -> d, exp, max, scaling, [exp_zz]",
        "Quantizes groups of 32, giving each group's exponent, largest magnitude and factor too.",
        quant_type=Choice("quant_type", required=True), grpAxis=_GROUP_AXIS,
        quantScaleAlg=Choice("quant_scale_alg", "ocp"), storeMode=Choice("vec_store_mode"),
        interleave=Boolean(False)),

    Row("matmul", "tmatmul tgemv", "a:left, b:right -> d:acc",
        "`a @ b`. Each `tgemv` is the `tmatmul` of one row.", accPhase=_PHASE, tf32_mode=_TF32),
    Row("matmul", "tmatmul.acc tgemv.acc", "c0:acc, a:left, b:right -> d:acc", "`c0 + a @ b`.",
        accPhase=_PHASE, tf32_mode=_TF32),
    Row("matmul", "tmatmul.bias tgemv.bias", "a:left, b:right, bias -> d:acc",
        "`a @ b + bias[0, c]`.", accPhase=_PHASE, tf32_mode=_TF32),
    Row("matmul", "tmatmul.mx tgemv.mx", "a:left, sa, b:right, sb -> d:acc",
        "`a @ b`, each side scaled by one power of two for every 32 steps of K.", accPhase=_PHASE),
    Row("matmul", "tmatmul.mx.acc tgemv.mx.acc", "c0:acc, a:left, sa, b:right, sb -> d:acc",
        "The scaled product plus `c0`.", accPhase=_PHASE),
    Row("matmul", "tmatmul.mx.bias tgemv.mx.bias", "a:left, sa, b:right, sb, bias -> d:acc",
        "The scaled product plus `bias[0, c]`.", accPhase=_PHASE),
    Row("scale_address", "tget_scale_addr", "a:left|right -> d:scaling",
        "Ties a tile of scales to its tile of data. It moves nothing."),

    Row("gather", "tgather",
        {"index": "a, idx, [tmp] -> d", "pattern": _BY_PATTERN,
         "compare": "a, s, [tmp] -> d, count"},
        "`d[r, c] = a.flat[idx[r, c]]`; or the columns or rows that a pattern keeps; or, for each "
        "row, the positions that compare true with `s`, and their number.",
        in_place=False, maskPattern=_PATTERN, axis=_AXIS, cmpMode=_COMPARISON, offset=Integer(0)),
    Row("gather", "tgatherb", "a, idx -> d", "Each byte offset in `idx` fetches 32 bytes of `a`."),
    Row("gather", "mgather", "a:view, idx:vec|view, [tmp:view] -> d:vec|mat",
        "Fetches the rows or the elements of a view that `idx` names.",
        coalesce=Choice("coalesce", required=True), gatherOob=Choice("gather_oob", "undefined")),
    Row("scatter", "tscatter", {"index": "a, idx -> d", "pattern": _BY_PATTERN},
        "Zeroes `d`, then undoes the `tgather` of the same form.",
        maskPattern=_PATTERN, axis=_AXIS),
    Row("scatter", "mscatter", "a, idx -> d:view",
        "Writes, or combines into, the rows or the elements of a view that `idx` names.",
        coalesce=Choice("coalesce"), scatterAtomicOp=Choice("scatter_atomic_op", "none"),
        scatterOob=Choice("scatter_oob", "undefined"), scatterConflict=Choice("scatter_conflict")),
    Row("sort", "tsort32", "a, idx, [tmp] -> d",
        "Sorts each run of 32 columns, largest first, into 8-byte records of value and index.",
        in_place=False),
    Row("sort", "tmrgsort",
        {"runs": "a, len:int -> d",
         "lists": (" ins(%lists* no_tmp{..}" + _MERGED, " ins(%lists*, %tmp{..}" + _MERGED)},
        "Merges each four sorted runs of `len` elements; or two to four sorted lists, counting the "
        "records taken from each.", in_place=False, exhausted=Boolean(False)),
]
# fmt: on
