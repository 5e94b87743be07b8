"""Times `cpu`'s compiler on one function of many equal steps, at doubling lengths.

It prints the milliseconds of CPU time for each step, which stay level if the cost is linear.
"""

import argparse
import os
import time
from typing import NamedTuple

from t81.runtime import compile
from t81.runtime.source import Source

BUFFER, TENSOR = "memref<?xindex>", "tensor<?x?xf32>"
BLOCKS = "!mx.tensor<?x?xmxfp4, axis = 1>"


class Shape(NamedTuple):
    """A step makes `%next` from `%last`. Its own values' names end in `#`."""

    step: str
    carried: str = "index"
    weight: int = 1
    """A step counts as so many of the length."""


SHAPES = {
    "divisions": Shape("%next = det.divsi %n, %last : index"),
    "asserts": Shape("""
        %next = det.xori %last, %number# : index
        %holds# = det.cmpi ne, %next, %n : index
        det.assert value "found {}" (%next) %holds# : i1"""),
    "accesses": Shape(f"""
        %next = det.load %data[%last] : {BUFFER}
        det.store %next, %data[%number#] : {BUFFER}"""),
    "allocations": Shape(f"""
        %new# = det.alloc(%last) : {BUFFER}
        det.store %last, %new#[%number#] : {BUFFER}
        %next = det.load %new#[%n] : {BUFFER}"""),
    "branches": Shape(f"""
        %is_less# = det.cmpi slt, %last, %number# : index
        %next = scf.if %is_less# -> (index) {{
          %found# = det.load %data[%last] : {BUFFER}
          scf.yield %found# : index
        }} else {{
          scf.yield %number# : index
        }}"""),
    "loops": Shape(f"""
        %next = det.for %i# < %n carry(%at# = %last : index) {{
          %found# = det.load %data[%at#] : {BUFFER}
          det.yield %found# : index
        }}"""),
    "calls": Shape("%next = func.call @divide(%n, %last) : (index, index) -> index"),
    "mx": Shape(
        f"""
        %blocks# = mx.quantize %last : {TENSOR} -> {BLOCKS}
        %next = mx.dequantize %blocks# : {BLOCKS} -> {TENSOR}""",
        TENSOR,
        weight=32,
    ),
}


def program(shape: Shape, steps: int) -> str:
    step = f"%number# = det.constant # : index\n{shape.step}\n"
    body = "".join(
        step.replace("#", str(at)).replace("%last", f"%v{at}").replace("%next", f"%v{at + 1}")
        for at in range(steps)
    )
    return f"""
        func.func private @divide(%a: index, %b: index) -> index {{
          %quotient = det.divsi %a, %b : index
          return %quotient : index
        }}
        func.func @main(%v0: {shape.carried}, %n: index, %data: {BUFFER}) -> {shape.carried} {{
          {body}
          return %v{steps} : {shape.carried}
        }}"""


def seconds_per_step(shape: Shape, length: int) -> float:
    steps = max(length // shape.weight, 1)
    source, start = Source(program(shape, steps), "long"), time.process_time()
    compile(source)
    return (time.process_time() - start) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--lengths", type=int, nargs="+", default=[250, 500, 1000, 2000])
    options = parser.parse_args()
    os.environ["T81_CACHE_DIR"] = os.devnull
    print(" " * 12, *(f"{length:8}" for length in options.lengths))
    for name in options.shapes:
        seconds_per_step(SHAPES[name], 1)  # For the imports.
        times = [seconds_per_step(SHAPES[name], length) for length in options.lengths]
        print(f"{name:12}", *(f"{1000 * each:8.2f}" for each in times), flush=True)


if __name__ == "__main__":
    main()
