"""What a wheel holds, and that a package of someone else's installs and runs on top of it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[2]
PACKAGES = [path.parent.name for path in ROOT.glob("*/__init__.py")]
LEFTOVERS = shutil.ignore_patterns("__pycache__", "*.egg-info", "build", ".*")


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    for folder in (*PACKAGES, "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=LEFTOVERS)
    files = {f"t81/{path.relative_to(tmp_path)}" for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    python("-c", "from setuptools.build_meta import *; build_wheel('dist')", cwd=tmp_path)
    with ZipFile(*tmp_path.glob("dist/*.whl")) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == files
    assert shipped >= {"t81/docs/governance.md", *(f"t81/{each}/py.typed" for each in PACKAGES)}


def test_the_toy_compiler_installs_and_passes_its_tests(tmp_path):
    project = shutil.copytree(ROOT / "examples/toy_compiler", tmp_path / "toy", ignore=LEFTOVERS)
    offline = "--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check"
    python("-m", "pip", "install", *offline, "--target", tmp_path / "site", project)
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    python("-m", "pytest", "--quiet", cwd=project, env=os.environ | {"PYTHONPATH": path})
