"""Writes docs/reference/ from the docstrings of every dialect and pass in the universe."""

import ast
import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from xdsl.ir import Dialect, TypeAttribute

from t81.passes.machine import Machine
from t81.passes.machine_pass import MachinePass
from t81.passes.universe import UNIVERSE

REFERENCE = Path(__file__).with_name("reference")
NOTICE = "<!-- Generated from docstrings by `make docs`. Edit those, not this page. -->"


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    sections = {name: _dialect_page(load()) for name, load in UNIVERSE.all_dialects.items()}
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
