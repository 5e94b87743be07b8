"""Programs with windows, and one whose tasks wait for each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

WINDOW = """
func.func @main(%memory: memref<?x5xi16>, %offset: index, %rows: index) -> memref<?x2xf32> {
  %zero = det.constant 0 : index
  %bytes = det.constant [1, 2, 3] : vector<3xi8>
  %part = det.window %memory[%offset](%rows) : memref<?x5xi16> to memref<?x2xf32>
  %inner = det.window %part[%zero](%rows) : memref<?x2xf32> to memref<?xi8>
  det.store %bytes, %inner[%zero] clip : memref<?xi8>, vector<3xi8>
  return %part : memref<?x2xf32>
}"""

PART_OF_A_NEW_BUFFER = """
func.func @main(%offset: index, %word: i64) -> tensor<2xi16> {
  %cell = det.alloc() : memref<i64>
  det.store %word, %cell[] : memref<i64>
  %part = det.window %cell[%offset]() : memref<i64> to memref<2xi16>
  %tensor = det.seal() %part : memref<2xi16> to tensor<2xi16>
  return %tensor : tensor<2xi16>
}"""

WORDS = "memref<?xi64>"

# Each task waits until its own counter has the value that `needs` gives, logs its number, and
# adds one to the counter that `signals` names.
RELAY = f"""
func.func @main(%n: index, %needs: {WORDS}, %signals: memref<?xindex>, %log: memref<?xindex>) {{
  %zero = det.constant 0 : index
  %step = det.constant 1 : index
  %one = det.constant 1 : i64
  %size = det.dim %log[0] : memref<?xindex>
  %counters = det.alloc(%size) : {WORDS}
  %logged = det.alloc() : memref<index>
  det.tasks %task < %n {{
    %need = det.load %needs[%task] : {WORDS}
    det.await %counters[%task] >= %need : {WORDS}
    %at = det.load %logged[] : memref<index>
    det.store %task, %log[%at] : memref<?xindex>
    %next = det.addi %at, %step : index
    det.store %next, %logged[] : memref<index>
    %other = det.load %signals[%task] : memref<?xindex>
    %old = det.load %counters[%other] : {WORDS}
    %new = det.addi %old, %one : i64
    det.store %new, %counters[%other] : {WORDS}
  }}
  return
}}"""


def relay(
    needs: Sequence[int],
    signals: Sequence[int],
    tasks: int | None = None,
    counters: int | None = None,
) -> tuple[Any, ...]:
    log = np.full(len(needs) if counters is None else counters, -1)
    return len(needs) if tasks is None else tasks, np.array(needs), np.array(signals), log
