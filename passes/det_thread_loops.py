"""The choice of loops to spread over threads."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ..dialects import det
from ..dialects.walks import ops_in
from .builder import Builder, Index
from .dependence import Dependence, is_inside
from .indexing import Indexing, count_of
from .tensors import product
from .value import Value

WORK_PER_THREAD = 1 << 20
"""Starting a thread takes about as long as a tenth of this many ops."""

_LANES_PER_OP = 8
_GUESSED_COUNT = 16
_MAX_DEPTH = 16


class DetThreadLoops(ModulePass):
    """Gives `threads(%work)` to each parallel loop that is proved independent and can be large.

    It takes the clause from every other loop, so no program can make its result depend on the
    thread count. The estimate counts the body's ops, with inner loops as in the first iteration.
    """

    name = "det-thread-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dependence = Dependence(op)
        for loop in ops_in(op, det.ParallelOp):
            loop.set_operands(loop.counts)
            is_large = _most_work(loop, Indexing()) >= 2 * WORK_PER_THREAD
            if is_large and dependence.is_independent([loop], loop.body.block.args):
                estimate = _Estimate(loop)
                loop.set_operands([*loop.counts, estimate.b.index(estimate.work(loop)).ssa])


def counts_of(op: Operation) -> list[SSAValue]:
    if isinstance(op, det.ParallelOp):
        return list(op.counts)
    return [op.count] if isinstance(op, det.ForOp) else []


def _inner_ops(op: Operation) -> list[Operation]:
    return [inner for region in op.regions for block in region.blocks for inner in block.ops]


def _own_work(op: Operation) -> int:
    if isinstance(op, det.ConstantOp):
        return 0
    lanes = max((det.lanes_of(value.type) or 1 for value in (*op.operands, *op.results)), default=1)
    return -(-lanes // _LANES_PER_OP)


def _most_work(op: Operation, indexing: Indexing) -> float:
    work: float = _own_work(op) + sum(_most_work(inner, indexing) for inner in _inner_ops(op))
    for count in counts_of(op):
        most = indexing.most(count)
        work *= float("inf") if most is None else max(most, 1)
    return work


class _Estimate:
    """Builds, in front of a loop, the code that estimates its work."""

    def __init__(self, loop: det.ParallelOp) -> None:
        self.b = Builder(loop)
        self._loop = loop
        self._hoisted: dict[SSAValue, Value] = {}

    def work(self, op: Operation) -> Index:
        inner = _inner_ops(op)
        straight = sum(_own_work(each) for each in inner if not each.regions)
        work = sum((self.work(each) for each in inner if each.regions), self.b.index(straight))
        return product(self.b, [self._at_start(count) for count in counts_of(op)]) * work

    def _at_start(self, value: SSAValue, depth: int = 0) -> Value:
        """An index as it will be in the first iteration."""
        if not is_inside(value, [self._loop]):
            return Value(self.b, value)
        if value not in self._hoisted:
            op, known = value.owner, det.constant_integer(value)
            if isinstance(op, det.ArithmeticOp) and not op.may_fault() and depth < _MAX_DEPTH:
                operands = [self._at_start(operand, depth + 1) for operand in op.inputs]
                self._hoisted[value] = self.b.arithmetic(op.mnemonic, *operands)
            elif isinstance(op, det.DimOp) and not is_inside(op.source, [self._loop]):
                self._hoisted[value] = self.b.dim(Value(self.b, op.source), op.dim.data)
            else:
                guess = 0 if count_of(value) else _GUESSED_COUNT
                self._hoisted[value] = self.b.index(guess if known is None else known)
        return self._hoisted[value]
