"""The C gives the oracle's bits and faults, when the `ace` back end builds and launches it."""

import random
import signal
import subprocess
import threading
from itertools import count, product

import numpy as np
import pytest
from ace_silicon import COMPILER, PROCESSOR, STRICT, needs_compiler, write_compiler
from sampling import sampled, seeds
from support import (
    Faulted,
    Returned,
    agreed,
    assert_same_bits,
    awkward_floats,
    float_mode,
    kernel_for,
    outcome,
    random_bits,
    random_mx,
)
from test_ace_examples import EXAMPLES, arguments_and_product, each_example, source
from test_matmul_onto_ace import Chain, matmul, random_sides
from xdsl.context import Context

from t81.backends.c.module import emit_c
from t81.dialects import ace, det
from t81.dialects.ace_isa import INSTRUCTIONS
from t81.dialects.det.lanewise import FLOAT_PREDICATES, INTEGER_PREDICATES
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.ace.assign_registers import AceAssignRegisters
from t81.runtime import Fault, compile
from t81.runtime.conformance.corpus.det.windows import PART_OF_A_NEW_BUFFER, RELAY, WINDOW, relay
from t81.runtime.dtypes import public_dtype
from t81.tools.run import main as run_command

pytestmark = needs_compiler


@pytest.fixture(scope="module")
def compilers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compilers")
    return {level: write_compiler(directory, level) for level in ("-O0", "-O2")}


@pytest.fixture(autouse=True)
def ace_machine(compilers, monkeypatch):
    monkeypatch.setattr("t81.runtime.ace.missing_from_host", list)
    monkeypatch.setenv("CC", compilers["-O0"])
    PROCESSOR.executed.clear()
    yield
    PROCESSOR.check()


@pytest.fixture
def optimized(compilers, ace_machine, monkeypatch):
    """For the tests that an optimizer could break. The others would only take longer."""
    monkeypatch.setenv("CC", compilers["-O2"])


def in_c(text, *arguments):
    try:
        return agreed(text, *arguments, backends=["ace"])
    finally:
        PROCESSOR.check()


def function(parameters, lines, results=None):
    names, types = (", ".join(each) for each in (results or {}, (results or {}).values()))
    returned = f"func.return {names} : {types}" if results else "func.return"
    return "\n".join([f"func.func @main({parameters}) -> ({types}) {{", *lines, returned, "}"])


class Instructions:
    """Runs instructions on random bytes, and stores every byte of their results."""

    BYTES = "memref<?x64xi8>"

    def __init__(self):
        self.lines, self._numbers, self.rows = ["%zero = det.constant 0 : index"], count(), 0

    def define(self, text):
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _row(self):
        self.rows += 1
        return self.define(f"det.constant {self.rows - 1} : index")

    def _bytes(self, value_type):
        return f"vector<{det.lanes_of(value_type) * det.element_bytes(value_type)}xi8>"

    def operand(self, kind):
        if kind == "index":
            return self.define(f"det.constant {self.rows * 37 - 1000} : i32")
        if kind == "bsr":
            # Scales near 1 keep the sums finite, so that a wrong group shows.
            halves = [
                self.define(f"det.constant {scales.tolist()} : vector<64xi8>")
                for scales in np.random.default_rng(self.rows).integers(120, 135, (2, 64))
            ]
            return self.define(f"ace.bsrmovf {', '.join(halves)}")
        if kind == "tile":
            return self.issue("tilemovcol", self.define("ace.tilezero"))
        value_type = ace.type_of(kind)
        raw = self._bytes(value_type)
        loaded = self.define(f"det.load %data[{self._row()}, %zero] : {self.BYTES}, {raw}")
        return self.define(f"det.bitcast {loaded} : {raw} to {value_type}")

    def issue(self, mnemonic, *given, options=""):
        instruction = INSTRUCTIONS[mnemonic]
        kinds = list(instruction.operands.values())
        operands = [*given, *map(self.operand, kinds[len(given) :])]
        row = f": {ace.type_of('row')}" if "row" in (*kinds, instruction.result) else ""
        return self.define(f"ace.{mnemonic} {', '.join(operands)} {{{options}}} {row}")

    def store(self, value, kind):
        if kind == "bsr":
            for half in "hl":
                self.store(self.issue(f"bsrmov{half}_read", value), INSTRUCTIONS["vpermb"].result)
        elif kind == "tile":
            first = self._row()
            self.rows += 15
            self.lines.append(f"det.for %i < {self.define('det.constant 16 : index')} {{")
            row = self.issue(
                "tilemovrow_read", value, self.define("det.index_cast %i : index to i32")
            )
            self._put(row, "row", self.define(f"det.addi {first}, %i : index"))
            self.lines.append("}")
        else:
            self._put(value, kind, self._row())

    def _put(self, value, kind, row):
        raw = self._bytes(ace.type_of(kind))
        as_bytes = self.define(f"det.bitcast {value} : {ace.type_of(kind)} to {raw}")
        self.lines.append(f"det.store {as_bytes}, %data[{row}, %zero] : {self.BYTES}, {raw}")

    def text(self):
        return function(f"%data: {self.BYTES}", self.lines)

    def data(self):
        return random_bits(np.random.default_rng(0), (self.rows, 64), np.int8)


def every_instruction():
    program = Instructions()
    for mnemonic, instruction in INSTRUCTIONS.items():
        settings = [""]
        if "a_group" in instruction.options:
            settings = ["a_group = 1, b_group = 2", "a_group = 3"]
        elif "imm8" in instruction.options:
            settings = [f"imm8 = {imm8}" for imm8 in (0, 11, 14, 17, 31, 50, 56)]
        for options in settings:
            program.store(program.issue(mnemonic, options=options), instruction.result)
    return program


def test_every_instruction():
    program = every_instruction()
    assert isinstance(in_c(program.text(), program.data()), Returned)
    assert set(PROCESSOR.executed) == {*INSTRUCTIONS, "ldtilecfg", "tilerelease"}


def juggling(seed, tiles=2):
    """Tiles that are updated, reused, swapped and dropped in nested loops and branches."""
    rng, program = random.Random(seed), Instructions()
    two = program.define("det.constant 2 : index")
    numbers, types = count(), ", ".join(["!ace.tile"] * tiles)

    def fresh():
        return [f"%t{next(numbers)}" for _ in range(tiles)]

    def body(values, depth, terminator):
        for _ in range(2):
            values = step(values, depth)
        program.lines.append(f"{terminator} {', '.join(rng.sample(values, tiles))} : {types}")

    def step(values, depth):
        form = rng.choice(["update", "zero", "for", "if", "while"][: 5 if depth else 2])
        picked, inner, results = rng.choices(values, k=tiles), fresh(), fresh()
        inside = [*inner, rng.choice(values)]
        pairs = [f"{name} = {value}" for name, value in zip(inner, picked, strict=True)]
        if form == "update":
            return [program.issue("top4bssd", picked[0]), *rng.sample(values, tiles - 1)]
        if form == "zero":
            return [program.define("ace.tilezero"), *values[1:]]
        if form == "for":
            carried = ", ".join(f"{pair} : !ace.tile" for pair in pairs)
            head = f"det.for %n{next(numbers)} < {two} carry({carried})"
            program.lines.append(f"{', '.join(results)} = {head} {{")
            body(inside, depth - 1, "det.yield")
        elif form == "if":
            condition = program.define(f"det.constant {rng.randrange(2)} : i1")
            program.lines.append(f"{', '.join(results)} = scf.if {condition} -> ({types}) {{")
            body(values, depth - 1, "scf.yield")
            program.lines.append("} else {")
            body(values, depth - 1, "scf.yield")
        else:
            fuel = program.define("det.alloc() : memref<i1>")
            head = f"scf.while ({', '.join(pairs)}) : ({types}) -> ({types})"
            program.lines.append(f"{', '.join(results)} = {head} {{")
            was_on = program.define(f"det.load {fuel}[] : memref<i1>")
            is_on = program.define(
                f"det.xori {was_on}, {program.define('det.constant 1 : i1')} : i1"
            )
            program.lines.append(f"det.store {is_on}, {fuel}[] : memref<i1>")
            body(inside, depth - 1, f"scf.condition({is_on})")
            after = fresh()
            program.lines.append(f"}} do {{ ^bb0({', '.join(f'{t}: !ace.tile' for t in after)}):")
            body(after, depth - 1, "scf.yield")
        program.lines.append("}")
        return [*results[1:], rng.choice([results[0], *values])]

    values = [program.operand("tile") for _ in range(tiles)]
    for _ in range(3):
        values = step(values, depth=2)
    for value in values:
        program.store(value, "tile")
    return program


@pytest.mark.parametrize("seed", seeds(4, full=8))
def test_registers_follow_their_values(seed):
    program = juggling(seed)
    assert isinstance(in_c(program.text(), program.data()), Returned)


def test_assigned_registers_change_nothing_on_other_back_ends():
    program = juggling(seed=0)
    module = parse_module(program.text(), "test.mlir")
    AceAssignRegisters().apply(Context(), module)
    assigned = print_module(module)
    assert "tilemovrow_write" in assigned
    agreed(assigned, program.data(), backends=["oracle", "cpu"], reference=program.text())


@pytest.mark.parametrize(
    "pair",
    [
        ("ui8", "i8"),
        ("bf16", "bf16"),
        ("mxint8", "mxint8"),
        ("mxfp8_e5m2", "mxfp8_e4m3"),
        ("mxfp4", "mxfp6_e3m2"),
    ],
    ids="-".join,
)
def test_matmul(pair):
    for m, k, n in [(33, 37, 65), (1, 1, 1), (3, 0, 5)]:
        in_c(matmul(*pair), *random_sides(*pair, (m, k), (k, n)))
    assert any(mnemonic.startswith("top") for mnemonic in PROCESSOR.executed)
    assert in_c(matmul(*pair), *random_sides(*pair, (2, 3), (4, 5))).kind == "shape"


@pytest.mark.parametrize(
    ("accumulator", "steps"),
    [
        ("i32", [("add", 'along = "rows"'), ("q_scale", "shift = 3"), ("store", "", "i8")]),
        ("f32", [("leaky_relu",), ("max", 'along = "columns"'), ("store", "transposed", "f16")]),
    ],
)
def test_epilogues(accumulator, steps):
    chain = Chain(accumulator)
    value = chain.product()
    for step in steps:
        value = chain.step(value, *step)
    assert isinstance(in_c(chain.text, *chain.arguments), Returned)


@each_example
def test_examples(name):
    arguments, expected = arguments_and_product(name, 35, 38, 17)
    assert_same_bits(kernel_for(source(name), "ace")(*arguments), expected)


def test_a_program_without_ace_from_the_command_line(capsys):
    assert (
        run_command([str(EXAMPLES / "mx_matmul.mlir"), "--backend=ace", "--random=0", "--check"])
        == 0
    )
    assert "ace and the oracle agree on every bit" in capsys.readouterr().out
    assert not PROCESSOR.executed


def lanewise_ops(element):
    """Each op that takes this type and cannot fault on `%a` and `%small`, and its result's type."""
    for mnemonic, op in det.ARITHMETIC_OPS.items():
        operands = ["%a", "%small" if mnemonic in (*det.DIVISIONS, *det.SHIFTS) else "%b", "%a"]
        if element in op.ELEMENTS and (det.BITS[element] > 1 or "%b" in operands):
            yield f"det.{mnemonic} {', '.join(operands[: op.ARITY])} : <{element}>", element
    for mnemonic, op in det.CAST_OPS.items():
        for target in (second for first, second in op.PAIRS if first == element):
            yield f"det.{mnemonic} %a : <{element}> to <{target}>", target
    for op, predicates in ((det.CmpiOp, INTEGER_PREDICATES), (det.CmpfOp, FLOAT_PREDICATES)):
        for predicate in predicates if element in op.ELEMENTS else ():
            yield f"{op.name} {predicate}, %a, %b : <{element}>", "i1"


def edge_values(element):
    dtype = public_dtype(str(element))
    if element in det.FLOAT_BITS:
        numbers = [0, 0.5, 1, 1e-40, 127.5, 256, 2**31, 2**63, 2**64, np.inf, np.nan]
        with np.errstate(over="ignore"):
            return np.array([*numbers, *(-float(each) for each in numbers)]).astype(dtype)
    top = 1 << det.BITS[element] - 1
    numbers = [0, 1, 7, -1, -3, top, top - 1, top + (top >> 24) + 1]
    return np.array([each % (2 * top) for each in numbers], f"u{dtype.itemsize}").view(dtype)


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize(
    ("name", "lanes"),
    sampled(
        [("i1", 3), ("i8", 4), ("i16", None), ("i64", 3), ("f32", 4), ("f64", None)],
        lambda case: {"float" if "f" in case[0] else "integer", "vector" if case[1] else "scalar"},
        always=[("i8", 4), ("i64", 3), ("f32", 4)],
    ),
)
def test_lanewise_ops(name, lanes):
    element = next(each for each in det.BITS if str(each) == name)
    ops = list(lanewise_ops(element))

    def place(each):
        return f"[%at] : memref<?x{each}>, <{each}>"

    lines = [
        f"%n = det.dim %as[0] : memref<?x{name}>",
        *(f"%out{at} = det.alloc(%n) : memref<?x{each}>" for at, (_, each) in enumerate(ops)),
        f"%lanes = det.constant {lanes or 1} : index",
        "%count = det.divui %n, %lanes : index",
        "det.for %i < %count {",
        "%at = det.muli %i, %lanes : index",
        *(f"%{x} = det.load %{x}s{place(name)}" for x in ("a", "b", "small")),
        *(
            f"%r{at} = {op}\ndet.store %r{at}, %out{at}{place(to)}"
            for at, (op, to) in enumerate(ops)
        ),
        "}",
    ]
    text = function(
        ", ".join(f"%{x}s: memref<?x{name}>" for x in ("a", "b", "small")),
        lines,
        {f"%out{at}": f"memref<?x{each}>" for at, (_, each) in enumerate(ops)},
    )
    for each in det.BITS:
        text = text.replace(f"<{each}>", f"vector<{lanes}x{each}>" if lanes else str(each))
    values = edge_values(element)
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    small = (np.arange(len(a)) % 7 + 1).astype(a.dtype)
    assert isinstance(in_c(text, a, b, small), Returned)


@pytest.mark.usefixtures("optimized")
@pytest.mark.parametrize("mode", ["flush", "up"])
def test_products_are_not_fused_and_the_callers_mode_is_ignored(mode):
    lines = ["%p = arith.mulf %a, %b : tensor<?xf32>", "%s = arith.addf %p, %a : tensor<?xf32>"]
    text = function("%a: tensor<?xf32>, %b: tensor<?xf32>", lines, {"%s": "tensor<?xf32>"})
    a, b = np.random.default_rng(0).standard_normal((2, 100), np.float32)
    a[:10] *= np.float32(1e-39)
    expected = in_c(text, a, b)
    with float_mode(mode):
        found = outcome(kernel_for(text, "ace"), a, b)
    assert_same_bits(found, expected)


FAULTS = """
func.func private @element(%x: memref<?xi32>, %i: index) -> vector<3xi32> {
  %row = det.load %x[%i] : memref<?xi32>, vector<3xi32>
  func.return %row : vector<3xi32>
}
func.func @main(%x: memref<?xi32>, %i: index, %n: index, %m: index, %d: i32)
    -> (memref<?xi32>, i32) {
  %tile = ace.tilezero
  %made = det.alloc(%n) : memref<?xi32>
  %view = det.view %made(%m) : memref<?xi32> to memref<?xi32>
  %row = ace.tilemovrow_read %tile, %d : vector<16xi32>
  det.store %row, %x[%m] clip : memref<?xi32>, vector<16xi32>
  %around = det.load %x[%i] clip : memref<?xi32>, vector<3xi32>
  det.store %around, %view[%i] clip : memref<?xi32>, vector<3xi32>
  %three = func.call @element(%x, %i) : (memref<?xi32>, index) -> vector<3xi32>
  %sum = det.reduce addi tree %three : vector<3xi32>
  %quotient = det.divsi %sum, %d : i32
  %shifted = det.shli %quotient, %d : i32
  %differ = det.cmpi ne, %n, %i : index
  det.assert value "{} \\"%s\\" ??/ */ \\\\ é\\n{}" (%n, %i) %differ : i1
  func.return %view, %shifted : memref<?xi32>, i32
}"""


def test_faults_read_as_on_cpu_and_release_the_tiles():
    x, kinds = np.int32([-(2**31), 0, 0, 5, 6, 7]), set()
    sizes = [(4, 4), (3, 3), (-1, 0), (2**40, 0), (3, 4)]
    for i, (n, m), d in product((-1, 0, 3, 4, 2**63 - 1), sizes, (0, -1, 2, 32)):
        if isinstance(expected := in_c(FAULTS, x, i, n, m, d), Faulted):
            kinds.add(expected.kind)
            messages = set()
            for backend in ("ace", "cpu"):
                with pytest.raises(Fault) as caught:
                    kernel_for(FAULTS, backend)(x.copy(), i, n, m, d)
                messages.add(str(caught.value))
            assert len(messages) == 1
    assert kinds == {"bounds", "shape", "memory", "division", "shift", "value"}


def test_a_run_can_be_cancelled():
    kernel = kernel_for(function("%n: index", ["det.for %i < %n {", "}"]), "ace")
    faults = []
    thread = threading.Thread(target=lambda: faults.append(outcome(kernel, 2**62)), daemon=True)
    thread.start()
    for _ in range(1000):
        kernel.cancel()
        thread.join(0.01)
    assert [fault.kind for fault in faults] == ["cancelled"]


def test_ctrl_c_ends_a_run():
    kernel = kernel_for(function("%n: index", ["det.for %i < %n {", "}"]), "ace")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        kernel(2**62)


def test_names_stay_text(tmp_path):
    names = ["int", "status", "NULL", "t81_sites", "a.b", "a_b", "A_B", "0", "$", "M_PI", "frame"]
    callee = '@"memcpy(); */ \\"\\n#error\\\\"'
    path = tmp_path / 'a "b" ??! \\.mlir'
    path.write_text(f"""
    func.func private {callee}(%free: i32, %errno: i32) -> i32 {{
      %return = det.divui %free, %errno : i32
      func.return %return : i32
    }}
    func.func @"exit\\n#error ??/"({", ".join(f"%{name}: i32" for name in names)}) -> i32 {{
      %while = func.call {callee}(%a.b, %A_B) : (i32, i32) -> i32
      func.return %while : i32
    }}""")
    kernel = compile(path, "ace")
    assert kernel(*range(100, 1200, 100)[::-1]) == 700 // 500
    with pytest.raises(Fault) as caught:
        kernel(*[0] * len(names))
    assert caught.value.position == (str(path), 3, 7)


DENSE, BLOCKED = "tensor<?x?xf32>", "!mx.tensor<?x?xnvfp4, axis = 1>"
CARRIED = f"""
func.func private @squared(%x: {DENSE}) -> {DENSE} {{
  %y = arith.mulf %x, %x : {DENSE}
  func.return %y : {DENSE}
}}
func.func @carry(%x: {DENSE}, %q: {BLOCKED}, %n: index, %d: index)
    -> ({DENSE}, {DENSE}, {DENSE}, {BLOCKED}, tensor<2xi1>) {{
  %zero = det.constant 0 : index
  %a, %b = det.for %i < %n carry(%p = %x : {DENSE}, %o = %x : {DENSE}) {{
    %next = func.call @squared(%p) : ({DENSE}) -> {DENSE}
    %left = det.subi %d, %i : index
    %ratio = det.divui %n, %left : index
    det.yield %o, %next : {DENSE}, {DENSE}
  }}
  %c, %end = scf.while (%w = %a, %k = %zero) : ({DENSE}, index) -> ({DENSE}, index) {{
    %more = det.cmpi slt, %k, %n : index
    scf.condition(%more) %w, %k : {DENSE}, index
  }} do {{
  ^bb0(%v: {DENSE}, %l: index):
    %next = func.call @squared(%v) : ({DENSE}) -> {DENSE}
    scf.yield %next, %n : {DENSE}, index
  }}
  %flags = det.constant [true, false] : tensor<2xi1>
  func.return %b, %b, %c, %q, %flags : {DENSE}, {DENSE}, {DENSE}, {BLOCKED}, tensor<2xi1>
}}"""


def test_tensors_through_loops_and_calls():
    rng = np.random.default_rng(0)
    x, q = awkward_floats(rng, (3, 5)), random_mx(rng, "nvfp4", (2, 20))
    for iterations in range(4):
        assert isinstance(in_c(CARRIED, x, q, iterations, 9), Returned)


CALLER = """
#include <assert.h>
int main(void) {
  float x[] = {2, 3}, tensor_scale = 1, *b, *again, *c, *scale;
  int8_t codes[8] = {7}, scales[1] = {56}, *codes_out, *scales_out;
  int64_t sizes[8];
  bool *flags;
#define CARRY(columns, n, d, status)                                                            \\
  ace_carry(x, 1, columns, codes, scales, &tensor_scale, 1, 16, n, d, &b, sizes, sizes + 1,     \\
            &again, sizes + 2, sizes + 3, &c, sizes + 4, sizes + 5, &codes_out, &scales_out,    \\
            &scale, sizes + 6, sizes + 7, &flags, status)
  for (int n = 0; n < 4; n++) {
    assert(CARRY(2, n, 9, NULL) == T81_OK && b != again && sizes[1] == 2 && sizes[7] == 16);
    assert(b[1] == (n == 0 ? 3 : n < 3 ? 9 : 81) && codes_out[0] == 7 && flags[0] && !flags[1]);
    void *results[] = {b, again, c, codes_out, scales_out, scale, flags};
    for (int each = 0; each < 7; each++) free(results[each]);
  }
  t81_status status = {0};
  assert(CARRY(2, 5, 3, &status) == T81_DIVISION && status.site->line == 12);
  assert(!strcmp(status.site->file, "??/ \\"é\\".mlir"));
  assert(CARRY(-4, 1, 9, &status) == T81_SHAPE && status.values[0] == -4);
}
""".replace("??/", "?\\?/")


def build(tmp_path, text, *flags):
    (tmp_path / "main.c").write_text(text)
    command = [COMPILER, "-std=c11", *STRICT, "-DFORWARD=0", *flags, "main.c", "-o", "main"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_a_c_caller_sees_no_leak_and_no_undefined_behaviour(tmp_path):
    flags = ["-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
    probe = build(tmp_path, "int main(void) {}", *flags)
    if probe.returncode or subprocess.run(tmp_path / "main").returncode:
        flags = []
    kernel = emit_c(parse_module(CARRIED, '??/ "é".mlir')).text
    assert build(tmp_path, kernel + CALLER, *flags).stderr == ""
    done = subprocess.run(tmp_path / "main", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_fast_math_is_refused(tmp_path):
    kernel = emit_c(parse_module(function("", []), "test.mlir")).text
    assert "needs IEEE arithmetic" in build(tmp_path, kernel, "-c", "-ffast-math").stderr


def test_a_vector_cannot_cross_the_entry():
    with pytest.raises(ProgramError, match="found vector<4xi8>"):
        emit_c(parse_module(function("%v: vector<4xi8>", []), "test.mlir"))


def test_windows():
    memory = np.arange(15, dtype=np.int16).reshape(3, 5)
    for offset, rows in product((-1, 0, 7, 22, 23, 31), (-1, 0, 1, 2**61)):
        in_c(WINDOW, memory, offset, rows)
    in_c(PART_OF_A_NEW_BUFFER, 3, 0x0807060504030201)


def test_tasks():
    assert isinstance(in_c(RELAY, *relay([1, 1, 0], [0, 0, 1])), Returned)
    assert in_c(RELAY, *relay([1, 1], [0, 0])).kind == "hang"
