"""Each folder imports only from those before it, and a dialect loads nothing heavy."""

import ast
import re
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support import run_python

from t81.dialects.registry import DIALECTS

ROOT = Path(__file__).parents[2]
LAYERS = [
    "dialects",
    "interpreter",
    "passes",
    "backends",
    "runtime",
    "arrays",
    "checkpoints",
    "tools",
]
# As `import_module` and the registries name a module, perhaps with a member.
ON_DEMAND = re.compile(rf"((?:\.+|t81\.)(?:{'|'.join(LAYERS)})(?:\.\w+)*)(?::\w+)?")


def layers_imported_by(path):
    package = ".".join(["t81", *path.relative_to(ROOT).parent.parts])
    modules = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            modules += [f"{parent}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and (named := ON_DEMAND.fullmatch(str(node.value))):
            modules.append(resolve_name(named[1], package))
    return {module.split(".")[1] for module in modules if module.startswith("t81.")}


def test_every_package_is_a_layer_and_the_manual_has_their_order():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    assert set(folders["package-dir"].values()) == {*LAYERS, "docs"}
    manual = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `(\w+)/` \|", manual, re.MULTILINE) == LAYERS


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_follow_the_layers(layer):
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    if layer in ("passes", "backends", "arrays", "checkpoints"):
        # The oracle is a check on these only while they share no code with it.
        allowed.remove("interpreter")
    imported = {path: layers_imported_by(path) for path in (ROOT / layer).rglob("*.py")}
    assert any(imported.values())
    assert {path: found - allowed for path, found in imported.items() if found - allowed} == {}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_loads_neither_llvm_nor_another_dialect(dialect):
    others = (f"t81.dialects.{other}" for other in DIALECTS if other != dialect)
    unwanted = {"llvmlite", "ml_dtypes", *others}
    script = f"import sys, t81.dialects.{dialect}; print({unwanted} & set(sys.modules))"
    assert run_python(script) == "set()"


def test_a_det_program_compiles_without_the_other_dialects():
    unwanted = {"t81.dialects.ace", "t81.dialects.mx", "t81.passes.contraction", "t81.arrays"}
    unwanted |= {"t81.dialects.pto", "t81.dialects.trit", "t81.interpreter.oracle"}
    script = f"""
import sys, t81.tools.run_driver, t81.runtime.frontend
from t81.backends.cpu import emit_llvm
from t81.backends.host import portable_target
from t81.dialects.source.parser import parse_module
emit_llvm(parse_module("func.func @main() {{ return }}", "empty.mlir"), portable_target())
print({unwanted} & set(sys.modules))"""
    assert run_python(script) == "set()"
