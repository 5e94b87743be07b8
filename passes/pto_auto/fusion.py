"""`pto-fuse-ops`: one vector op in place of two, where the bits stay the same."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException

from ...dialects.pto import PTOOp, TileOp, TileType
from ...dialects.pto.descriptors import Tile
from ...dialects.walks import ops_in
from ..pto_sync import Statement, Step, span_of, walk
from .addresses import drop_unused
from .buffers import in_place_roles
from .compounds import Candidate, candidates, may_have_candidates
from .kernels import AutoCore, auto_cores, traced_again
from .liveness import overlap, pending_reads
from .scratch import LIBRARY_SCRATCH, optional_scratch
from .tile_uses import TileUses, Use, family_of, is_reshaped, storage

_REACH = 64
"""How many statements may lie between two ops."""


class PtoFuseOps(ModulePass):
    """Replaces two vector ops by one, where only the second reads what the first writes.

    The results are `taddc`, `tsubc`, `taddsc`, `tsubsc`, `taxpy`, and the row and column
    broadcasts with an operator, `expdif` included. A `tmov` goes if its reader can take the source,
    or if the source's writer can write the destination. Each gives the bits of the two ops for
    every input. A kernel that has flags is left alone.
    """

    name = "pto-fuse-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        def is_promising() -> bool:
            return may_have_candidates(ops_in(op, PTOOp))

        for core in auto_cores(op) if is_promising() else ():
            while core.trace.kind == "vector" and "vec" not in core.shared and _Round(core).run():
                if not is_promising():
                    return
                core = core._replace(trace=traced_again(core.trace))


def _bytes(use: Use) -> range:
    start, stop = span_of(use.part)
    return range(max(start, use.home.start), min(stop, use.home.stop))


class _Round:
    """Fuses pairs that share no op. No such fusion changes what another relies on."""

    def __init__(self, core: AutoCore) -> None:
        self._trace, self._uses = core.trace, TileUses(core.trace, core.functions)
        self._spans = {use: _bytes(use) for each in self._uses.of.values() for use in each}
        self._reserved = [taken for memory, taken in self._uses.reserved if memory == "vec"]
        self._pending: dict[Step, set[Use]] = {}
        self._fused: set[Step] = set()

    def run(self) -> bool:
        """Whether anything changed."""
        body = self._trace.body
        inner = (
            block for each in walk(body) if not isinstance(each, Step) for block in each.blocks
        )
        for block in (body, *inner):
            for at, first in enumerate(block):
                if isinstance(first, Step) and self._is_free(first):
                    self._fuse_with_reader(first, block[at + 1 : at + 1 + _REACH])
        allocations = (use.allocation for step in self._fused for use in self._uses.of[step])
        for allocation in set(filter(None, allocations)):
            drop_unused(family_of(allocation))
        return bool(self._fused)

    def _is_free(self, step: Step) -> bool:
        """Whether it is a vector op with one result, all of whose tiles can be followed."""
        op, uses = step.op, self._uses.of[step]
        if step in self._fused or not isinstance(op, TileOp) or op.outputs != ("d",):
            return False
        are_tiles = isinstance(op.roles["d"].type, TileType) and not op.group("lists")
        are_followed = all(use.allocation and use.pipe == "V" for use in uses)
        return are_tiles and are_followed and not any(map(is_reshaped, op.operands))

    def _fuse_with_reader(self, first: Step, following: Sequence[Statement]) -> None:
        *sources, written = self._uses.of[first]
        if written.effect != "fill":
            return
        for statement in following:
            uses = [
                use
                for each in walk([statement])
                if isinstance(each, Step)
                for use in self._uses.of[each]
            ]
            if any(self._meet(use, written) for use in uses):
                if isinstance(statement, Step) and self._is_free(statement):
                    self._fuse(written, statement)
                return
            if any(
                self._meet(use, source)
                for use in uses
                if use.effect != "read"
                for source in sources
            ):
                return

    def _meet(self, one: Use, other: Use) -> bool:
        return one.part.memory == other.part.memory and overlap(
            self._spans[one], self._spans[other]
        )

    def _fuse(self, written: Use, second: Step) -> None:
        first = written.step
        assert isinstance(first.op, PTOOp) and isinstance(second.op, PTOOp)
        reads = [
            use
            for use in self._uses.of[second]
            if use.effect == "read" and self._meet(use, written)
        ]
        if len(reads) != 1 or (read := reads[0]).part != written.part or read.operand is None:
            return
        if (role := second.op.role_names[read.operand]) == "d":
            return
        for candidate in candidates(first.op, second.op, role):
            if self._keeps_regions(candidate, written, read) and self._is_dead(written, second):
                fused = candidate.build()
                Rewriter.insert_op(fused, InsertPoint.before(second.op))
                if _verifies(fused) and self._has_room(fused):
                    fused.location = second.op.location
                    Rewriter.erase_op(first.op)
                    Rewriter.erase_op(second.op)
                    self._fused |= {first, second}
                    return
                Rewriter.erase_op(fused)

    def _keeps_regions(self, candidate: Candidate, written: Use, read: Use) -> bool:
        """Whether the fused op covers the elements that the second did, and no others."""
        first, second = written.step.op, read.step.op
        assert isinstance(first, PTOOp) and isinstance(second, PTOOp) and read.operand is not None
        between = first.roles["d"], second.operands[read.operand]
        if candidate.like is first:
            return self._are_alike(*between, second.roles["d"])
        if first.mnemonic == "tmov":
            return self._are_alike(*between, first.roles["a"])
        d, result = (self._tile(each.roles["d"]) for each in (first, second))
        keeps_result = self._tile(candidate.roles["d"]) == result
        return keeps_result and (d.element, d.shape) == (result.element, result.shape)

    def _tile(self, value: SSAValue) -> Tile:
        return self._trace.values[value]

    def _are_alike(self, *tiles: SSAValue) -> bool:
        """Whether they differ only in address."""
        return len({(each.type, self._tile(each)._replace(address=0)) for each in tiles}) == 1

    def _is_dead(self, written: Use, second: Step) -> bool:
        """Whether no later op reads what the first wrote."""
        result = self._uses.of[second][-1]
        if self._meet(result, written):
            return result.part == written.part and result.effect == "fill"
        if any(overlap(self._spans[written], each) for each in self._reserved):
            return False
        self._pending = self._pending or pending_reads(self._trace, self._uses.of)
        return not any(self._meet(use, written) for use in self._pending[second])

    def _has_room(self, op: PTOOp) -> bool:
        """Whether its operands lie as it needs them to."""
        if optional_scratch(op) and any(
            overlap(each, LIBRARY_SCRATCH) for each in self._spans.values()
        ):
            return False
        for (one, tile), (role, other) in combinations(self._tiles(op), 2):
            is_in_place = role == "d" and one in in_place_roles(op, self._trace.target)
            may_share = {one, role}.isdisjoint(("d", "tmp")) or (is_in_place and tile == other)
            if not may_share and overlap(_extent(tile), _extent(other)):
                return False
        return True

    def _tiles(self, op: PTOOp) -> Iterator[tuple[str, Tile]]:
        for role, value in op.roles.items():
            if isinstance(value.type, TileType):
                yield role, self._tile(value)


def _extent(tile: Tile) -> range:
    return range(*span_of(storage(tile, tile.span)))


def _verifies(op: Operation) -> bool:
    try:
        op.verify_()
    except VerifyException:
        return False
    return True
