"""Moves uses of tiles to new addresses, with a copy of an allocation for each address."""

from collections.abc import Mapping

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import pto
from .liveness import Web
from .tile_uses import Use, family_of


class Addresses:
    """Each distinct address is one constant, at the start of its function."""

    def __init__(self) -> None:
        self._constants: dict[Block, dict[int | None, SSAValue]] = {}

    def move(self, places: Mapping[Web, int]) -> None:
        """`places` has the new first byte of each web that shares an allocation with any in it."""
        groups: dict[pto.PTOOp, dict[int, list[Use]]] = {}
        for web, place in places.items():
            for use in web.uses:
                assert use.allocation
                address = place + use.home.start - web.home.start
                groups.setdefault(use.allocation, {}).setdefault(address, []).append(use)
        for allocation, by_address in groups.items():
            (address, (first, *_)), *others = by_address.items()
            family = family_of(allocation) if others else []
            for other, uses in reversed(others):
                self._split_off(allocation, family, other, uses)
            drop_unused(family[1:])
            if address != first.home.start:
                self.assign(allocation, address)

    def assign(self, allocation: pto.PTOOp, address: int) -> None:
        old = allocation.roles.get("addr")
        Rewriter.replace_op(allocation, self._copy_at(allocation, address))
        if old and isinstance(old.owner, arith.ConstantOp) and not old.first_use:
            known = self._constants_of(old.owner)[1]
            if known.get(pto.constant_of(old)) is old:
                del known[pto.constant_of(old)]
            Rewriter.erase_op(old.owner)

    def _split_off(
        self, allocation: pto.PTOOp, family: list[SSAValue], address: int, uses: list[Use]
    ) -> None:
        """Each copy comes right after its original, so it has the same valid shape throughout."""
        copies: dict[SSAValue, SSAValue] = {}
        for value in family:
            maker = value.owner
            assert isinstance(maker, Operation)
            copy = (
                self._copy_at(allocation, address) if maker is allocation else maker.clone(copies)
            )
            Rewriter.insert_op(copy, InsertPoint.after(maker))
            copies[value] = copy.results[0]
            for user in _reshapers(value):
                Rewriter.insert_op(user.clone(copies), InsertPoint.after(user))
        for op, at in {(use.step.op, use.operand) for use in uses}:
            assert at is not None
            op.operands[at] = copies[op.operands[at]]
        drop_unused([copies[value] for value in family])

    def _copy_at(self, allocation: pto.PTOOp, address: int) -> pto.PTOOp:
        block, known = self._constants_of(allocation)
        if address not in known:
            constant = arith.ConstantOp(IntegerAttr(address, i64))
            constant.location, constant.result.name_hint = allocation.location, f"c{address}_i64"
            Rewriter.insert_op(constant, InsertPoint.at_start(block))
            known[address] = constant.result
        roles = {**allocation.roles, "addr": known[address]}
        copy = pto.create(allocation.mnemonic, roles, results=allocation.result_types)
        copy.set_attributes(allocation.attributes)
        copy.location = allocation.location
        copy.results[0].name_hint = allocation.results[0].name_hint
        return copy

    def _constants_of(self, op: Operation) -> tuple[Block, dict[int | None, SSAValue]]:
        function = op.parent_op()
        while not isinstance(function, FuncOp):
            assert function
            function = function.parent_op()
        if (block := function.body.block) not in self._constants:
            known = self._constants[block] = {}
            for each in block.ops:
                if not isinstance(each, arith.ConstantOp):
                    break
                if each.result.type == i64:
                    known[pto.constant_of(each.result)] = each.result
        return block, self._constants[block]


def _reshapers(tile: SSAValue) -> list[Operation]:
    return [use.operation for use in tile.uses if use.operation.name == "pto.set_validshape"]


def drop_unused(family: list[SSAValue]) -> None:
    for value in reversed(family):
        if len(reshapers := _reshapers(value)) == value.uses.get_length():
            for op in (*reshapers, value.owner):
                assert isinstance(op, Operation)
                Rewriter.erase_op(op)
