"""Writes docs/reference/ from the docstrings of every dialect and pass in the universe."""

import ast
import dataclasses
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from xdsl.ir import Dialect, TypeAttribute

from t81.dialects import pto
from t81.dialects.pto import legal_elements, options
from t81.dialects.pto.spec import Row
from t81.dialects.pto.syntax import Form
from t81.passes.machine import Machine
from t81.passes.machine_pass import MachinePass
from t81.passes.universe import UNIVERSE

REFERENCE = Path(__file__).with_name("reference")
NOTICE = "<!-- Generated from docstrings by `make docs`. Edit those, not this page. -->"

_TILE_NOTATION = """\
These are written `pto.tadd ins(%a, %b : T, T) outs(%d : T) {options}`. An operand is a tile in vec
unless another memory or kind follows its name, and one in brackets may be left out. `tmp` is
scratch. Options are shown with their defaults."""
_TEMPLATE_NOTATION = """\
`%a` is an operand, `%a*` any number of them, and `$a` an option. `!` stands for the types of the
operands so far, `!a` for that of `a`, and `^` for the result's. A part in `⟨…⟩` may be left out.
Options that run together in braces, and such operands in parentheses, are written `name = value`,
with commas."""


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    sections = {
        name: _pto_page() if name == "pto" else _dialect_page(load())
        for name, load in UNIVERSE.all_dialects.items()
    }
    sections["passes"] = _passes_page([load() for load in UNIVERSE.all_passes.values()])
    return {f"{name}.md": "\n\n".join([NOTICE, *each]) + "\n" for name, each in sections.items()}


def _dialect_page(dialect: Dialect) -> Iterator[str]:
    yield f"# The `{dialect.name}` dialect"
    yield _doc(import_module(f"t81.dialects.{dialect.name}"))
    for attribute in dialect.attributes:
        sigil = "!" if issubclass(attribute, TypeAttribute) else "#"
        yield from (f"## `{sigil}{attribute.name}`", _doc(attribute))

    # Ops that are made from the rows of a table have no class statement, and stay a table here.
    families: defaultdict[type, list[type]] = defaultdict(list)
    for op in dialect.operations:
        if op.__name__ not in _class_statements(op) and "\n" not in _doc(op):
            families[op.__bases__[0]].append(op)
        else:
            yield from (f"## `{op.name}`", _doc(op))
            yield from (f"`{name}`: {doc}" for name, doc in _field_docs(op).items())
    for base, ops in families.items():
        yield from (f"## `{ops[0].name}` to `{ops[-1].name}`", _doc(base))
        yield _table(["Op", "Meaning"], [(f"`{op.name}`", _doc(op)) for op in ops])


def _pto_page() -> Iterator[str]:
    yield from ("# The `pto` dialect", _doc(pto).partition("\n\n")[0], "## Types")
    for each in pto.PTO.attributes:
        if issubclass(each, TypeAttribute) and each.__doc__:
            yield from (f"### `!{each.name}`", _doc(each))
    tables = (
        ("Tile ops", pto.TileOp, _TILE_NOTATION, "Operands"),
        ("Other ops", pto.PTOOp, _TEMPLATE_NOTATION, "Syntax"),
    )
    for title, base, notation, column in tables:
        rows = dict.fromkeys(op.row for op in pto.OPS.values() if op.__base__ is base)
        yield from (f"## {title}", notation)
        yield _table(["Ops", column, "Meaning", "Options"], [_pto_row(row, base) for row in rows])

    by_elements = defaultdict(list)
    for mnemonic, legal in legal_elements.LEGAL_ELEMENTS.items():
        by_elements[tuple(" ".join(sorted(each)) or "none" for each in legal.values())].append(
            mnemonic
        )
    yield "## Element types"
    yield _table(
        ["Ops", "a2a3", "a5"], [(_code(ops), *legal) for legal, ops in by_elements.items()]
    )
    routes = [
        (f"`{mnemonic}`", *(", ".join(each) for each in legal.values()))
        for mnemonic, legal in legal_elements.ROUTES.items()
    ]
    yield from ("## Routes between memories", _table(["Op", "a2a3", "a5"], routes))
    values = [(f"`{each.name}`", " ".join(each.values)) for each in pto.ENUMS.values()]
    yield from ("## Enumerations", _table(["Attribute", "Values"], values))


def _pto_row(row: Row, base: type) -> Sequence[str]:
    forms = [_roles(form) for form in row.forms] if base is pto.TileOp else _templates(row)
    syntax = "<br>".join(f"`{form}`" for form in dict.fromkeys(forms) if form)
    meaning = row.meaning + ("" if row.in_place else " Not in place.")
    shown = [_option(name, option) for name, option in row.options.items()]
    cells = _code(row.mnemonics), syntax, meaning, ", ".join(shown)
    return [cell.replace("|", "\\|") for cell in cells]


def _roles(form: Form) -> str:
    sides: tuple[list[str], list[str]] = [], []
    for role, operand in form.operands.items():
        shown = role if operand.kind.name == "vec" else f"{role}: {operand.kind.name}"
        shown = (
            f"{shown}…" if operand.is_variadic else f"[{shown}]" if operand.is_optional else shown
        )
        sides[role in form.outputs].append(shown)
    return " → ".join(", ".join(side) for side in sides if side)


def _templates(row: Row) -> list[str]:
    plain = {r"\{\.\.\}|~|(?<=\w):[\w|]+": "", r"fields\((.*?)\)": r"\1", "<": "⟨", "(?<!-)>": "⟩"}
    templates = [template for _, template in row.syntax]
    for pattern, replacement in plain.items():
        templates = [re.sub(pattern, replacement, template).strip() for template in templates]
    return templates


def _option(name: str, option: options.Option) -> str:
    default = "" if option.default is None else f" = {option.default}"
    if isinstance(option, options.Choice):
        return f"`{name}: {option.enums[0].__name__}{default}`"
    return f"`{name}{default.lower()}`"


def _code(names: Sequence[str]) -> str:
    return " ".join(f"`{name}`" for name in names)


def _passes_page(passes: Sequence[type]) -> Iterator[str]:
    yield "# Passes"
    yield "Run them with `t81-opt FILE -p 'first,second{option=value other=value}'`."
    machine_options = {field.name for field in dataclasses.fields(MachinePass)}
    for each in passes:
        yield from (f"## `{each.name}`", _doc(each))
        for option in dataclasses.fields(each):
            if option.name not in machine_options:
                doc = _field_docs(each).get(option.name, "")
                yield f"Option `{option.name}`, {_default(option)}. {doc}".rstrip()
        if issubclass(each, MachinePass):
            yield "It takes the [machine options](#machine-options)."
    yield from ("## Machine options", "Each one that is left out describes the host's processor.")
    rows = [(f"`{name}`", doc) for name, doc in _field_docs(Machine).items()]
    yield _table(["Option", "Meaning"], rows)


def _doc(documented: object) -> str:
    if not documented.__doc__:
        raise ValueError(f"expected a docstring on {documented}, found none")
    return inspect.cleandoc(documented.__doc__)


def _default(option: dataclasses.Field) -> str:
    if option.default is dataclasses.MISSING:
        return "required"
    shown = str(option.default).lower() if isinstance(option.default, bool) else option.default
    return "unset by default" if shown is None else f"`{shown}` by default"


def _class_statements(cls: type) -> dict[str, ast.ClassDef]:
    """Those in the module of this class."""
    module = ast.parse(inspect.getsource(import_module(cls.__module__)))
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}


def _field_docs(cls: type) -> dict[str, str]:
    """The string that follows each field. Python drops these, so they come from the source."""
    statement, docs = _class_statements(cls).get(cls.__name__), {}
    for pair in pairwise(statement.body if statement else ()):
        match pair:
            case (
                ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                ast.Expr(ast.Constant(str(doc))),
            ) if name.islower():
                docs[name] = " ".join(doc.split())
    return docs


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    fresh = pages()
    REFERENCE.mkdir(exist_ok=True)
    for page in REFERENCE.glob("*.md"):
        page.unlink()
    for file_name, text in fresh.items():
        (REFERENCE / file_name).write_text(text, encoding="utf-8")
