"""A class for each op in the tables, and the interface that they share."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from ..verification import expect
from .constants import constant_of
from .core_table import CORE_ROWS, OLDER_NAMES
from .options import Plain
from .scalar import SCALAR_ROWS
from .scanning import resume
from .spec import Row
from .syntax import Form, Reader, Writer
from .tile_table import TILE_ROWS
from .types import PartitionViewType, ViewFields, ViewType

ROWS = [*CORE_ROWS, *TILE_ROWS, *SCALAR_ROWS]


class PTOOp(Operation):
    """Operands stand in written order, and the property `roles` names each. It is left out when
    they are just those that the op's first form requires. Options are among the attributes.

    No op declares its effects, so stock passes neither merge nor drop any.
    """

    traits = traits_def()

    mnemonic: ClassVar[str]
    family: ClassVar[str]
    row: ClassVar[Row]

    @property
    def role_names(self) -> tuple[str, ...]:
        """The role of each operand."""
        return self._arrangement[0]

    @property
    def roles(self) -> dict[str, SSAValue]:
        """The single operands that are present."""
        names, form = self._arrangement
        pairs = zip(names, self._operands, strict=True)
        return {role: value for role, value in pairs if not form.operands[role].is_variadic}

    def group(self, role: str) -> Sequence[SSAValue]:
        pairs = zip(self.role_names, self._operands, strict=True)
        return [value for name, value in pairs if name == role]

    def option(self, name: str) -> Any:
        """A plain value, or the default. None for an option that this op does not have."""
        if (option := self.row.options.get(name)) is None:
            return None
        attribute = self.attributes.get(name)
        return option.default if attribute is None else option.plain(attribute)

    @property
    def form(self) -> str:
        return self._arrangement[1].name

    @property
    def _arrangement(self) -> tuple[tuple[str, ...], Form]:
        written = self.properties.get("roles")
        return _arrange(self.row, written.data if isinstance(written, StringAttr) else None)

    @classmethod
    def assemble(
        cls,
        operands: Sequence[tuple[str, SSAValue]],
        attributes: Mapping[str, Attribute],
        results: Sequence[Attribute],
        regions: Sequence[Region],
    ) -> Self:
        names = tuple(role for role, _ in operands)
        is_usual = names == _arrange(cls.row, None)[0]
        return cls(
            operands=[value for _, value in operands],
            result_types=results or _implied_results(cls, operands),
            properties={} if is_usual else {"roles": StringAttr(" ".join(names))},
            attributes={_SYNONYMS.get(key, key): value for key, value in attributes.items()},
            regions=regions,
        )

    @classmethod
    def create(cls, *, properties: Mapping[str, Attribute] = {}, **parts: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """In ptoas's generic form, options are properties."""
        op = super().create(**parts)
        for key, value in properties.items():
            if key == "roles":
                op.properties[key] = value
            elif key != "operandSegmentSizes":
                op.attributes[_SYNONYMS.get(key, key)] = value
        op.attributes.pop("operandSegmentSizes", None)
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        reader = Reader(parser)
        if not any(reader.attempt(form.steps) for form in cls.row.forms):
            message, position = reader.failure()
            parser.raise_error(f"{cls.name}: {message}", position)
        resume(parser, reader.position)
        return cls.assemble(
            reader.operands, dict(reader.attributes), reader.results, reader.regions
        )

    def print(self, printer: Printer) -> None:
        names, form = self._arrangement
        operands = {role: self.group(role) for role in names}
        loose = {
            key: value for key, value in self.attributes.items() if key not in form.inline_options
        }
        writer = Writer(printer, operands, self.attributes, loose, self.result_types, self.regions)
        for step in form.steps:
            step.write(writer)

    def verify_(self) -> None:
        names, form = self._arrangement
        expect(len(names) == len(self._operands), f"{len(names)} operands", len(self._operands))
        for role, value in zip(names, self._operands, strict=True):
            if not (kind := form.operands[role].kind).admits(value.type):
                expect(False, f"{kind.description} as {role}", value.type)


class TileOp(PTOOp):
    """Reads its `ins` and writes its `outs`."""

    @property
    def outputs(self) -> tuple[str, ...]:
        """The roles of the `outs` that are present."""
        names, form = self._arrangement
        return tuple(role for role in form.outputs if role in names)


_SYNONYMS = {"sat_mode": "satmode"}


def _required(form: Form) -> list[str]:
    return [role for role, operand in form.operands.items() if not operand.is_optional]


def _fits(form: Form, roles: Sequence[str]) -> bool:
    return set(_required(form)) <= set(roles) <= set(form.operands)


@lru_cache(maxsize=1 << 12)
def _arrange(row: Row, written: str | None) -> tuple[tuple[str, ...], Form]:
    """The role of each operand, and the form that has those roles."""
    names = tuple(_required(row.forms[0]) if written is None else written.split())
    forms = [form for form in row.forms if _fits(form, names)]
    expect(bool(forms), "the operands of one of the op's forms", f"'{' '.join(names)}'")
    order = [role for role, _ in groupby(names)]
    in_order = (
        form for form in forms if [each for each in form.operands if each in names] == order
    )
    form = next(in_order, forms[0])
    for role in order:
        count = names.count(role)
        expect(count == 1 or form.operands[role].is_variadic, f"one operand as {role}", count)
    return names, form


def _implied_results(op: type[PTOOp], operands: Sequence[tuple[str, SSAValue]]) -> list[Attribute]:
    if op.mnemonic == "partition_view":
        sizes = tuple(constant_of(value) for role, value in operands if role == "sizes")
        return [PartitionViewType(ViewFields(cast(ViewType, operands[0][1].type).element, sizes))]
    return [kind.only for kind in op.row.results if kind.only]


def _define(mnemonic: str, row: Row, base: type[PTOOp]) -> type[PTOOp]:
    members = {"name": f"pto.{mnemonic}", "mnemonic": mnemonic, "family": row.family, "row": row}
    traits = {"traits": traits_def(NoTerminator())} if row.family == "section" else {}
    return type(mnemonic, (base,), {**members, **traits, "__doc__": row.meaning})


OPS = {
    mnemonic: _define(mnemonic, row, base)
    for base, rows in ((PTOOp, CORE_ROWS), (TileOp, TILE_ROWS), (PTOOp, SCALAR_ROWS))
    for row in rows
    for mnemonic in row.mnemonics
}

OLDER_OPS: list[type[Operation]] = [
    type(
        old, (OPS[new],), {"name": f"pto.{old}", "parse": OPS[new].parse, "create": OPS[new].create}
    )
    for old, new in OLDER_NAMES.items()
]


def create(
    mnemonic: str,
    roles: Mapping[str, SSAValue | Sequence[SSAValue]],
    options: Mapping[str, Plain] = {},
    results: Sequence[Attribute] = (),
) -> PTOOp:
    """Builds an op. The order of `roles` matters only to `tdivs`. A section starts out empty."""
    op = OPS[mnemonic]
    groups = {
        role: [given] if isinstance(given, SSAValue) else given for role, given in roles.items()
    }
    form = _arrange(op.row, " ".join(role for role in groups if groups[role]))[1]
    operands = [(role, value) for role in form.operands for value in groups.get(role, ())]
    attributes = {
        name: op.row.options[name].attribute(value)
        for name, value in options.items()
        if value is not None
    }
    regions = [Region(Block())] if op.family == "section" else []
    return op.assemble(operands, attributes, results, regions)
