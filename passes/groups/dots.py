"""Subgroup dots on a processor: the items leave their parts in memory, and one call multiplies."""

from xdsl.dialects.builtin import MemRefType, ModuleOp, SymbolRefAttr, i8, i16, i32
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region
from xdsl.traits import SymbolTable

from ...dialects import det
from ...dialects.walks import ops_in
from ..builder import Builder, replace
from ..value import Value
from .dealing import number_of

_WORDS = (4, 2, 4)
"""That an item holds of A, B and C."""


class DotFunctions:
    """One for each size of a group and choice of signs."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names: dict[tuple[int, tuple[bool, bool]], str] = {}

    def name_for(self, dot: det.SubgroupDotOp) -> str:
        size, unsigned = key = dot.launch.group_size, dot.unsigned
        if key not in self._names:
            name = f"subgroup_dot_{size}_{''.join('u' if each else 's' for each in unsigned)}"
            while SymbolTable.lookup_symbol(self._module, name):
                name += "_"
            b, block = Builder(dot), Block(arg_types=_scratch_types(size))
            with b.inside(block) as buffers:
                _multiply(b, *buffers, size=size, unsigned=unsigned)
                b.emit(ReturnOp, [])
            function = FuncOp(name, (block.arg_types, []), Region(block), "private")
            self._module.body.block.add_op(function)
            self._names[key] = name
        return self._names[key]


def _scratch_types(size: int) -> list[MemRefType]:
    return [MemRefType(i32, [size * words]) for words in _WORDS]


def _multiply(b: Builder, *buffers: Value, size: int, unsigned: tuple[bool, bool]) -> None:
    """Four items hold two rows of A and a column of B, with their bytes in the same order."""
    lhs, rhs, sums = buffers

    def widen(words: Value, is_unsigned: bool) -> Value:
        return words.bits_as(i8).cast("extui" if is_unsigned else "extsi", i16)

    with b.loop(size // det.SUBGROUP_SIZE) as run, b.loop(8) as quad:
        start = (run * 8 + quad) * 16
        both = b.load(lhs, start, lanes=16)
        rows = [widen(both.shuffle(range(half, 16, 2)), unsigned[0]) for half in (0, 1)]
        with b.loop(4) as pair, b.loop(2) as within:
            column = widen(b.load(rhs, (run * 8 + pair * 2 + within) * 8, lanes=8), unsigned[1])
            for half, row in enumerate(rows):
                place = start + pair * 4 + within + 2 * half
                b.store(b.load(sums, place) + row.pair_dot(column).reduce("addi"), sums, place)


def split_dots(launch: det.LaunchOp, functions: DotFunctions) -> list[Operation]:
    """Makes each dot some stores, a call and a load.

    It gives the calls. A group must make each just once, when all its items have come to it.
    """
    dots, body = ops_in(launch, det.SubgroupDotOp), launch.body.block
    types = _scratch_types(launch.group_size) if dots else []
    scratch = [body.insert_arg(each, len(body.args)) for each in types]
    calls: list[Operation] = []
    for dot in dots:
        b = Builder(dot)
        item, buffers = number_of(b.wrap(launch.item_variables), launch.item_shape), b.wrap(scratch)
        for part, buffer, words in zip(b.wrap(dot.operands), buffers, _WORDS, strict=True):
            b.store(part, buffer, item * words)
        b.emit(CallOp, buffers, callee=SymbolRefAttr(functions.name_for(dot)))
        calls += filter(None, [dot.prev_op])
        replace(dot, [b.load(buffers[-1], item * _WORDS[-1], lanes=_WORDS[-1])])
    return calls
