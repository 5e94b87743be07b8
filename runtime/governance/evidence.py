"""Records of conformance runs, and the status that they earn a back end."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..cache import key_for
from .documents import plain, read_json, to_json
from .registry import FAMILIES, Backend, Platform, Status

_FORMAT, _VERSION = "t81-evidence", 1
_ROOT = Path(__file__).parents[2]

SHIPPED_RECORDS = Path(__file__).with_name("records")
GATES = ("equivalence", "memory", "scheduling", "platforms", "boundary")


class Tally(NamedTuple):
    cases: int = 0
    divergences: int = 0


class Findings(NamedTuple):
    """Of one family. The gate `platforms` has no tally, since it is judged across records."""

    equivalence: Tally
    """Values, faults and trace hashes, against the oracle's."""
    memory: Tally
    """Memory that was filled with garbage changes nothing, and inputs are left as they were."""
    scheduling: Tally
    """The thread count changes nothing."""
    boundary: Tally
    """As `check_boundary` gives it."""
    outputs: str
    """A digest of the trace hashes of the cases under `equivalence`."""


@dataclass(frozen=True)
class Record:
    """One back end's run of the corpus on one platform."""

    backend: str
    backend_version: str
    release: str
    """This package's commit or version, for people to read."""
    platform: Platform
    is_emulated: bool
    compiler: str
    """`compiler_digest()`."""
    corpus: str
    """`corpus_digest()`."""
    seed: int
    is_complete: bool
    """Whether each family that it lists ran in full. A subset can only count against a back end."""
    families: dict[str, Findings]

    def to_json(self) -> str:
        return to_json(_FORMAT, _VERSION, plain(self))

    @property
    def file_name(self) -> str:
        """Records that say different things never replace each other."""
        label = f"{self.backend}-{self.platform.architecture}-{self.platform.device}"
        digest = hashlib.sha256(self.to_json().encode()).hexdigest()
        return "".join(each if each.isalnum() else "-" for each in label) + f"-{digest[:8]}.json"


def user_records() -> Path:
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(os.environ.get("T81_EVIDENCE_DIR") or Path(home, "t81", "evidence"))


def read_record(path: str | os.PathLike[str]) -> Record:
    return read_json(path, _FORMAT, _VERSION, Record)[0]


def read_records() -> list[Record]:
    """One that is damaged is an error, since it may have told of a divergence."""
    folders = SHIPPED_RECORDS, user_records()
    return [read_record(path) for folder in folders for path in sorted(folder.glob("*.json"))]


def _folder_digest(folder: Path, *suffixes: str) -> str:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in suffixes)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def compiler_digest() -> str:
    """Of the compiler's source, the oracle's, and LLVM's version."""
    return key_for(_folder_digest(_ROOT / "interpreter", ".py"))


@cache
def corpus_digest() -> str:
    return _folder_digest(_ROOT / "runtime" / "conformance", ".py", ".mlir", ".pto")


def check_boundary(backend: Backend, family: str) -> Tally:
    """One case if a line of its document names both the back end and the family in backticks."""
    path = backend.boundary
    lines = path.read_text("utf-8").splitlines() if path and path.is_file() else ()
    rows = (line.partition(f"`{backend.name}`") for line in lines)
    return Tally(int(any(f"`{family}`" in after for _, _, after in rows)))


class Verdict(NamedTuple):
    status: Status
    unmet: dict[str, str]
    """What each gate that is not passed still lacks."""


def judge(backend: Backend, family: str, records: Iterable[Record]) -> Verdict:
    if family not in FAMILIES:
        raise ValueError(f"expected a family among {', '.join(FAMILIES)}, found {family!r}")
    if family not in backend.families:
        return Verdict(Status.OUT_OF_SCOPE, {})
    subject = backend.name, backend.version, compiler_digest(), corpus_digest()
    current = [
        record
        for record in records
        if (record.backend, record.backend_version, record.compiler, record.corpus) == subject
        and family in record.families
    ]
    # An emulator shows nothing of an accelerator's driver or silicon.
    counted = [
        each
        for each in current
        if each.is_complete and not (each.is_emulated and backend.is_accelerator)
    ]
    unmet: dict[str, str] = {}
    has_diverged = False
    for gate in GATES:
        if gate == "platforms":
            lack = _platforms_lack(counted, family)
        elif diverged := [each for each in current if _tally(each, family, gate).divergences]:
            lack, has_diverged = f"a divergence on {diverged[0].platform.device}", True
        else:
            has_run = any(_tally(each, family, gate).cases > 0 for each in counted)
            lack = None if has_run else "no current record of a full run"
        unmet |= {gate: lack} if lack else {}
    if has_diverged or backend.is_experimental:
        return Verdict(Status.EXPERIMENTAL, unmet)
    return Verdict(Status.GOVERNED if unmet else Status.DCP, unmet)


def _tally(record: Record, family: str, gate: str) -> Tally:
    return getattr(record.families[family], gate)


def _platforms_lack(records: Sequence[Record], family: str) -> str | None:
    runs = [(each, each.families[family]) for each in records]
    runs = [(record, found) for record, found in runs if found.equivalence.cases > 0]
    outputs: dict[tuple[int, int], str] = {}
    for record, found in runs:
        # Each run agreed with its own machine's oracle, which leaves this to be shown.
        first = outputs.setdefault((record.seed, found.equivalence.cases), found.outputs)
        if first != found.outputs:
            return f"other outputs on {record.platform.device}"
    for aspect in ("vendor", "architecture"):
        if len({getattr(record.platform, aspect) for record, _ in runs}) < 2:
            return f"no second {aspect}"
    return "no real machine" if all(record.is_emulated for record, _ in runs) else None
