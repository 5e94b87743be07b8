"""Small programs, and back ends that misbehave on purpose."""

from pathlib import Path

import numpy as np

from t81.runtime.governance import Backend, Platform, Source, load_engine
from t81.runtime.governance.evidence import (
    Findings,
    Record,
    Tally,
    compiler_digest,
    corpus_digest,
)
from t81.tools.run import main

EXAMPLES = Path(__file__).parents[2] / "examples"

SCALE = """func.func @main(%x: memref<?xf32>, %by: f32, %n: index) -> f32 {
  %zero = det.constant 0.0 : f32
  %total = det.for %i < %n carry(%sum = %zero : f32) {
    %element = det.load %x[%i] : memref<?xf32>
    %next = det.addf %sum, %element : f32
    %scaled = det.mulf %next, %by : f32
    det.store %scaled, %x[%i] : memref<?xf32>
    det.yield %scaled : f32
  }
  func.return %total : f32
}
"""
SOURCE = Source(SCALE, "scale.mlir")


def scale_arguments(count=4):
    return [np.arange(4, dtype=np.float32), 3.0, count]


def line_of(text, snippet):
    return text[: text.index(snippet)].count("\n") + 1


def on_oracle(source):
    return load_engine(source, "oracle")


def miscompiling(old, new):
    """The oracle, on a program in which one spelling has changed."""

    def load(source):
        assert old in source.text
        return on_oracle(source._replace(text=source.text.replace(old, new)))

    return Backend("wrong", load)


def clean_record(name, vendor, architecture, **changes):
    findings = Findings(*[Tally(10, 0)] * 4, outputs="same")
    fields = {
        "backend": name,
        "backend_version": "",
        "release": "test",
        "platform": Platform(vendor, architecture, f"{vendor} device", "1"),
        "is_emulated": False,
        "compiler": compiler_digest(),
        "corpus": corpus_digest(),
        "seed": 0,
        "is_complete": True,
        "families": {"det": findings},
    }
    return Record(**fields | changes)


def promoting_records(name):
    return [clean_record(name, "A", "first"), clean_record(name, "B", "second")]


def store(records, folder):
    folder.mkdir(exist_ok=True)
    for record in records:
        (folder / record.file_name).write_text(record.to_json())


def run_scale(options, text=SCALE, count=4):
    """`t81-run`, in the current folder."""
    Path("scale.mlir").write_text(text)
    given = f"scale.mlir --random 0 --size x=4 --arg n={count} --outputs out.npz {options}"
    return main(given.split())
