"""Which arrays a kernel writes, and whether data can steer it."""

from collections.abc import Iterator

from xdsl.dialects import scf
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from .effects import WITHOUT_EFFECT
from .ops import PTOOp, TileOp
from .program import Program, pto_ops
from .types import PointerType, ViewType


def _is_global(value: SSAValue) -> bool:
    return isinstance(value.type, PointerType | ViewType)


def parameters_behind(value: SSAValue) -> set[int] | None:
    """The parameters that a pointer or view may point into; `None` if that could be any."""
    found, seen, pending = set[int](), {value}, [value]
    while pending:
        value = pending.pop()
        maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        if isinstance(value, BlockArgument) and isinstance(maker, FuncOp):
            found.add(value.index)
            continue
        assert maker is not None
        ends = (block.last_op for region in maker.regions for block in region.blocks)
        givers = [maker, *filter(None, ends)]
        sources = {each for op in givers for each in op.operands if _is_global(each)}
        if not sources:
            return None
        pending += sources - seen
        seen |= sources
    return found


def _written_values(op: PTOOp) -> Iterator[SSAValue]:
    if op.mnemonic == "store":
        yield op.roles["ptr"]
    elif isinstance(op, TileOp) and op.mnemonic not in WITHOUT_EFFECT:
        yield from filter(_is_global, (op.roles[role] for role in op.outputs))


def written_parameters(program: Program) -> set[int]:
    written = set[int]()
    for op in (op for function in program.functions for op in pto_ops(function)):
        for behind in map(parameters_behind, _written_values(op)):
            written |= pointer_parameters(program) if behind is None else behind
    return written


def pointer_parameters(program: Program) -> set[int]:
    types = enumerate(program.parameters.values())
    return {number for number, each in types if isinstance(each, PointerType)}


def steers(value: SSAValue) -> bool:
    """Whether a scalar can decide a branch, an address or an extent, rather than just be data."""
    seen, pending = {value}, [value]
    while pending:
        for use in pending.pop().uses:
            op = use.operation
            if isinstance(op, PTOOp):
                is_data = isinstance(op, TileOp) or op.mnemonic in ("store", "print")
                if not (is_data and op.role_names[use.index] in ("s", "value")):
                    return True
            elif op.regions or isinstance(op, scf.YieldOp | scf.ConditionOp):
                return True
            pending += set(op.results) - seen
            seen.update(op.results)
    return False


def steering_reads(program: Program) -> list[PTOOp]:
    ops = (op for function in program.functions for op in pto_ops(function))
    return [op for op in ops if op.mnemonic in ("load", "tgetval") and steers(op.results[0])]


def steering_parameters(program: Program) -> set[int]:
    """Those that are known to hold such scalars."""
    loads = (op for op in steering_reads(program) if op.mnemonic == "load")
    return {number for op in loads for number in parameters_behind(op.roles["ptr"]) or ()}


def is_steered_by_results(program: Program, written: set[int] | None) -> bool:
    """Whether a run that moves no data could take other steps. `None` stands for all parameters."""

    def reads_an_input(op: PTOOp) -> bool:
        behind = parameters_behind(op.roles["ptr"]) if op.mnemonic == "load" else None
        return behind is not None and written is not None and behind.isdisjoint(written)

    return not all(map(reads_an_input, steering_reads(program)))
