"""Changed programs, and changed options for sound ones."""

import re
from functools import cache
from pathlib import Path
from random import Random

from fuzzing.mutations import NUMBERS, change_word, mutate_text
from fuzzing.shell import Broken, command
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import make_context, parse_unverified
from t81.dialects.source.printer import print_module
from t81.dialects.source.text import read_source
from t81.dialects.source.verifier import verify_module

ROOT = Path(__file__).parents[2]

_SHARE_SENT_ON = 0.1
_TARGETS = ("llvm", "ace-c", "mlir-upstream", "header", "ptx")
_PIPELINES = {
    ".mlir": (
        "lower-to-det",
        "lower-to-cpu{vector_bits=512 registers=32 byte_ops=true}",
        "convert-linalg-to-mx{format=mxfp4 lhs_format=mxint8}",
        "convert-mx-to-ace,ace-assign-registers",
        "convert-mx-to-pto",
        "det-group-copies,det-check-eligibility,det-digest-ops",
        "canonicalize,cse,dce,constant-fold-interp,licm,control-flow-hoist",
    ),
    ".pto": (
        "lower-to-det",
        "pto-auto",
        "pto-schedule{buffers=2},pto-fuse-ops",
        "pto-plan-memory{least=true},pto-insert-sync",
        "pto-check-sync",
        "canonicalize,cse,dce,licm",
    ),
}


@cache
def _sources(suffix: str) -> list[list[str]]:
    """The pieces of each of our files, without their comments."""
    paths = sorted(
        path for folder in ("examples", "tests") for path in (ROOT / folder).rglob(f"*{suffix}")
    )
    pieces = (path.read_text().split("// -----") for path in paths)
    return [[re.sub(r"(?m)^\s*//.*\n", "", text) + "\n" for text in each] for each in pieces]


def _changed_program(rng: Random, suffix: str) -> str:
    files, path = _sources(suffix), f"program{suffix}"
    mutate = rng.choice((mutate_text, change_word))
    text = mutate(rng, rng.choice(rng.choice(files)), rng.choice(files))
    Path(path).write_text(text)
    try:
        # What `t81-opt` does first, without the time that it takes to set up its passes.
        verify_module(module := parse_unverified(read_source(path), path, make_context()))
    except ProgramError:
        return "refused"
    Path("printed").write_text(print_module(module))
    if rng.random() > _SHARE_SENT_ON:
        return "accepted"
    if not (reread := command("opt", "printed")).succeeded:
        raise Broken(f"its printed form is refused: {reread.errors}")
    functions = re.findall(r"func\.func @(\w+)", text)
    entry = rng.choice(functions or ["main"])
    if rng.random() < 0.7:
        command("opt", path, "-p", rng.choice(_PIPELINES[suffix]))
    else:
        command("opt", path, "-t", f'{rng.choice(_TARGETS)}{{entry="{entry}"}}')
    backend, size = rng.choice(("oracle", "cpu")), str(rng.choice((0, 1, 33, 64)))
    options = ["--entry", entry, "--backend", backend, "--random", "0", "--timeout", "1"]
    while hint := re.search(r"as in --size (\S+)=(\S+)", command("run", path, *options).errors):
        shape = hint[2].replace("64", size if "x" in hint[2] or size == "0" else f"{size}00")
        options += ["--size", f"{hint[1]}={shape}"]
    return "sent on"


def mlir(rng: Random) -> str:
    return _changed_program(rng, ".mlir")


def pto(rng: Random) -> str:
    return _changed_program(rng, ".pto")


_COMMANDS = (
    ("run", "linear.mlir", "--size=x=2x32", "--size=w.0=3", "--size=w.1=32", "--threads=2"),
    ("run", "normalize_rows.mlir", "--size=x=4x100", "--entry=main", "--backend=cpu"),
    ("run", "pto/vadd_tail.pto", "--arg=n=37", "--size=x=64", "--blocks=1", "--target=a5"),
    ("opt", "upstream/dot.mlir", f"--passes={_PIPELINES['.mlir'][1]}", "--target=header{alias=f}"),
    ("opt", "linalg/linear_relu.mlir", f"--passes={_PIPELINES['.mlir'][2]}"),
    ("opt", "pto/vadd_tail.pto", f"--passes={_PIPELINES['.pto'][2]}"),
)


def options(rng: Random) -> str:
    tool, example, *flags = rng.choice(_COMMANDS)
    name, _, value = flags[at := rng.randrange(len(flags))].partition("=")
    if rng.random() < 0.5:
        value = mutate_text(rng, value, [flag.partition("=")[2] for flag in flags])
    else:
        value = re.sub(r"\d+", lambda old: rng.choice((old[0], str(rng.choice(NUMBERS)))), value)
    flags[at] = f"{name}={value}".replace("\0", "")
    flags += ["--random=0", "--timeout=1"] if tool == "run" else []
    done = command(tool, str(ROOT / "examples" / example), *flags)
    return "accepted" if done.succeeded else "refused"
