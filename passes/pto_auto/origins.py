"""The ops that may have given a tile its bytes, through descriptors, control flow and calls."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import arith, scf
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from ...dialects.pto import PTOOp
from .tile_uses import DERIVERS

_BINDERS = ("tassign", "tpop")
"""These give their first operand new bytes, for its later uses."""


class Origins:
    def __init__(self, calls: Mapping[CallOp, FuncOp]) -> None:
        self._calls = calls
        self._known: dict[SSAValue, list[PTOOp]] = {}

    def of(self, tile: SSAValue) -> list[PTOOp]:
        """Allocations, pops and `tassign`s. A kernel's own argument has none."""
        if tile not in self._known:
            found, values = list[PTOOp](), [tile]
            for value in values:
                sources = list(self._sources(value))
                values += [each for each in dict.fromkeys(sources) if each not in values]
                users = (use.operation for use in value.uses if use.index == 0)
                found += (op for op in users if isinstance(op, PTOOp) and op.mnemonic in _BINDERS)
                if not sources and isinstance(value.owner, PTOOp):
                    found.append(value.owner)
            self._known[tile] = [op for op in dict.fromkeys(found) if op.mnemonic != "declare_tile"]
        return self._known[tile]

    def _sources(self, value: SSAValue) -> Iterator[SSAValue]:
        assert isinstance(value, OpResult | BlockArgument)
        is_result, at = isinstance(value, OpResult), value.index
        op = value.op if isinstance(value, OpResult) else value.block.parent_op()
        if isinstance(op, PTOOp):
            yield from op.operands[:1] if op.mnemonic in (*DERIVERS, "multi_tile_get") else ()
        elif isinstance(op, arith.SelectOp):
            yield from op.operands[1:]
        elif isinstance(op, CallOp):
            yield _end(self._calls[op].body).operands[at]
        elif isinstance(op, FuncOp):
            yield from (call.operands[at] for call, callee in self._calls.items() if callee is op)
        elif isinstance(op, scf.ForOp):
            yield op.iter_args[at := at if is_result else at - 1]
            yield _end(op.body).operands[at]
        elif isinstance(op, scf.WhileOp):
            if value.owner is op.before_region.block:
                yield from (op.operands[at], _end(op.after_region).operands[at])
            else:
                yield _end(op.before_region).operands[at + 1]
        elif op:
            yield from (_end(region).operands[at] for region in op.regions)


def _end(region: Region) -> Operation:
    last = region.block.last_op
    assert last
    return last
