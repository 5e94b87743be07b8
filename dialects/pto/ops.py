"""A class for each op in the tables, and the interface that they share."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self, cast

from xdsl.dialects.builtin import UNKNOWN_LOC, DenseArrayBase, FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from ..verification import refuse
from .checks import Rule, Subject
from .constants import constant_of
from .core_rules import CORE_RULES
from .core_table import CORE_ROWS
from .options import Plain
from .scalar import SCALAR_ROWS, SCALAR_RULES
from .scanning import resume
from .spec import Row
from .spellings import OLDER_NAMES, STORED_ORDERS, modernized
from .syntax import Form, Reader, Writer
from .tile_rules import TILE_RULES, check_legal_elements
from .tile_table import TILE_ROWS
from .types import PartitionViewType, ViewFields, ViewType

ROWS = [*CORE_ROWS, *TILE_ROWS, *SCALAR_ROWS]

_MAX_ARRANGEMENTS = 1 << 12


class PTOOp(Operation):
    """Operands stand in written order, and the property `roles` names each. It is left out when
    the op has one form and just the operands that it requires. Options are among the attributes.

    No op declares its effects, so stock passes neither merge nor drop any.
    """

    traits = traits_def()

    mnemonic: ClassVar[str]
    family: ClassVar[str]
    row: ClassVar[Row]
    _rules: ClassVar[Mapping[str, Rule]] = {**CORE_RULES, **SCALAR_RULES}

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
        return cls(
            operands=[value for _, value in operands],
            result_types=results or _implied_results(cls, operands, attributes),
            properties=_roles_property(cls.row, tuple(role for role, _ in operands)),
            attributes=modernized(attributes),
            regions=regions,
            location=UNKNOWN_LOC,
        )

    @classmethod
    def create(cls, **parts: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Also takes ptoas's generic form, which has options as properties and counts operands."""
        op = super().create(**parts)
        given = {**op.attributes, **op.properties}
        op.set_properties({"roles": given.pop("roles")} if "roles" in op.properties else {})
        counts = given.pop("operandSegmentSizes", None)
        op.set_attributes(modernized(given))
        if isinstance(counts, DenseArrayBase):
            written = list(cls.row.forms[0].operands)
            stored = STORED_ORDERS.get(cls.mnemonic, written)
            sizes = cast(Any, counts).get_values()
            if len(sizes) != len(stored) or min(sizes) < 0 or sum(sizes) != len(op.operands):
                refuse(f"a count of the operands in each of {', '.join(stored)}", list(sizes))
            names = [role for role, size in zip(stored, sizes, strict=True) for _ in range(size)]
            pairs = sorted(
                zip(names, op.operands, strict=True), key=lambda pair: written.index(pair[0])
            )
            op.set_operands([value for _, value in pairs])
            op.set_properties(_roles_property(cls.row, tuple(role for role, _ in pairs)))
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
        self._verify_operands()
        self._verify_results()
        self._verify_options()
        subject = Subject(self, self.roles, self.option, self.group)
        check_legal_elements(subject)
        if rule := self._rules.get(self.mnemonic) or self._rules.get(self.family):
            rule(subject)

    def _verify_operands(self) -> None:
        names, form = self._arrangement
        if len(names) != len(self._operands):
            refuse(f"{len(names)} operands", len(self._operands))
        for role, value in zip(names, self._operands, strict=True):
            if not (kind := form.operands[role].kind).admits(value.type):
                refuse(f"{kind.description} as {role}", value.type)
        regions = int(self.family == "section")
        if len(self.regions) != regions or self._successors:
            refuse(
                f"{regions} regions and no successor",
                f"{len(self.regions)} and {len(self._successors)}",
            )

    def _verify_results(self) -> None:
        if len(self.results) != len(self.row.results):
            refuse(f"{len(self.row.results)} results", len(self.results))
        for kind, result in zip(self.row.results, self.results, strict=True):
            if not kind.admits(result.type):
                refuse(f"{kind.description} as the result", result.type)

    def _verify_options(self) -> None:
        for name, option in self.row.options.items():
            attribute = self.attributes.get(name)
            if option.required if attribute is None else option.plain(attribute) is None:
                refuse(f"{option.expected} as {name}", attribute or "none")


class TileOp(PTOOp):
    """Reads its `ins` and writes its `outs`."""

    _rules = TILE_RULES

    @property
    def outputs(self) -> tuple[str, ...]:
        """The roles of the `outs` that are present."""
        names, form = self._arrangement
        return tuple(role for role in form.outputs if role in names)


def _required(form: Form) -> list[str]:
    return [role for role, operand in form.operands.items() if not operand.is_optional]


@lru_cache(maxsize=_MAX_ARRANGEMENTS)
def _roles_property(row: Row, names: tuple[str, ...]) -> Mapping[str, Attribute]:
    is_usual = len(row.forms) == 1 and names == _arrange(row, None)[0]
    return {} if is_usual else {"roles": StringAttr(" ".join(names))}


def _forms_with(row: Row, roles: Collection[str]) -> list[Form]:
    return [form for form in row.forms if set(_required(form)) <= set(roles) <= set(form.operands)]


def _in_order(form: Form, names: Sequence[str]) -> bool:
    counts = {
        role: names.count(role) if operand.is_variadic else role in names
        for role, operand in form.operands.items()
    }
    return list(names) == [role for role, count in counts.items() for _ in range(count)]


@lru_cache(maxsize=_MAX_ARRANGEMENTS)
def _arrange(row: Row, written: str | None) -> tuple[tuple[str, ...], Form]:
    """The role of each operand, and the form that has those roles."""
    if written is None and len(row.forms) > 1:
        refuse("the property roles, since this op has several forms", "none")
    names = tuple(_required(row.forms[0]) if written is None else written.split())
    for form in _forms_with(row, names):
        if _in_order(form, names):
            return names, form
    refuse("the operands of one of the op's forms", f"'{written}'")


def _implied_results(
    op: type[PTOOp], operands: Sequence[tuple[str, SSAValue]], attributes: Mapping[str, Attribute]
) -> list[Attribute]:
    if op.mnemonic == "partition_view":
        sizes = tuple(constant_of(value) for role, value in operands if role == "sizes")
        shape = tuple(None if size is None or size < 0 else size for size in sizes)
        whole = cast(ViewType, operands[0][1].type)
        return [PartitionViewType(ViewFields(whole.element, shape, whole.layout))]
    if (
        isinstance(number := attributes.get("value"), IntegerAttr | FloatAttr)
        and op.mnemonic == "constant"
    ):
        return [cast(IntegerAttr, number).type]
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
    names = [role for role in groups if groups[role]]
    if not (forms := _forms_with(op.row, names)):
        raise ValueError(f"expected the roles of a form of {op.name}, found {', '.join(names)}")
    form = next((each for each in forms if _in_order(each, names)), forms[0])
    operands = [(role, value) for role in form.operands for value in groups.get(role, ())]
    attributes = {
        name: op.row.options[name].attribute(value)
        for name, value in options.items()
        if value is not None
    }
    regions = [Region(Block())] if op.family == "section" else []
    return op.assemble(operands, attributes, results, regions)
