import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_reference_is_current():
    fresh = runpy.run_path(str(DOCS / "generate_reference.py"))["pages"]()
    stored = {page.name: page.read_text(encoding="utf-8") for page in DOCS.glob("reference/*.md")}
    stale = sorted(name for name in fresh | stored if fresh.get(name) != stored.get(name))
    assert not stale, "run `make docs`"
