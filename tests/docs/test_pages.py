"""The code on the hand-written pages runs as shown, and their links lead somewhere."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from t81.tools.run import main as run_command

ROOT = Path(__file__).parents[2]
CONTRIBUTING = ROOT / "CONTRIBUTING.md"
PAGES = [ROOT / "README.md", CONTRIBUTING, *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.mlir"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_tool(command):
    tool, *arguments = shlex.split(command)
    path = Path(sys.executable).with_name(tool)
    return subprocess.run([path, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)


@pages_with("python")
def test_python_runs(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    if "import torch\n" in (code := "".join(blocks(page, "python"))):
        pytest.importorskip("torch")
    exec(compile(code, f"code in {page.name}", "exec"), {})


@pages_with("console")
def test_commands_print_what_is_shown(page):
    for block in blocks(page, "console"):
        command, shown = block.removeprefix("$ ").split("\n", 1)
        done = run_tool(command)
        printed = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        assert done.returncode == ("error:" in shown), printed


def test_the_tutorial_quotes_the_examples():
    programs = blocks(ROOT / "docs/tutorial.md", "mlir")
    assert programs
    for program in programs:
        assert any(program in example.read_text() for example in EXAMPLES), program


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs_as_its_header_says(example, monkeypatch, capsys):
    (command,) = re.findall(r"^// +(t81-run .*)", example.read_text().replace("\\\n//", ""), re.M)
    monkeypatch.chdir(ROOT)
    status, printed = run_command(shlex.split(command)[1:]), capsys.readouterr()
    assert status == 0 and "agree on every bit" in printed.out, printed.err


def test_the_contributors_walks_fit_the_source():
    diffs = blocks(CONTRIBUTING, "diff")
    assert diffs
    for diff in diffs:
        path, *lines = diff.removeprefix("--- ").splitlines()
        source = (ROOT / path).read_text().splitlines()
        assert [line for line in lines if line[0] in " -" and line[1:] not in source] == []
    for path in re.findall(r"`(\w+/[\w/.]*)`", CONTRIBUTING.read_text()):
        assert (ROOT / path).exists(), path


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
