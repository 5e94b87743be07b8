"""The code that one kind of core runs, as a single function."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    IndexType,
    IntegerType,
    UnrealizedConversionCastOp,
    VectorType,
    i64,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from ..entry import MAX_CALL_DEPTH
from ..locations import refuse_at
from ..source.names import argument_names, set_argument_name
from .attributes import EnumAttr
from .ops import PTOOp, create
from .scalar import as_arith

MAX_OPS = 200_000
"""After inlining."""

LAUNCH_ARGUMENTS = {
    "__pypto_spmd_block_idx": "get_block_idx",
    "__pypto_spmd_block_num": "get_block_num",
    "__pypto_spmd_subblock_idx": "get_subblock_idx",
}
"""PyPTO passes these as arguments."""

_UPSTREAM_OPS = ("scf.for", "scf.if", "scf.while", "scf.condition", "scf.yield")


def declared_kind(function: Operation) -> str | None:
    """`cube` or `vector`, if the function or a module around it says so."""
    holder: Operation | None = function
    while holder is not None:
        if isinstance(kind := holder.attributes.get("pto.kernel_kind"), EnumAttr):
            return kind.data
        holder = holder.parent_op()
    return None


def callee_of(call: CallOp, functions: Sequence[FuncOp]) -> FuncOp:
    """A declaration may stand for a function of a sibling module."""
    name = call.callee.string_value()
    defined = [each for each in functions if each.sym_name.data == name]
    nearest = [each for each in defined if (home := each.parent) and home.is_ancestor(call)]
    if not defined:
        refuse_at(call, "a function with a body", f"a declaration of @{name}")
    return (nearest or defined)[0]


class Inliner:
    """Copies what a kind of core runs: its own sections and callees, and none of the other's."""

    def __init__(self, kind: str, functions: Sequence[FuncOp]) -> None:
        self._kind, self._functions = kind, functions
        self._callers: list[FuncOp] = []
        self._count = 0

    def flatten(self, entry: FuncOp, parameters: Mapping[str, Attribute]) -> FuncOp:
        block = Block(arg_types=list(parameters.values()))
        by_name = dict[str, SSAValue](zip(parameters, block.args, strict=True))
        for name, argument in zip(parameters, block.args, strict=True):
            set_argument_name(argument, name)
        arguments = [
            by_name.get(name) or _launch_value(LAUNCH_ARGUMENTS[name], argument.type, entry, block)
            for name, argument in zip(argument_names(entry), entry.args, strict=True)
        ]
        self._inline(entry, arguments, block)
        block.add_op(ReturnOp())
        function = FuncOp(entry.sym_name.data, (list(parameters.values()), []), Region(block))
        function.location = entry.location
        return function

    def _inline(self, callee: FuncOp, arguments: Sequence[SSAValue], into: Block) -> list[SSAValue]:
        if callee in self._callers:
            refuse_at(callee, "no recursion", f"that @{callee.sym_name.data} calls itself")
        if len(self._callers) >= MAX_CALL_DEPTH:
            refuse_at(callee, f"calls at most {MAX_CALL_DEPTH} deep", "deeper ones")
        self._callers.append(callee)
        values = dict[SSAValue, SSAValue](zip(callee.args, arguments, strict=True))
        results = self._splice(callee.body, values, into)
        self._callers.pop()
        return results

    def _splice(
        self, region: Region, values: dict[SSAValue, SSAValue], into: Block
    ) -> list[SSAValue]:
        """Copies all but the terminator, and gives its operands."""
        ops = list(_only_block(region).ops)
        ends = bool(ops) and isinstance(ops[-1], ReturnOp | scf.YieldOp)
        self._copy(ops[: -1 if ends else None], values, into)
        return [values[operand] for operand in ops[-1].operands] if ends else []

    def _copy(
        self, ops: Iterable[Operation], values: dict[SSAValue, SSAValue], into: Block
    ) -> None:
        for op in ops:
            self._count += 1
            if self._count > MAX_OPS:
                refuse_at(op, f"at most {MAX_OPS} ops with every call inlined", "more")
            if (results := self._expand(op, values, into)) is not None:
                values.update(zip(op.results, results, strict=True))
                continue
            copy = op.clone_without_regions(values)
            copy.location = op.location
            for region, copied in zip(op.regions, copy.regions, strict=True):
                if region.blocks:
                    block = _only_block(region)
                    copied.add_block(inner := Block(arg_types=block.arg_types))
                    values.update(zip(block.args, inner.args, strict=True))
                    self._copy(block.ops, values, inner)
            replacement = as_arith(copy) if isinstance(copy, PTOOp) else None
            for each in replacement or [copy]:
                each.location = op.location
                into.add_op(each)
            if replacement:
                values.update(zip(op.results, replacement[-1].results, strict=True))
                copy.drop_all_references()

    def _expand(
        self, op: Operation, values: dict[SSAValue, SSAValue], into: Block
    ) -> list[SSAValue] | None:
        """What stands for the results of an op that leaves no copy of itself."""
        if isinstance(op, CallOp):
            callee = callee_of(op, self._functions)
            if declared_kind(callee) in (None, self._kind) or op.results:
                return self._inline(callee, [values[each] for each in op.operands], into)
            return []
        if isinstance(op, scf.ExecuteRegionOp):
            return self._splice(op.regions[0], values, into)
        if isinstance(op, UnrealizedConversionCastOp):
            types = [*op.operand_types, *op.result_types]
            widths = [each.bitwidth for each in types if isinstance(each, IntegerType)]
            if len(op.results) != 1 or not len(types) == len(widths) == 2 or widths[0] != widths[1]:
                refuse_at(op, "a cast between integers of one width", " to ".join(map(str, types)))
        elif not isinstance(op, PTOOp):
            if op.dialect_name() != "arith" and op.name not in _UPSTREAM_OPS:
                refuse_at(op, "an op of pto, arith, func or scf", f"'{op.name}'")
            # As in ptoas, nothing can read the counts that `tmrgsort` writes into a vector.
            if vectors := [each for each in op.operand_types if isa(each, VectorType)]:
                refuse_at(op, "scalar operands", vectors[0])
        elif op.family == "section":
            is_own = op.mnemonic == f"section.{self._kind}"
            return self._splice(op.regions[0], values, into) if is_own else []
        return None


def _only_block(region: Region) -> Block:
    if len(region.blocks) != 1:
        refuse_at(region.parent, "one block in each region", len(region.blocks))
    return region.block


def _launch_value(mnemonic: str, wanted: Attribute, entry: FuncOp, into: Block) -> SSAValue:
    ops: list[Operation] = [create(mnemonic, {})]
    if isinstance(wanted, IndexType):
        ops.append(arith.IndexCastOp(ops[0], wanted))
    elif not isa(wanted, IntegerType):
        refuse_at(entry, "integers as PyPTO's block arguments", wanted)
    elif wanted != i64:
        ops.append(arith.TruncIOp(ops[0], wanted))
    for op in ops:
        op.location = entry.location
        into.add_op(op)
    return ops[-1].results[0]
