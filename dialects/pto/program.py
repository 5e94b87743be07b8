"""A kernel as it is launched: what each kind of core runs, and where its tiles lie."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ..locations import refuse_at
from ..pto_machine.cores import Block
from ..pto_machine.targets import Target
from ..source.names import argument_names
from .constants import constant_of
from .descriptors import allocated_type
from .elements import is_element
from .inlining import LAUNCH_ARGUMENTS, Inliner, callee_of, declared_kind
from .ops import PTOOp
from .target import target_of
from .types import PointerType, TileType

KINDS = ("cube", "vector")
_ENTRY_MARKS = ("pto.entry", "pto.kernel", "pto.aicore")
_ALLOCATIONS = ("alloc_tile", "alloc_multi_tile", "declare_tile")
_SECOND_CORE_IDS = 16


def pto_ops(holder: Operation) -> Iterator[PTOOp]:
    return (op for op in holder.walk() if isinstance(op, PTOOp))


def fixed_event_id(op: PTOOp) -> int | None:
    given = op.roles.get("event_id")
    return constant_of(given) if given else op.option("event_id")


@dataclass
class Program:
    name: str
    target: Target
    parameters: dict[str, Attribute]
    cube: FuncOp | None
    vector: FuncOp | None
    """Each has every call inlined, takes all the parameters, and belongs to no module."""
    block: Block
    private_addresses: dict[PTOOp, int] = field(default_factory=dict[PTOOp, int])
    """For what the program gives no address. These bytes are shared with nothing."""
    memory_sizes: dict[str, int] = field(default_factory=dict[str, int])
    """The bytes of each memory that a core can reach."""

    @property
    def functions(self) -> list[FuncOp]:
        return [function for function in (self.cube, self.vector) if function]

    @cached_property
    def tile_types(self) -> set[TileType]:
        types = (
            each for holder in self.functions for op in pto_ops(holder) for each in op.operand_types
        )
        return {each for each in types if isinstance(each, TileType)}

    @staticmethod
    def has_flags(function: FuncOp) -> bool:
        """Without any, a core runs in program order."""
        return any(op.family in ("flag", "buffer_lock") for op in pto_ops(function))


def prepare(module: ModuleOp, entry: str | None = None) -> Program:
    """The `program_of` a kernel that can run here."""
    program = program_of(module, entry)
    for op in (op for function in program.functions for op in pto_ops(function)):
        if op.family in ("comm", "prefetch"):
            refuse_at(op, "a kernel for one device, with no transfer in the background", op.name)
    return program


def program_of(module: ModuleOp, entry: str | None = None) -> Program:
    """By default the kernel is the function marked as an entry, or the only one that none calls.

    A cube and a vector function that are each other's peers count as one kernel, which takes the
    arguments of both, matched by name.
    """
    functions = [op for op in module.walk() if isinstance(op, FuncOp) and not op.is_declaration]
    entries = entries_of(module, functions, entry)
    parameters = _parameters(entries)
    by_kind = {kind: each for each in entries for kind in kinds_of(each, functions)}
    cube, vector = (
        Inliner(kind, functions).flatten(by_kind[kind], parameters) if kind in by_kind else None
        for kind in KINDS
    )
    block = Block(int(cube is not None), _vector_cores(cube, vector))
    name, target = entries[0].sym_name.data, target_of(entries[0])
    program = Program(name, target, parameters, cube, vector, block)
    _place(program)
    return program


def entries_of(module: ModuleOp, functions: Sequence[FuncOp], name: str | None) -> list[FuncOp]:
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, CallOp)}
    roots = [each for each in functions if each.sym_name.data not in called]
    public = [each for each in roots if str(each.sym_visibility) != '"private"']
    marked = [each for each in roots if any(mark in each.attributes for mark in _ENTRY_MARKS)]
    named = [each for each in functions if each.sym_name.data == (name or "main")]
    chosen = named if named or name else marked or public or roots
    kernel = [chosen[0], *peers_of(chosen[0], roots)] if chosen else []
    if not chosen or not set(chosen) <= set(kernel):
        found = ", ".join(f"@{each.sym_name.data}" for each in functions) or "no function"
        expected = f"a function @{name} to run" if name else "one kernel, or the name of an entry"
        refuse_at(module.body.block.first_op, expected, found)
    return kernel


def peers_of(function: FuncOp, roots: Sequence[FuncOp]) -> list[FuncOp]:
    """The function of the other kind that it names or is named by, or else talks to."""

    def names(one: FuncOp, other: FuncOp) -> bool:
        return any(op.option("peer_func") == other.sym_name.data for op in pto_ops(one))

    def talks(one: FuncOp) -> bool:
        return any(op.family in ("fifo", "cross_core") for op in pto_ops(one))

    kind = declared_kind(function)
    others = [each for each in roots if kind and declared_kind(each) not in (kind, None)]
    linked = [each for each in others if names(function, each) or names(each, function)]
    peers = linked or [each for each in others if talks(function) and talks(each)]
    return peers if len(peers) == 1 else []


def _parameters(entries: Sequence[FuncOp]) -> dict[str, Attribute]:
    parameters: dict[str, Attribute] = {}
    for entry in entries:
        if outputs := entry.function_type.outputs.data:
            refuse_at(entry, "a kernel that returns nothing", outputs[0])
        for name, argument in zip(argument_names(entry), entry.args, strict=True):
            found = argument.type
            if not (isinstance(found, PointerType | IndexType) or is_element(found)):
                refuse_at(entry, f"a pointer or a scalar for '{name}'", found)
            if name not in LAUNCH_ARGUMENTS and parameters.setdefault(name, found) != found:
                refuse_at(entry, f"'{name}' to be {parameters[name]}, as in its peer", found)
    return parameters


def kinds_of(entry: FuncOp, functions: Sequence[FuncOp]) -> set[str]:
    """As declared; or those of its sections and callees; or else the kind that its tiles imply."""
    if kind := declared_kind(entry):
        return {kind}
    reached = [entry]
    for function in reached:
        callees = (callee_of(op, functions) for op in function.walk() if isinstance(op, CallOp))
        reached += [each for each in dict.fromkeys(callees) if each not in reached]
    ops = [op for function in reached for op in pto_ops(function)]
    kinds = {op.mnemonic.removeprefix("section.") for op in ops if op.family == "section"}
    kinds |= set(filter(None, map(declared_kind, reached)))
    types = (result.type for op in ops for result in op.results)
    has_cube_tiles = any(isinstance(each, TileType) and each.loc != "vec" for each in types)
    return kinds or {"cube" if has_cube_tiles else "vector"}


def _vector_cores(cube: FuncOp | None, vector: FuncOp | None) -> int:
    """A second one would only repeat the first, unless the code tells the two apart."""

    def tells_apart(op: PTOOp) -> bool:
        if op.mnemonic == "get_subblock_idx":
            return op.results[0].first_use is not None
        if op.mnemonic.endswith("intra_block") and "event_id" in op.roles:
            return True
        if op.family == "cross_core":
            return (fixed_event_id(op) or 0) >= _SECOND_CORE_IDS
        return bool(op.option("split")) or op.option("accToVecMode") not in (
            None,
            "single_mode_vec0",
        )

    ops = (op for function in (cube, vector) if function for op in pto_ops(function))
    return 0 if vector is None else 1 + any(map(tells_apart, ops))


def _place(program: Program) -> None:
    """Puts what has no address after all that has one."""
    capacities, sizes = program.target.capacities, program.memory_sizes
    unplaced: list[tuple[PTOOp, str, int]] = []

    def reach(memory: str, address: SSAValue | None, size: int) -> None:
        start = address and constant_of(address)
        end = capacities[memory] if start is None else min(start + size, capacities[memory])
        sizes[memory] = max(sizes.get(memory, 0), end)

    for op in (op for function in program.functions for op in pto_ops(function)):
        if op.mnemonic in (*_ALLOCATIONS, "tassign"):
            tile, count = allocated_type(op)
            if "addr" in op.roles:
                is_fixed = op.mnemonic != "tassign"
                reach(tile.loc, op.roles["addr"] if is_fixed else None, count * tile.layout.size)
            else:
                unplaced.append((op, tile.loc, count * tile.layout.size))
        elif op.family == "fifo":
            for memory in ("vec", "mat"):
                reach(memory, None, 0)
            if op.option("auto"):
                unplaced.append((op, op.option("location"), op.option("size")))
    for op, memory, size in unplaced:
        alignment = program.target.alignments[memory]
        program.private_addresses[op] = -(-sizes.get(memory, 0) // alignment) * alignment
        sizes[memory] = program.private_addresses[op] + size
