"""`-t object` and `-t header`: C programs link the kernels, and get the oracle's bits."""

import ctypes
import re
import shutil
import subprocess
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_bits, float_mode

from t81.backends.c.prelude import STATUS
from t81.dialects.diagnostics import FAULT_KINDS
from t81.dialects.values import Stored
from t81.runtime import Fault
from t81.runtime.binding import bind
from t81.runtime.conformance.corpus import generate
from t81.runtime.engine import load_engine
from t81.runtime.source import Source
from t81.tools import opt

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

HERE = Path(__file__).parent


class Site(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        *((name, ctypes.c_char_p) for name in ("message", "file")),
        *((name, ctypes.c_int) for name in ("line", "column")),
    )


class Status(ctypes.Structure):
    _fields_ = (
        ("cancel", ctypes.c_void_p),
        ("site", ctypes.POINTER(Site)),
        ("values", ctypes.c_int64 * 4),
        ("threads", ctypes.c_int64),
        ("kept", ctypes.c_void_p),
    )


def write(program, target, output, *flags):
    assert opt.main([str(program), *flags, "-t", target, "-o", str(output)]) == 0


def pointers_and_sizes(value, parameter):
    parts = value.parts if isinstance(value, Stored) else [value]
    shape = (value.size,) if parameter.is_pointer else value.shape
    return parts, [
        size for size, known in zip(shape, parameter.shape, strict=True) if known is None
    ]


def as_c_arguments(value, parameter):
    if parameter.kind == "scalar":
        floats = {"f32": ctypes.c_float, "f64": ctypes.c_double}
        c_type = floats.get(parameter.element, ctypes.c_int64)
        return [c_type.from_buffer_copy(value.tobytes().ljust(8, b"\0"))]
    parts, sizes = pointers_and_sizes(value, parameter)
    return [*(ctypes.c_void_p(part.ctypes.data) for part in parts), *map(ctypes.c_int64, sizes)]


def assert_result_is(expected, parameter, words):
    if parameter.kind == "scalar":
        assert bytes(next(words))[: expected.nbytes] == expected.tobytes()
        return
    parts, sizes = pointers_and_sizes(expected, parameter)
    addresses = [ctypes.c_void_p(next(words).value) for _ in parts]
    assert [next(words).value for _ in sizes] == sizes
    for address, part in zip(addresses, parts, strict=True):
        assert ctypes.string_at(address, part.nbytes) == part.tobytes()
        ctypes.CDLL(None).free(address)


@pytest.mark.parametrize(
    ("name", "portable"),
    [("mx.quantize.6", "true"), ("mx.matmul.0", "false"), ("pto.random.0", "false")],
)
def test_a_case_of_the_corpus(name, portable, tmp_path):
    case, program = generate(name), tmp_path / "case.mlir"
    program.write_text(case.text)
    blocks = ["-p", f"convert-pto-to-det{{blocks={case.blocks}}}"] if case.blocks > 1 else []
    write(program, f"object{{alias=case portable={portable}}}", tmp_path / "case.o", *blocks)
    subprocess.run(["cc", "-shared", "case.o", "-o", "case.so", "-lm"], cwd=tmp_path, check=True)
    function = ctypes.CDLL(tmp_path / "case.so").t81_case
    oracle = load_engine(Source(case.text, str(program), blocks=case.blocks), "oracle")
    parameters, results = oracle.signature.parameters, oracle.signature.results
    for call in case.calls:
        values, _, _ = bind(oracle.signature, tuple(call.arguments), {})
        given, status = deepcopy(values), Status(threads=3)
        pairs = zip(given, parameters, strict=True)
        arguments = [each for pair in pairs for each in as_c_arguments(*pair)]
        room = [ctypes.c_int64() for _ in range(sum(map(word_count, results)))]
        with float_mode("up"):
            kind = function(*arguments, *map(ctypes.byref, room), ctypes.byref(status))
        try:
            expected = oracle.run(values, 1)
        except Fault as fault:
            site = status.site.contents
            assert FAULT_KINDS[kind - 1] == fault.kind
            assert (site.file.decode(), site.line, site.column) == fault.position
            continue
        assert kind == 0
        words = iter(room)
        for value, result in zip(expected, results, strict=True):
            assert_result_is(value, result, words)
        for found, value in zip(given, values, strict=True):
            if isinstance(value, np.ndarray):
                assert_same_bits(found, value)


def word_count(result):
    parts = 2 + (result.element == "nvfp4") if result.kind == "mx" else 1
    return parts + result.shape.count(None)


def test_several_kernels_in_one_program_leak_nothing(tmp_path):
    program = shutil.copy(HERE / "kernels.mlir", tmp_path / 'the "kernéls"??.mlir')
    for entry in ("aliases", "status", "product"):
        write(program, f"object{{entry={entry}}}", tmp_path / f"{entry}.o")
        write(program, f"header{{entry={entry}}}", tmp_path / f"{entry}.h")
    strict = "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"
    counting = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=free"
    inputs = HERE / "kernels.c", "aliases.o", "status.o", "product.o"
    subprocess.run(
        ["cc", *strict, counting, "-I.", *inputs, "-lm", "-pthread"], cwd=tmp_path, check=True
    )
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{program}\n", "")


def test_a_function_may_have_the_name_of_any_type_in_the_header(tmp_path):
    program, header = tmp_path / "named.mlir", tmp_path / "named.h"
    types = re.findall(r"} t81_(\w+);", STATUS)
    assert types
    for name in types:
        program.write_text(f"func.func @{name}() {{ func.return }}")
        write(program, "header", header)
        subprocess.run(["cc", "-fsyntax-only", header], check=True)


@pytest.mark.parametrize("flags", [[], ["-o", "-"], ["-o", "unwritten.o", "--split-input-file"]])
def test_an_object_needs_a_file_to_itself(flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        opt.main([str(HERE / "kernels.mlir"), "-t", "object", *flags])
    assert "expected -o FILE" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["header", "object", "mlir-upstream"])
def test_a_pto_kernel_with_a_race_is_refused(target, tmp_path, capsys):
    program = HERE.parents[1] / "examples/pto/bad_pingpong_war.pto"
    assert opt.main([str(program), "-t", target, "-o", str(tmp_path / "output")]) == 1
    assert "error: expected flags that provably keep to program order" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
