"""A tile op as the call of a function, with overlapping sources copied away first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...dialects.pto import PTOOp, TileOp, TileType
from ...dialects.pto.descriptors import Tile
from ...dialects.pto.program import Program
from ...dialects.pto_machine.actions import Access
from ..builder import Builder
from ..machine import Machine
from ..value import Value
from .environment import scalar_type
from .operands import GlobalMatrix, Operands, TileBuffer, stored_layout
from .outlining import Outliner, Passed
from .rules import RULES
from .storage import ChipMap

_COPY_BYTES = 32


@dataclass
class TileCalls:
    """Those of one core."""

    program: Program
    machine: Machine
    outliner: Outliner
    chip_map: ChipMap
    chip: Value
    sub_block: Value
    with_data: Value

    def call(
        self,
        op: PTOOp,
        name: str,
        operands: Mapping[str, Any],
        outputs: Sequence[str],
        region: tuple[Value, Value],
        record: tuple[Callable[..., None], tuple[Value, ...]] | None = None,
    ) -> list[Value]:
        """`operands` are tiles, matrices and scalars. `record` is a function and what it needs."""
        rule = RULES[name]
        tiles = {role: each for role, each in operands.items() if isinstance(each, Tile)}
        addresses = self._addresses(tiles, outputs, rule.in_place)
        roles = tuple(
            (role, self._argument(each, addresses.get(role))) for role, each in operands.items()
        )
        report, reporter_needs = record or (None, ())
        result_types = [scalar_type(each) for each in op.result_types if isinstance(op, TileOp)]

        def build(
            b: Builder,
            chip: Value,
            with_data: Value,
            roles: Sequence[tuple[str, Any]],
            region: tuple[Value, Value],
            reporter_needs: Sequence[Value],
        ) -> Sequence[Value] | None:
            def record(access: Access) -> None:
                if report:
                    report(*reporter_needs, access)

            held = {
                role: TileBuffer(chip, each) if isinstance(each, Tile) else each
                for role, each in roles
            }
            spacing = self.chip_map.vector_core_bytes
            given = Operands(b, op, self.program, self.machine, held, region, spacing, record)
            if self.with_data.known:
                return rule.build(given)
            zeros = [b.constant(0, each) for each in result_types]
            return b.branch(with_data, partial(rule.build, given), lambda: zeros)

        options = tuple(map(op.option, op.row.options))
        # A scalar's sign, and whether a valid shape is static, show only in the types.
        written = (each.valid if isinstance(each, TileType) else each for each in op.operand_types)
        key = op.mnemonic, op.form, options, *written, *result_types, report and op
        arguments = self.chip, self.with_data, roles, region, reporter_needs
        return self.outliner.call(self.chip.builder, name, key, arguments, build)

    def _argument(self, operand: Any, address: Value | None) -> Any:
        if address is not None:
            layout = stored_layout(self.program, operand)
            return operand._replace(layout=layout, address=Passed(address))
        if isinstance(operand, GlobalMatrix):
            argument, offset = map(Passed, operand.part[:2])
            return operand._replace(part=operand.part._replace(argument=argument, offset=offset))
        return Passed(operand) if isinstance(operand, Value) else operand

    def _addresses(
        self, tiles: Mapping[str, Tile], outputs: Sequence[str], in_place: Sequence[str]
    ) -> dict[str, Value]:
        """Among the block's bytes. Ops read all their sources before they write."""
        b = self.chip.builder
        addresses = {
            role: self.chip_map.locate(each, self.sub_block) for role, each in tiles.items()
        }
        written = [tiles[role] for role in outputs if role in tiles and role != "tmp"]
        clashes = {
            role: clash
            for role, source in tiles.items()
            if role not in (*outputs, "tmp")
            and (clash := _clash(b, source, written, role in in_place)).known != 0
        }
        starts = self.chip_map.scratch([tiles[role].span for role in clashes])
        for (role, clash), start in zip(clashes.items(), starts, strict=True):
            source, scratch = addresses[role], b.index(start)
            ends = tuple(map(Passed, (source, scratch, b.index(tiles[role].span))))
            copy = partial(self.outliner.call, b, "set_aside", None, (self.chip, *ends), _copy)
            b.branch(_both(clash, self.with_data), copy)
            addresses[role] = scratch if clash.known else clash.select(scratch, source)
        return addresses


def _both(first: Value, second: Value) -> Value:
    if first.known is None and second.known is None:
        return first & second
    return first if first.known == 0 or second.known else second


def _clash(b: Builder, source: Tile, written: Sequence[Tile], may_coincide: bool) -> Value:
    """Whether a write could change an element of the source before it is read."""
    clash = b.index(0) > 0
    for target in (each for each in written if each.memory == source.memory):
        gap: Value = target.address - source.address
        overlaps = _both(gap > -target.span, b.index(source.span) > gap)
        if may_coincide and source.layout == target.layout:
            overlaps = _both(overlaps, gap * gap > 0)
        if overlaps.known != 0:
            clash = overlaps if clash.known == 0 else clash | overlaps
    return clash


def _copy(b: Builder, chip: Value, source: Value, target: Value, size: Value) -> None:
    with b.loop(size.ceil_div(_COPY_BYTES)) as step:
        start = step * _COPY_BYTES
        b.store(b.load(chip, source + start, lanes=_COPY_BYTES), chip, target + start)
