"""A shorthand for small PTO kernels, and both engines to run them.

In a body, `%3` is an index constant and `%3L` an i64 one. `%t = tile SPEC [@ ADDRESS]` allocates,
`%p = part %x ROW COL ROWSxCOLS` is a window on a matrix of 16 columns, and `NAME %a, %b -> %d` is
a tile op. `set V MTE2 0`, `wait …` and `sync …` (both) are flags. `(%a :)` gets its type filled in.
"""

import re

import numpy as np
import pytest
from pto_support import agree, agreed_fault, run

from t81.dialects.diagnostics import Diagnostic, Fault
from t81.dialects.pto.program import prepare
from t81.dialects.source.parser import parse_module
from t81.interpreter.pto.oracle import run_program

NZ = "blayout=col_major, slayout=row_major"
ACC = f"{NZ}, fractal=1024"
_PARAMETERS = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n: index"


def _expanded(line, types):
    if found := re.fullmatch(r"(%\w+) = tile (.*?)(?: @ (\d+))?", line):
        name, fields, address = found.groups()
        types[name] = f"!pto.tile_buf<{fields}>"
        return f"{name} = pto.alloc_tile {f'addr = %{address}L' if address else ''} : {types[name]}"
    if found := re.fullmatch(r"(%\w+) = part (%\w+) (%\w+) (%\w+) (\d+)x(\d+)", line):
        name, array, row, col, rows, cols = found.groups()
        types[name] = f"!pto.partition_tensor_view<{rows}x{cols}xf32>"
        window = f"offsets = [{row}, {col}], sizes = [%{rows}, %{cols}]"
        return f"{name} = pto.partition_view {array}s, {window} : !pto.tensor_view<?x?xf32>"
    if found := re.fullmatch(r"(set|wait|sync) (\w+) (\w+) (\d)", line):
        flag = "_flag[<PIPE_{}>, <PIPE_{}>, <EVENT_ID{}>]".format(*found.groups()[1:])
        return " ".join(
            f"pto.{verb}{flag}" for verb in ("set", "wait") if found[1] in (verb, "sync")
        )
    if found := re.fullmatch(r"(t[\w.]+) (.*) -> (%\w+)(.*)", line):
        name, ins, out, options = found.groups()
        spelled = ", ".join(types[each] for each in ins.split(", "))
        return f"pto.{name} ins({ins} : {spelled}) outs({out} : {types[out]}){options}"
    if found := re.fullmatch(r"(%\w+) = .*(?:->|:) (\S+|!pto.*)", line):
        types[found[1]] = found[2]
    return re.sub(r"\((%\w+) :\)", lambda found: f"({found[1]} : {types[found[1]]})", line)


def kernel(vector="", cube=None, target="a2a3"):
    """Each line of a body is one line of the text, and stays there as a comment."""
    functions = []
    for kind, body in (("cube", cube), ("vector", vector)):
        if body is None:
            continue
        types = {"%one": "f32"}
        lines = [
            f"{_expanded(line.strip(), types)} // {line.strip()}" for line in body.splitlines()
        ]
        views = [
            f"%{name}s = pto.make_tensor_view %{name}, shape = [%64, %16], strides = [%16, %1]"
            " : !pto.tensor_view<?x?xf32>"
            for name in "xy"
        ]
        text = re.sub(r"%(\d)", r"%c\1", "\n".join([*views, *lines]))
        constants = [
            f"%c{number}{long} = arith.constant {number} : {'i64' if long else 'index'}"
            for number, long in sorted(set(re.findall(r"%c(\d+)(L?)", text)))
        ]
        functions.append(
            f"func.func @{kind}({_PARAMETERS})"
            f" attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}"
            f" {{ %one = arith.constant 1.0 : f32 {' '.join(constants)}\n{text}\nreturn }}"
        )
    return f'module attributes {{pto.target_arch = "{target}"}} {{\n' + "\n".join(functions) + "\n}"


def ramp():
    return np.arange(64 * 16, dtype=np.float32).reshape(64, 16)


def launch(text, arguments, blocks=1):
    return run_program(prepare(parse_module(text, "k.pto")), arguments, blocks)


def result(text, x=None, n=0, blocks=1):
    """`y`, which starts as zero. Both engines must give the same bits, or the same fault."""
    arguments = ramp() if x is None else x, np.zeros((64, 16), np.float32), n
    try:
        run(text, *arguments, backend="oracle", blocks=blocks)
    except Fault:
        raise agreed_fault(text, *arguments, blocks=blocks) from None
    return agree(text, *arguments, blocks=blocks)[1]


def assert_fails(text, kind, at, saying="", **options):
    """`at` is part of the line that the error must point to. A refusal has no kind."""
    with pytest.raises(Diagnostic) as raised:
        result(text, **options)
    error = raised.value
    assert getattr(error, "kind", None) == kind, error
    assert at in text.splitlines()[error.position.line - 1], error
    assert saying in error.message
