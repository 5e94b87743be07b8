"""Verification that names the failing op's position, and checks dominance in full."""

from collections.abc import Hashable
from functools import cache
from typing import NoReturn

from xdsl.dialects.builtin import FunctionType, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator, SymbolTable
from xdsl.utils.exceptions import DiagnosticException

from .. import det
from ..diagnostics import ProgramError
from ..locations import position_of
from ..verification import expect

MAX_BLOCKS_IN_REGION = 1024
"""Dominance takes time and memory with the square of their number."""


def verify_module(module: ModuleOp, valid_forms: set[Hashable] | None = None) -> None:
    """Calls that share `valid_forms` do not check the same form of arithmetic twice."""
    # Dominance comes first: op verifiers follow operands to their definitions, and might loop.
    _Dominance().check(module, {})
    _verify(module, {}, set() if valid_forms is None else valid_forms)


def _refuse(op: Operation, message: str) -> NoReturn:
    raise ProgramError(f"{op.name}: {message}", position_of(op))


class _Dominance:
    def __init__(self) -> None:
        self._defined: set[SSAValue] = set()
        self._among_blocks = cache(DominanceInfo)

    def check(self, op: Operation, open_blocks: dict[Region, Block]) -> None:
        """`open_blocks` gives, for each region that the op can see, the block it lies under."""
        for operand in op.operands:
            if problem := self._problem(operand, op, open_blocks):
                name = f"%{operand.name_hint}" if operand.name_hint else "an operand"
                _refuse(op, f"{name} {problem}")
        if op.regions and op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            open_blocks = {}
        for region in op.regions:
            if len(region.blocks) > MAX_BLOCKS_IN_REGION:
                _refuse(op, f"expected at most {MAX_BLOCKS_IN_REGION} blocks, found more")
            for block in region.blocks:
                _check_successors(block)
            for block in region.blocks:
                open_blocks[region] = block
                self._defined.update(block.args)
                for inner in block.ops:
                    self.check(inner, open_blocks)
            open_blocks.pop(region, None)
        self._defined.update(op.results)

    def _problem(
        self, value: SSAValue, user: Operation, open_blocks: dict[Region, Block]
    ) -> str | None:
        home = value.owner if isinstance(value.owner, Block) else value.owner.parent
        if isinstance(value, ErasedSSAValue) or home is None or (region := home.parent) is None:
            return "has been erased"
        if region not in open_blocks:
            if region.is_ancestor(user):
                return "is defined outside the function or other isolated op that uses it"
            return "is defined in a region that does not enclose this use"
        if open_blocks[region] is home:
            return None if value in self._defined else "is used before its definition"
        if not self._among_blocks(region).dominates(home, open_blocks[region]):
            return "is not defined on every path to this use"
        return None


def _check_successors(block: Block) -> None:
    for op in block.ops:
        for successor in op.successors:
            if op is not block.last_op or successor.parent is not block.parent:
                _refuse(op, "expected a branch to end its block and to stay in its region")


def _verify(
    op: Operation, functions: dict[Attribute | None, FuncOp], valid_forms: set[Hashable]
) -> None:
    """Does the work of `Operation.verify`, which on failure prints the whole module."""
    if op.regions and op.has_trait(SymbolTable, value_if_unregistered=False):
        functions = _functions_in(op.regions[0])
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                _verify(inner, functions, valid_forms)
            if len(region.blocks) > 1 or not op.has_trait(NoTerminator):
                _verify_terminated(block, op)
    try:
        if isinstance(op, det.LanewiseOp | det.ConstantOp):
            _verify_form(op, valid_forms)
        elif isinstance(op, CallOp):
            _verify_call(op, functions)
        else:
            op.verify_()
    except ProgramError:
        raise
    except DiagnosticException as error:
        _refuse(op, " ".join(str(error).split()))
    except Exception as error:
        # A verifier may trip over a malformed op that it looks at before that op's own turn.
        _refuse(op, f"this op, or one that it depends on, is malformed ({error!r})")


def _verify_form(op: Operation, valid_forms: set[Hashable]) -> None:
    """For an op whose verifier looks at nothing around it. Most are, and they have few forms."""
    inside = (*op.properties.items(),), (*op.attributes.items(),), op.regions, len(op.successors)
    if (form := (op.name, op.operand_types, op.result_types, inside)) not in valid_forms:
        op.verify_()
        valid_forms.add(form)


def _functions_in(region: Region) -> dict[Attribute | None, FuncOp]:
    functions: dict[Attribute | None, FuncOp] = {}
    for op in (op for block in region.blocks for op in block.ops if isinstance(op, FuncOp)):
        name = op.properties.get("sym_name")
        if name is not None and functions.setdefault(name, op) is not op:
            _refuse(op, f"the name {name} is already taken, at {position_of(functions[name])}")
    return functions


def _verify_terminated(block: Block, parent: Operation) -> None:
    last = block.last_op
    if last is None or not last.has_trait(IsTerminator):
        terminator = "func.return" if isinstance(parent, FuncOp) else "a terminator"
        found = last.name if last else "an empty block"
        _refuse(parent, f"expected {terminator} at the end of a block, found {found}")


def _verify_call(call: CallOp, functions: dict[Attribute | None, FuncOp]) -> None:
    """Stands in for xDSL's check, which searches the module anew for each call."""
    callee = call.properties.get("callee")
    is_plain = len(call.properties) == 1 and not call.regions and not call.successors
    expect(is_plain, "a callee, and no other property, region or successor", list(call.properties))
    is_flat = isinstance(callee, SymbolRefAttr) and not callee.nested_references
    function = functions.get(call.callee.root_reference) if is_flat else None
    expect(function is not None, "the name of a function in this module", callee)
    wanted = function and function.properties.get("function_type")
    found = FunctionType.from_lists(call.operand_types, call.result_types)
    expect(found == wanted, f"the type of {callee}, {wanted}", found)
