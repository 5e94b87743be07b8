"""The shell scripts in embedding.md print what their comments show."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_pages import ROOT, blocks


@pytest.mark.parametrize(
    "script", blocks(ROOT / "docs/embedding.md", "sh"), ids=lambda text: text.split()[1]
)
def test_a_script_prints_what_is_shown(script, tmp_path):
    for program in re.findall(r"^ *(cc|mlir-\w+)\b", script, re.MULTILINE):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        text=True,
    )
    assert printed.splitlines() == re.findall(r"^# (.*)", script, re.MULTILINE)
