"""`mx.quantize` as loops over tiles on a5's vector cores."""

from xdsl.dialects.builtin import IntegerType, Signedness, bf16, f16, f32, i8
from xdsl.ir import Attribute, SSAValue

from ...dialects import det, mx, pto
from ...dialects.formats import BF16, E8M0, F16, F32, BlockFormat, FloatFormat
from ...dialects.locations import refuse_at
from .builder import Index, KernelBuilder, ceil_div
from .mx_tensors import BLOCK, CODES, Blocked, Dense, count

_QUANT_TYPES = {"mxfp8_e4m3": ("MXFP8", i8), "mxfp4": ("MXFP4_E2M1", CODES["mxfp4"])}
_ALGORITHMS = {"floor": "ocp", "rceil": "nv"}
_NUMBERS: dict[Attribute, FloatFormat] = {f32: F32, f16: F16, bf16: BF16}
_BYTE = IntegerType(8, Signedness.UNSIGNED)

# A row of a vec tile takes a multiple of 32 bytes. So a tile holds at least 32 blocks of each line,
# and to be transposed at least 32 bytes' worth of lines. That comes to 32 KiB of numbers.
_BLOCKS, _ROW_BITS = 32, 256
_WIDTH = _BLOCKS * BLOCK


def check_quantize(op: mx.QuantizeOp) -> None:
    name, rule = op.result.type.format.name, op.scale_rule.data
    is_f32 = det.element_of(op.input.type) == f32
    if name not in _QUANT_TYPES:
        refuse_at(op, "mxfp8_e4m3 or mxfp4, the formats that tquant.mx writes", name)
    if op.rounding.data != "even":
        refuse_at(
            op, "the rounding 'even', the only one that tquant.mx has", f"'{op.rounding.data}'"
        )
    if rule not in _ALGORITHMS:
        refuse_at(op, "the scale rule 'floor' or 'rceil', which tquant.mx has", f"'{rule}'")
    if is_f32 and name == "mxfp4":
        reason = "since tquant.mx takes no other, and narrowing first would round twice"
        refuse_at(op, f"f16 or bf16 for mxfp4, {reason}", "f32")
    if name == "mxfp4" and rule == "rceil":
        refuse_at(op, "the scale rule 'floor' for mxfp4, since ptoas allows no other", "'rceil'")
    if is_f32 and rule == "rceil":
        reason = "since tquant.mx gives the f32 just above 448 * 2^-127 too small a scale"
        refuse_at(op, f"f16 or bf16 for 'rceil', {reason}", "f32")


class _Quantizer:
    """Works on whole tiles, with a line in each row. Only loads and stores know of the edges."""

    def __init__(self, b: KernelBuilder, element: Attribute) -> None:
        self._b, self._element, self._number = b, element, _NUMBERS[element]
        self._bits = IntegerType(self._number.bits)
        self.lines = _ROW_BITS // self._number.bits

    def load(self, window: SSAValue, valid: tuple[Index, Index], is_transposed: bool) -> SSAValue:
        """Zeros take the place of all that lies beyond the tensor."""
        b, element = self._b, self._element
        shape = (_WIDTH, self.lines) if is_transposed else (self.lines, _WIDTH)
        tile = b.tile("loaded", "vec", element, shape, valid)
        b.op("tload", a=window, d=tile)
        if valid != shape:
            loaded, tile = tile, b.tile("padded", "vec", element, shape, pad=1)
            b.op("tfillpad", a=loaded, d=tile)
        if is_transposed:
            columns, tile = tile, b.tile("transposed", "vec", element, (self.lines, _WIDTH))
            b.op("ttrans", a=columns, d=tile)
        return tile

    def _with_scalar(self, name: str, mnemonic: str, tile: SSAValue, number: int) -> SSAValue:
        assert isinstance(tile.type, pto.TileType)
        result = self._b.tile(name, "vec", self._bits, tile.type.shape)
        self._b.op(mnemonic, a=tile, s=self._b.integer(number, self._bits), d=result)
        return result

    def _set_specials_aside(self, numbers: SSAValue) -> tuple[SSAValue, SSAValue]:
        """Zeroes each block that holds Inf or NaN, and marks it with a NaN scale among zeros.

        `tquant.mx` would give a block with Inf a finite scale, and a block with NaN codes other
        than 0. Integer ops do the work, so nothing depends on how a device treats NaN.
        """
        b, bits, infinity = self._b, self._bits, self._number.max_code + 1
        total = self.lines * _BLOCKS
        row, column = (1, total), (total, 1)
        blocks = b.reshaped(numbers, bits, (total, BLOCK))
        exponents = self._with_scalar("exponents", "tands", blocks, infinity)
        highest = b.tile("highest", "vec", bits, column, blayout="col_major")
        b.op("trowmax", a=exponents, d=highest)
        excess = self._with_scalar("excess", "tsubs", b.reshaped(highest, bits, row), infinity)
        headroom = self._with_scalar("headroom", "tmuls", excess, -1)
        is_finite = self._with_scalar("is_finite", "tmins", headroom, 1)

        finite = b.tile("finite", "vec", bits, (total, BLOCK))
        factors = b.reshaped(is_finite, bits, column, blayout="col_major")
        b.op("trowexpandmul", a=blocks, b=factors, d=finite)
        mask = self._with_scalar("special_mask", "tsubs", is_finite, 1)
        wide_marks = self._with_scalar("wide_marks", "tands", mask, E8M0.nan_code)
        marks = b.tile("marks", "vec", _BYTE, row)
        b.op("tcvt", a=wide_marks, d=marks)
        return b.reshaped(finite, self._element, (self.lines, _WIDTH)), marks

    def quantize(self, numbers: SSAValue, block: BlockFormat, rule: str) -> list[SSAValue]:
        """The codes and the scales."""
        b, element, (quant_type, code) = self._b, self._element, _QUANT_TYPES[block.name]
        finite, marks = self._set_specials_aside(numbers)
        if rule == "rceil":
            # ptoas has this rule for rows of f32 only.
            narrow, element, finite = finite, f32, b.tile("wide", "vec", f32, (self.lines, _WIDTH))
            b.op("tcvt", a=narrow, d=finite)
        codes = b.tile("codes", "vec", code, (self.lines, _BLOCKS * block.block_bytes))
        # With 16-bit numbers ptoas takes these only flat, and with f32 wants room to spare.
        row = 1, self.lines * _BLOCKS
        exp, largest = b.tile("exp", "vec", _BYTE, row), b.tile("max", "vec", element, row)
        scaling = b.tile("scaling", "vec", element, (1, 2 * row[1]), row)
        options = {"quant_type": quant_type, "quantScaleAlg": _ALGORITHMS[rule]}
        b.op("tquant.mx", options, a=finite, d=codes, exp=exp, max=largest, scaling=scaling)
        scales = b.tile("scales", "vec", _BYTE, row)
        b.op("tor", a=exp, b=marks, d=scales)
        return [codes, b.reshaped(scales, _BYTE, (self.lines, _BLOCKS))]


def emit_quantize(b: KernelBuilder, source: Dense, result: Blocked, rule: str) -> None:
    """The source counts as [outer, length, inner]. Unless inner is 1, its tiles are transposed."""
    if 0 in source.shape:
        return
    shape, axis, quantizer = source.shape, result.axis, _Quantizer(b, source.element)
    outer, length, inner = count(shape[:axis]), shape[axis], count(shape[axis + 1 :])
    is_transposed = inner != 1
    matrices, lines = (outer, inner) if is_transposed else (1, outer)
    height, width = (outer * length, inner) if is_transposed else (outer, length)
    numbers = b.view(source.pointer, (height, width), (width, 1), "nd")
    outputs = [
        (b.view(pointer, (result.lines, size), (size, 1), "nd"), size, _BLOCKS * block_size)
        for pointer, size, block_size in (
            (result.codes, result.line_bytes, result.format.block_bytes),
            (result.scales, result.line_scales, 1),
        )
    ]
    counts = matrices, ceil_div(lines, quantizer.lines), ceil_div(length, _WIDTH)
    with b.grid(*counts) as (matrix, down, along):
        line, start = down * quantizer.lines, along * _WIDTH
        rows, columns = b.piece(lines, line, quantizer.lines), b.piece(length, start, _WIDTH)
        corner = (matrix * length + start, line) if is_transposed else (line, start)
        valid = (columns, rows) if is_transposed else (rows, columns)
        loaded = quantizer.load(b.window(numbers, corner, valid), valid, is_transposed)
        tiles = quantizer.quantize(loaded, result.format, rule)
        for tile, (view, size, step) in zip(tiles, outputs, strict=True):
            valid = rows, b.piece(size, along * step, step)
            window = b.window(view, (matrix * lines + line, along * step), valid)
            b.op("tstore", a=b.corner(tile, *valid), d=window)
