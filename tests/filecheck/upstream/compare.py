"""Runs the output of `t81-opt -t mlir-upstream` on MLIR's own tools, against the oracle.

Each argument is a program with static shapes, which gets random inputs, or a case of the
conformance corpus. It prints how each call ended, and fails at the first difference.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from argparse import Namespace
from copy import deepcopy
from pathlib import Path

import numpy as np

from t81.dialects.values import Stored
from t81.runtime import Fault, KernelWarning, compile
from t81.runtime.binding import bind
from t81.runtime.conformance.corpus import generate
from t81.runtime.engine import load_engine
from t81.runtime.source import Source
from t81.tools import opt
from t81.tools.run_arguments import gather_arguments

LOWER = ["mlir-opt", "--convert-vector-to-llvm", "--convert-scf-to-cf", "--convert-to-llvm"]
# A failed assertion aborts, which would lose a buffered message.
RUN = ["stdbuf", "-o0", "mlir-runner", "-e", "driver", "--entry-point-result=void", "-O2"]
RANDOM = Namespace(arg=[], inputs=None, size=[], random=0)


def flattened(value, parameter):
    """Its scalars and memrefs, as the upstream function takes or gives them."""
    if not isinstance(value, Stored):
        return [value.reshape(-1) if parameter.is_pointer else np.asarray(value)]
    sizes = zip(value.shape, parameter.shape, strict=True)
    unknown = [np.array(size) for size, declared in sizes if declared is None]
    return [*value.parts, *(unknown if parameter.kind == "mx" else [])]


def flat_list(values, parameters):
    return [each for pair in zip(values, parameters, strict=True) for each in flattened(*pair)]


class Driver:
    """A function that makes calls, and writes the sizes and bytes of what they leave to stdout."""

    def __init__(self, upstream):
        self.upstream, self.lines, self.globals = upstream, [], []
        self.symbol, *types = re.search(r"func.func (@\S+)\((.*)\) -> \((.*)\)", upstream).groups()
        self.inputs, self.outputs = (re.findall(r"(?:^| )([a-z][^,\s]*)", each) for each in types)

    def define(self, text):
        self.lines.append(f"{(name := f'%v{len(self.lines)}')} = {text}")
        return name

    def constant(self, number):
        return self.define(f"arith.constant {number} : index")

    def give(self, array, wanted):
        element = re.sub(r"memref<([\d?]+x)*|>", "", wanted)
        held = f"memref<{''.join(f'{size}x' for size in array.shape)}{element}>"
        data = f'dense<"0x{array.tobytes().hex()}">' if array.size else "dense<>"
        symbol, raw = f"@input{len(self.globals)}", f"memref<{array.nbytes}xi8>"
        self.globals.append(f'memref.global "private" {symbol} : {raw} = {data} {{alignment = 8}}')
        value = self.define(f"memref.get_global {symbol} : {raw}")
        value = self.define(f"memref.view {value}[{self.constant(0)}][] : {raw} to {held}")
        if wanted == element:
            return self.define(f"memref.load {value}[] : {held}")
        return self.define(f"memref.cast {value} : {held} to {wanted}")

    def write(self, value, kind, like):
        if kind == "i1":
            value, kind = self.define(f"arith.extui {value} : i1 to i8"), "i8"
        if not kind.startswith("memref"):
            cell = self.define(f"memref.alloca() : {(kind := f'memref<{kind}>')}")
            self.lines.append(f"memref.store {value}, {cell}[] : {kind}")
            value = cell
        for dim in range(like.ndim):
            size = self.define(f"memref.dim {value}, {self.constant(dim)} : {kind}")
            self.write(size, "index", np.int64(0))
        start = self.define(f"memref.extract_aligned_pointer_as_index {value} : {kind} -> index")
        operands = f"{self.constant(1)}, {start}, {self.constant(like.nbytes)}"
        self.lines.append(f"func.call @write({operands}) : (index, index, index) -> ()")

    def call(self, given, left=None):
        """`left` is what the oracle left: each argument, and then the results."""
        values = [self.give(*pair) for pair in zip(given, self.inputs, strict=True)]
        results = [f"%r{len(self.lines)}_{number}" for number in range(len(self.outputs))]
        types = f"({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})"
        call = f"func.call {self.symbol}({', '.join(values)}) : {types}"
        self.lines.append(f"{', '.join(results)} = {call}" if results else call)
        if left is not None:
            for each in zip(values + results, self.inputs + self.outputs, left, strict=True):
                self.write(*each)
        for result, kind in zip(results, self.outputs, strict=True):
            if kind.startswith("memref"):
                self.lines.append(f"memref.dealloc {result} : {kind}")

    def run(self):
        additions = "func.func private @write(index, index, index)", "func.func @driver() {"
        program = self.upstream.rstrip().removesuffix("}")
        text = "\n".join([program, *self.globals, *additions, *self.lines, "return }}"])
        lower = [*LOWER, "--reconcile-unrealized-casts"]
        lowered = subprocess.run(lower, input=text.encode(), stdout=subprocess.PIPE, check=True)
        return subprocess.run(RUN, input=lowered.stdout, capture_output=True)


def upstream_of(source, folder):
    path, output = Path(source.name), folder / "upstream.mlir"
    passes = ["-p", f"convert-pto-to-det{{blocks={source.blocks}}}"] * ("pto." in source.text)
    assert opt.main([str(path), *passes, "-t", "mlir-upstream", "-o", str(output)]) == 0
    return output.read_text()


def compare(name, folder):
    if (path := Path(name)).is_file():
        source = Source(path.read_text(), name)
        parameters = compile(source, "oracle").signature.parameters
        calls = [gather_arguments(parameters, RANDOM, "oracle")]
    else:
        case = generate(name)
        (path := folder / "case.mlir").write_text(case.text)
        source = Source(case.text, str(path), blocks=case.blocks)
        calls = [call.arguments for call in case.calls]
    oracle, upstream = load_engine(source, "oracle"), upstream_of(source, folder)
    signature, driver, expected = oracle.signature, Driver(upstream), b""
    for arguments in calls:
        values, _, _ = bind(signature, tuple(arguments), {})
        given = flat_list(deepcopy(values), signature.parameters)
        try:
            results = oracle.run(values, 1)
        except Fault as fault:
            if fault.kind in ("race", "hang"):
                continue  # Only our own launcher looks for these.
            (alone := Driver(upstream)).call(given)
            said = alone.run().stdout.decode()
            assert re.match(rf"{re.escape(str(fault.position))}: .*\[{fault.kind}\]", said), (
                f"{name}: expected {fault} [{fault.kind}], found {said}"
            )
            print(f"{Path(name).name}: the same {fault.kind} fault")
            continue
        left = flat_list(values, signature.parameters) + flat_list(results, signature.results)
        driver.call(given, left)
        expected += b"".join(np.array(each.shape, "i8").tobytes() + each.tobytes() for each in left)
    done = driver.run()
    assert done.returncode == 0, f"{name}: {done.stdout[-200:]} {done.stderr.decode()}"
    assert done.stdout == expected, f"{name}: the bytes differ"
    print(f"{Path(name).name}: the same {len(expected)} bytes")


if __name__ == "__main__":
    warnings.simplefilter("ignore", KernelWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for argument in sys.argv[1:]:
            compare(argument, Path(scratch))
