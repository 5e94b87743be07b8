"""The assignment of tiles and block scales to ACE's registers."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32, i64
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.disjoint_set import DisjointSet
from xdsl.utils.hints import isa

from ...dialects import ace, det
from ...dialects.ace_isa import TILE_REGISTERS, TILE_SIZE
from ...dialects.locations import position_of, refuse_at
from ..builder import Builder
from ..value import Value


class _RegisterFile(NamedTuple):
    type: Attribute
    size: int
    attribute: str
    contents: str


_TILES = _RegisterFile(ace.TILE, TILE_REGISTERS, "ace.tmm", "tiles")
_BSR = _RegisterFile(ace.BSR, 1, "ace.bsr", "set of block scales")
_CARRIERS = (det.ForOp, scf.ForOp, scf.IfOp, scf.WhileOp)

_Held = dict[SSAValue, int]
"""The register of each live value."""


class AceAssignRegisters(ModulePass):
    """Names each instruction's tile register in `ace.tmm`, and the one BSR in `ace.bsr`.

    Instructions update a tile in place, so values joined by them, by loops or by branches share a
    register. Where they cannot, as when the old value is still needed, the tile is copied row by
    row into a free one. Nothing is spilled to memory: a kernel that does not fit is an error that
    lists what is live. Attributes found in the input are replaced.
    """

    name = "ace-assign-registers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = {each.sym_name.data: each for each in op.walk() if isinstance(each, FuncOp)}
        for each in list(op.walk()):
            for file in (_TILES, _BSR):
                each.attributes.pop(file.attribute, None)
                _check_supported(each, file)
            if isinstance(each, ace.InstructionOp) and not each.operands:
                _repeat_for_each_use(each)
        for function in op.walk():
            if isinstance(function, FuncOp) and len(function.body.blocks) == 1:
                for file in (_TILES, _BSR):
                    _Allocator(file, function, functions).block(function.body.block, {}, set())


def tile_register(op: ace.InstructionOp) -> int | None:
    """The tile register that the pass gave an instruction, if it has one."""
    number = op.attributes.get(_TILES.attribute)
    return number.value.data if isa(number, IntegerAttr) else None


def _check_supported(op: Operation, file: _RegisterFile) -> None:
    arguments = (each for region in op.regions for block in region.blocks for each in block.args)
    if all(value.type != file.type for value in (*op.operands, *op.results, *arguments)):
        return
    parent = op.parent_op()
    ends_carrier = isinstance(parent, _CARRIERS) and op.next_op is None
    if not (isinstance(op, (ace.InstructionOp, *_CARRIERS)) or ends_carrier):
        refuse_at(
            op, f"{file.type} only in instructions, loops and branches", f"one in '{op.name}'"
        )
    while not isinstance(op, FuncOp):
        if (region := op.parent_region()) is None or len(region.blocks) > 1 or not region.parent:
            refuse_at(op, f"{file.type} only in functions whose regions have one block", "others")
        op = region.parent


def _repeat_for_each_use(op: ace.InstructionOp) -> None:
    """A shared `tilezero` or `bsrinit` would tie up a register, and is cheaper than a copy."""
    uses = sorted(op.result.uses, key=lambda use: use.index)
    if all(use.operation.parent is op.parent for use in uses) and len(uses) < 2:
        return
    for use in uses:
        (repeated,) = Builder(use.operation).place(op.clone())
        use.operation.operands[use.index] = repeated.ssa
    op.detach()
    op.erase()


def _describe(*values: SSAValue) -> str:
    def one(value: SSAValue) -> str:
        maker = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        position = position_of(maker) if isinstance(maker, Operation) else None
        name = f"%{value.name_hint}" if value.name_hint else "a value"
        return f"{name} (line {position.line})" if position else name

    return ", ".join(map(one, values))


class _Allocator:
    """Walks a function in program order, tracking which value each register of one file holds."""

    def __init__(self, file: _RegisterFile, function: FuncOp, functions: dict[str, FuncOp]) -> None:
        self._file, self._functions = file, functions
        # Values that would best share a register form a web, which remembers the last it had.
        joined = [values for op in function.walk() for values in self._joined_by(op)]
        self._webs = DisjointSet(list({value for values in joined for value in values}))
        for first, *others in joined:
            for other in others:
                self._webs.union(first, other)
        self._preferred: dict[SSAValue, int] = {}
        self._reserved: list[Set[int]] = []

    def _own(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [value for value in values if value.type == self._file.type]

    def _read_in(self, op: Operation) -> set[SSAValue]:
        return {value for inner in op.walk() for value in self._own(inner.operands)}

    def _joined_by(self, op: Operation) -> Iterator[Sequence[SSAValue]]:
        blocks = [block for region in op.regions for block in region.blocks]
        ends = [block.last_op.operands for block in blocks if block.last_op]
        groups: list[list[Sequence[SSAValue]]] = [[op.operands, op.results]]
        if isinstance(op, scf.WhileOp):
            groups = [[op.operands, blocks[0].args, ends[1]], [op.results, blocks[1].args, ends[0]]]
        elif isinstance(op, _CARRIERS):
            groups[0] += [*(block.args for block in blocks), *ends]
        for group in groups:
            yield from zip(*filter(None, map(self._own, group)), strict=True)

    def _hold(self, values: Sequence[SSAValue], registers: Sequence[int]) -> _Held:
        held = dict(zip(self._own(values), registers, strict=True))
        self._preferred.update((self._webs.find(value), held[value]) for value in held)
        return held

    def _free_register(self, held: _Held, value: SSAValue) -> int | None:
        """Those that an enclosing block began with or must end with are used last."""
        preferred = self._preferred.get(self._webs.find(value))
        return min(
            (register for register in range(self._file.size) if register not in held.values()),
            key=lambda each: (each != preferred, any(each in used for used in self._reserved)),
            default=None,
        )

    def block(
        self, block: Block, held: _Held, outliving: Set[SSAValue], wanted: Sequence[int] = ()
    ) -> _Held:
        """Gives what the registers hold at the terminator, which will need those `wanted`."""
        needed = [set(outliving)]
        for op in reversed(ops := list(block.ops)):
            needed.append(needed[-1] | self._read_in(op))
        self._reserved.append({*held.values(), *wanted})
        for op in ops:
            live = needed.pop()
            held = {value: register for value, register in held.items() if value in live}
            if isinstance(op, ace.InstructionOp):
                self._instruction(op, held, needed[-1])
            elif isinstance(op, CallOp):
                self._call(op, held)
            elif isinstance(op, scf.IfOp):
                self._branch(op, held, needed[-1])
            elif op.regions and all(len(region.blocks) == 1 for region in op.regions):
                self._loop(op, held, needed[-1])
        self._reserved.pop()
        return held

    def _instruction(self, op: ace.InstructionOp, held: _Held, later: Set[SSAValue]) -> None:
        if op.result.type != self._file.type:
            registers = [held[value] for value in self._own(op.operands)]
        else:
            registers = self._take(op, held, later) or [self._new_register(op, held)]
            held |= self._hold(op.results, registers)
        for register in registers:
            self._mark(op, register)

    def _mark(self, op: Operation, register: int) -> None:
        op.attributes[self._file.attribute] = IntegerAttr(register, i64)

    def _new_register(self, op: ace.InstructionOp, held: _Held) -> int:
        if (register := self._free_register(held, op.result)) is None:
            expected = f"at most {self._file.size} live {self._file.contents}"
            refuse_at(op, expected, f"{len(held) + 1}: {_describe(*held, op.result)}")
        return register

    def _call(self, op: CallOp, held: _Held) -> None:
        if held and self._may_overwrite(op, set()):
            expected = f"no live {self._file.contents} across a call that overwrites the registers"
            refuse_at(op, expected, f"{_describe(*held)} across @{op.callee.string_value()}")

    def _may_overwrite(self, call: CallOp, seen: set[FuncOp]) -> bool:
        callee = self._functions.get(call.callee.string_value())
        if callee is None or callee.is_declaration:
            return True
        if callee in seen:
            return False
        seen.add(callee)
        return any(
            self._may_overwrite(op, seen) if isinstance(op, CallOp) else self._own(op.results)
            for op in callee.walk()
        )

    def _branch(self, op: scf.IfOp, held: _Held, later: Set[SSAValue]) -> None:
        """The first arm picks the results' registers, and the second follows it."""
        first, *others = (block for region in op.regions for block in region.blocks)
        registers = self._take(_end(first), self.block(first, held, later), later)
        results = self._hold(op.results, registers)
        for other in others:
            self._move(_end(other), self.block(other, held, later, registers), later, registers)
        held |= results

    def _loop(self, op: Operation, held: _Held, later: Set[SSAValue]) -> None:
        *tests, body = (region.block for region in op.regions)
        # What the body reads, its next iteration will read too.
        inside = (self._read_in(each) for block in (*tests, body) for each in block.ops)
        lasting = set(later).union(*inside) & held.keys()
        carried = leaving = self._take(op, held, lasting)
        for test in tests:
            at_end = self.block(test, held | self._hold(test.args, carried), lasting)
            leaving = self._take(_end(test), at_end, lasting)
        at_end = self.block(body, held | self._hold(body.args, leaving), lasting, carried)
        self._move(_end(body), at_end, lasting, carried)
        held |= self._hold(op.results, leaving)

    def _take(self, op: Operation, held: _Held, later: Set[SSAValue]) -> list[int]:
        """Gives the op's operands over to be overwritten, copying those that must survive."""
        for index, value in enumerate(op.operands):
            if value in held and (value in later or value in op.operands[index + 1 :]):
                self._copy(op, index, held, self._spare_register(op, value, held))
        return [held.pop(value) for value in self._own(op.operands)]

    def _move(
        self, end: Operation, held: _Held, later: Set[SSAValue], registers: Sequence[int]
    ) -> None:
        """Brings a terminator's operands into these registers, all as if at once."""
        indices = [index for index, value in enumerate(end.operands) if value in held]
        pending = dict(zip(indices, registers, strict=True))
        while pending := {at: to for at, to in pending.items() if held[end.operands[at]] != to}:
            sources = {held[end.operands[index]] for index in pending}
            index = min(pending, key=lambda each: pending[each] in sources)
            value = end.operands[index]
            # When only cycles are left, one value steps aside.
            is_blocked = pending[index] in sources
            register = self._spare_register(end, value, held) if is_blocked else pending[index]
            self._copy(end, index, held, register)
            if value not in later and value not in end.operands:
                del held[value]

    def _spare_register(self, op: Operation, value: SSAValue, held: _Held) -> int:
        if (register := self._free_register(held, value)) is None:
            found = f"that {_describe(value)} is overwritten here and still needed"
            if self._file is _BSR:
                refuse_at(
                    op, "each value of the one block scale register to be used up first", found
                )
            refuse_at(
                op, "a free tile register for a copy", f"{found}, with {_describe(*held)} live"
            )
        return register

    def _copy(self, op: Operation, index: int, held: _Held, register: int) -> None:
        """Replaces an operand by its copy. No instruction moves more than a row."""
        b = Builder(op)
        source = Value(b, op.operands[index])

        def emit(mnemonic: str, tile: int, result_type: Attribute, *operands: Value) -> Value:
            instruction = ace.INSTRUCTION_OPS[mnemonic].create(
                operands=[operand.ssa for operand in operands],
                result_types=[result_type],
                location=op.location,
            )
            self._mark(instruction, tile)
            return b.place(instruction)[0]

        def copy_row(counter: Value, tile: Value) -> list[Value]:
            row = counter.cast("index_cast", i32)
            moved = emit("tilemovrow_read", held[source.ssa], ace.type_of("row"), source, row)
            return [emit("tilemovrow_write", register, ace.TILE, tile, moved, row)]

        (copy,) = b.fold(TILE_SIZE, [emit("tilezero", register, ace.TILE)], copy_row)
        copy.ssa.name_hint = source.ssa.name_hint
        op.operands[index] = copy.ssa
        held[copy.ssa] = register


def _end(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op
