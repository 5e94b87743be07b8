"""The instructions that work on four bytes at once."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8, i32
from xdsl.ir import SSAValue

from ...dialects import det
from ..llvm import lanes
from ..llvm.function import FunctionEmitter, Rule
from ..llvm.support import call
from ..llvm.untyped import IRBuilder, IRValue, ir
from ..llvm.values import I32

_BIT_3_OF_EACH_NIBBLE = 0x88888888


def _words(b: IRBuilder, vector: IRValue) -> list[IRValue]:
    """Zeros fill the last."""
    count = -(-vector.type.count // 4)
    picks = [min(lane, vector.type.count) for lane in range(4 * count)]
    words = b.bitcast(lanes.shuffle(b, vector, vector.type(None), picks), ir.VectorType(I32, count))
    return [b.extract_element(words, I32(number)) for number in range(count)]


def _permute(b: IRBuilder, low: IRValue, high: IRValue, nibbles: IRValue) -> IRValue:
    """Each of four nibbles picks one of eight bytes, or with bit 3 set spreads that byte's sign."""
    return call(b, "llvm.nvvm.prmt", I32, low, high, nibbles)


def _packed_nibbles(keys: SSAValue) -> SSAValue | None:
    """The bytes whose low and high halves these keys are, in turn."""
    if not isinstance(zipped := keys.owner, det.ShuffleOp):
        return None
    count, high = det.lanes_of(zipped.first.type) or 0, zipped.second.owner
    alternates = [lane + side for lane in range(count) for side in (0, count)]
    is_shifted = (
        isinstance(high, det.ArithmeticOp)
        and high.mnemonic == "shrui"
        and high.inputs[0] is zipped.first
        and det.constant_integer(high.inputs[1]) == 4
    )
    return zipped.first if is_shifted and list(zipped.picks.get_values()) == alternates else None


def _selectors(f: FunctionEmitter, keys: SSAValue) -> list[IRValue]:
    """Words with four keys in their low nibbles."""
    b = f.b
    if (packed := _packed_nibbles(keys)) is not None and packed in f:
        return [half for word in _words(b, f[packed]) for half in (word, b.lshr(word, I32(16)))]
    masked = (b.and_(word, I32(0x0F0F0F0F)) for word in _words(b, f[keys]))
    return [_permute(b, b.or_(each, b.lshr(each, I32(4))), I32(0), I32(0x20)) for each in masked]


def _look_up(b: IRBuilder, table: Sequence[int], selector: IRValue) -> IRValue:
    """No entry is negative, so the half of the table that a key is not in gives zero."""
    words = [I32(int.from_bytes(bytes(table[at : at + 4]), "little")) for at in range(0, 16, 4)]
    flipped = b.xor(selector, I32(_BIT_3_OF_EACH_NIBBLE))
    return b.or_(
        _permute(b, words[0], words[1], selector), _permute(b, words[2], words[3], flipped)
    )


def _emit_lookup(f: FunctionEmitter, op: det.LookupOp) -> None:
    b, table, selectors = f.b, op.table.get_values(), _selectors(f, op.keys)
    words = ir.VectorType(I32, len(selectors))(None)
    for number, selector in enumerate(selectors):
        word = _look_up(b, [entry & 0x7F for entry in table], selector)
        if min(table) < 0:
            signs = _look_up(b, [entry < 0 for entry in table], selector)
            word = b.or_(word, b.shl(signs, I32(7)))
        words = b.insert_element(words, word, I32(number))
    found = b.bitcast(words, ir.VectorType(f[op.keys].type.element, 4 * len(selectors)))
    f[op.result] = lanes.shuffle(b, found, found, range(f[op.keys].type.count))


def _signed_bytes(value: SSAValue) -> SSAValue | None:
    op = value.owner
    if not isinstance(op, det.CastOp) or op.mnemonic != "extsi":
        return None
    return op.operands[0] if det.element_of(op.operands[0].type) == i8 else None


def _emit_reduce(f: FunctionEmitter, op: det.ReduceOp) -> None:
    """A sum of products of bytes takes one instruction for every four."""
    products, is_sum = op.vector.owner, op.kind.data == "addi" and op.result.type == i32
    sides: list[SSAValue | None] = [None]
    if is_sum and isinstance(products, det.ArithmeticOp) and products.mnemonic == "muli":
        sides = [_signed_bytes(each) for each in products.operands]
    if not all(each is not None and each in f for each in sides):
        lanes.RULES[det.ReduceOp](f, op)
        return
    total = I32(0)
    for pair in zip(*(_words(f.b, f[each]) for each in sides if each), strict=True):
        total = call(f.b, "llvm.nvvm.idp4a.s.s", I32, *pair, total)
    f[op.result] = total


RULES: dict[type, Rule] = {det.LookupOp: _emit_lookup, det.ReduceOp: _emit_reduce}
