"""Vectors, fusion and threads never show: not in a result, and not in which fault comes first."""

import random

import numpy as np
import pytest
from sampling import seeds
from support import (
    COMPILED,
    agreed,
    assert_same_bits,
    fault_at,
    kernel_for,
    lowered,
    on_compiled_backends,
    on_every_backend,
)

from t81.runtime import Fault

ROW = "memref<?xi32>"
MANY = 3_000_000
"""Iterations that make work enough for several threads."""


def main(body, more=""):
    return f"""
func.func @main(%a: {ROW}, %b: {ROW}, %n: index) {{
  %zero = det.constant 0 : index
  %one = det.constant 1 : index
  %unit = det.constant 1 : i32
  {body}
  return
}}
{more}"""


def increment(source, target, clause=""):
    return f"""det.parallel %i < %n {clause} {{
    %next = det.addi %i, %one : index
    %x = det.load {source} : {ROW}
    %y = det.addi %x, %unit : i32
    det.store %y, {target} : {ROW}
  }}"""


def numbers(count):
    return np.arange(count, dtype=np.int32) * 3


def test_an_independent_loop_gets_vectors_and_threads():
    text = main(increment("%a[%i]", "%b[%i]"))
    assert "vector<" in lowered(text) and "threads(" in lowered(text)
    for count in (-1, 0, 1, 8, 37):
        agreed(text, numbers(40), numbers(40), count)
    a, b = numbers(MANY), numbers(MANY)
    kernel_for(text)(a, b, MANY - 1)
    assert_same_bits(b, np.append(a[:-1] + 1, a[-1]))


CALL = f"""func.func private @shift(%p: {ROW}, %q: {ROW}, %n: index) {{
  %one = det.constant 1 : index
  %unit = det.constant 1 : i32
  {increment("%p[%i]", "%q[%next]")}
  return
}}"""
LOTS = "%lots = det.constant 1000000000000 : index\n"
THROUGH_C = increment("%a[%i]", "%c[%next]")
# In each, every element of %a becomes its predecessor plus one.
CHAINS = {
    "direct": main(increment("%a[%i]", "%a[%next]")),
    "asking for threads": main(LOTS + increment("%a[%i]", "%a[%next]", "threads(%lots)")),
    "call": main(f"func.call @shift(%a, %a, %n) : ({ROW}, {ROW}, index) -> ()", CALL),
    "view": main(f"""%size = det.addi %n, %one : index
        %c = det.view %a(%size) : {ROW} to {ROW}
        {THROUGH_C}"""),
    "branch": main(f"""%some = det.cmpi sgt, %n, %zero : index
        %c = scf.if %some -> ({ROW}) {{ scf.yield %a : {ROW} }} else {{ scf.yield %b : {ROW} }}
        {THROUGH_C}"""),
    "carried": main(f"""%c = det.for %k < %one carry(%p = %b : {ROW}) {{ det.yield %a : {ROW} }}
        {THROUGH_C}"""),
    "returned": main(
        f"%c = func.call @same(%a) : ({ROW}) -> {ROW}\n{THROUGH_C}",
        f"func.func private @same(%p: {ROW}) -> {ROW} {{ return %p : {ROW} }}",
    ),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_racy_loop_runs_in_index_order(chain):
    with pytest.raises(Fault, match="expected independent iterations"):
        kernel_for(CHAINS[chain], "oracle")(numbers(9), numbers(9), 8)
    a = np.zeros(MANY, np.int32)
    kernel_for(CHAINS[chain])(a, numbers(1), MANY - 1)
    assert_same_bits(a, np.arange(MANY, dtype=np.int32))


@on_compiled_backends
def test_overlapping_arguments_run_in_index_order(backend):
    memory = np.zeros(MANY, np.int32)
    kernel_for(main(increment("%a[%i]", "%b[%i]")), backend)(memory[:-1], memory[1:], MANY - 1)
    assert_same_bits(memory, np.arange(MANY, dtype=np.int32))


@on_every_backend
def test_overlapping_arguments_are_not_fused(backend):
    text = main(increment("%a[%i]", "%a[%i]") + increment("%b[%i]", "%b[%i]")).replace(
        "%y = det.addi %x, %unit", "%y = det.muli %x, %x", 1
    )
    memory = numbers(41)
    kernel_for(text.replace("] :", "] clip :"), backend)(memory[:-1], memory[1:], 40)
    assert memory[1:-1].tolist() == (numbers(41)[1:-1] ** 2 + 1).tolist()


@pytest.mark.parametrize(
    ("second", "loops"),
    [(("%a[%i]", "%b[%i]"), 1), (("%a[%next]", "%b[%i]"), 2), (("%b[%i]", "%a[%next]"), 2)],
)
def test_loops_fuse_only_without_a_dependence_across_iterations(second, loops):
    text = main(increment("%a[%i]", "%a[%i]") + increment(*second)).replace("] :", "] clip :")
    # Vectorizing makes two loops of each.
    assert lowered(text).count("det.parallel") == 2 * loops
    agreed(text, numbers(40), numbers(40), 39)


def test_a_late_fault_of_one_loop_precedes_an_early_one_of_the_next():
    text = main(increment("%a[%i] ", "%a[%i]") + increment("%b[%i]", "%b[%i]"))
    assert agreed(text, numbers(30), numbers(2), 40) == fault_at(
        text, "bounds", "%x = det.load %a[%i] "
    )


def test_the_lowest_iteration_faults_first_across_lanes():
    text = main(increment("%a[%i]", "%b[%i]"))
    load, store = (fault_at(text, "bounds", op) for op in ("%x = det.load", "det.store"))
    for a, b in ((20, 19), (19, 19), (18, 19), (16, 15), (1, 0), (0, 0)):
        assert agreed(text, numbers(a), numbers(b), 64) == (store if b < a else load)


CHECKED = main(f"""det.parallel %i < %n {{
    %x = det.load %a[%i] clip : {ROW}
    %y = det.load %b[%i] clip : {ROW}
    %a_fits = det.cmpi ne, %x, %unit : i32
    %b_fits = det.cmpi ne, %y, %unit : i32
    det.assert value "in a at {{}}" (%i) %a_fits : i1
    det.assert shape "in b at {{}}" (%i) %b_fits : i1
  }}""")


@on_compiled_backends
def test_the_lowest_iteration_faults_first_across_threads(backend):
    assert "threads(" in lowered(CHECKED)
    for first in (0, 23_000, MANY // 2 + 1, MANY - 2):
        a, b = np.zeros((2, MANY), np.int32)
        a[first + 1 :], b[first] = 1, 1
        with pytest.raises(Fault, match=f"in b at {first}$"):
            kernel_for(CHECKED, backend)(a, b, MANY)


def test_an_early_fault_does_not_wait_for_a_share_of_a_long_loop():
    a, b = np.zeros((2, MANY), np.int32)
    b[-1] = 1
    with pytest.raises(Fault, match=f"in b at {MANY - 1}$"):
        kernel_for(CHECKED)(a, b, 10**15)


def test_assertions_without_values_keep_their_order_too():
    text = CHECKED.replace(' at {}" (%i)', '" ()')
    a, b = np.zeros((2, 32), np.int32)
    a[2], b[1] = 1, 1
    assert agreed(text, a, b, 32) == fault_at(text, "shape", "det.assert shape")


def test_a_grid_is_split_between_threads_in_mid_row():
    text = """
    func.func @main(%out: memref<?x?x?xindex>, %l: index, %m: index, %n: index) {
      det.parallel %i < %l, %j < %m, %k < %n {
        %old = det.load %out[%i, %j, %k] : memref<?x?x?xindex>
        %quotient = det.divui %k, %l : index
        %mixed = det.xori %j, %quotient : index
        %sum = det.addi %mixed, %i : index
        %new = det.addi %old, %sum : index
        det.store %new, %out[%i, %j, %k] : memref<?x?x?xindex>
      }
      return
    }"""
    out = np.zeros((3, 7, 50_021), np.int64)
    kernel_for(text)(out, *out.shape)
    i, j, k = np.indices(out.shape)
    assert_same_bits(out, (j ^ k // 3) + i)
    agreed(text, out[:, :, :3], -2, -2, 3)


class RandomLoops:
    """Loops over affine places, as written and with each parallel loop made an ordered one."""

    BUFFERS = (("%a", "?"), ("%b", "?"), ("%c", "?x?"), ("%d", "6x24"), ("%t", "?"))

    def __init__(self, seed):
        self._random, self._lines, self._count = random.Random(seed), [], 0
        for _ in range(self._random.randint(1, 3)):
            self._loop([], ["%seven"])
        header = ", ".join(f"{name}: memref<{shape}xi32>" for name, shape in self.BUFFERS[:-1])
        self.text, self.in_order = (
            "\n".join(
                [
                    f"func.func @main({header}, %m: index, %n: index) {{",
                    *(f"%c{value + 1} = det.constant {value} : index" for value in range(-1, 17)),
                    "%seven = det.constant 7 : i32",
                    f"%t = det.alloc(%n) : {ROW}",
                    *(line if isinstance(line, str) else line[form] for line in self._lines),
                    "return\n}",
                ]
            )
            for form in range(2)
        )

    def _name(self):
        self._count += 1
        return f"%v{self._count}"

    def _define(self, op):
        self._lines.append(f"{(name := self._name())} = {op}")
        return name

    def _constant(self, *choices):
        return f"%c{self._random.choice(choices) + 1}"

    def _loop(self, variables, values):
        pick = self._random.choice
        counts = pick([["%n"]] * 4 + [["%m", "%n"], ["%c17"], ["%c4", "%c9"], ["%m"]])
        own = [self._name() for _ in counts]
        ranges = [f"{variable} < {count}" for variable, count in zip(own, counts, strict=True)]
        ordered = " ".join(f"det.for {each} {{" for each in ranges), "}" * len(ranges)
        parallel = f"det.parallel {', '.join(ranges)} {{", "}"
        opening, closing = zip(pick([parallel] * 7 + [ordered]), ordered, strict=True)
        self._lines.append(opening)
        self._body([*variables, *own], list(values), depth=len(variables))
        self._lines.append(closing)

    def _body(self, variables, values, depth):
        pick = self._random.choice
        for _ in range(self._random.randint(1, 4)):
            kind = pick(["load"] * 5 + ["arithmetic", "index", "store", "nest"])
            if kind == "load":
                values.append(self._define(f"det.load {self._place(variables)}"))
            elif kind == "index":
                values.append(self._define(f"det.index_cast {pick(variables)} : index to i32"))
            elif kind == "store":
                self._lines.append(f"det.store {pick(values)}, {self._place(variables)}")
            elif kind == "nest" and depth < 1:
                pick([self._loop, self._sum, self._branch])(variables, values)
            op = pick(["addi", "subi", "muli", "xori"] * 4 + ["divui"])
            values.append(self._define(f"det.{op} {pick(values)}, {values[-1]} : i32"))
        self._lines.append(f"det.store {values[-1]}, {self._place(variables)}")

    def _sum(self, variables, values):
        step, carried = self._name(), self._name()
        total = self._define(f"det.for {step} < %m carry({carried} = {values[-1]} : i32) {{")
        term = self._define(f"det.load {self._place([step, *variables])}")
        self._lines.append(
            f"det.yield {self._define(f'det.subi {term}, {carried} : i32')} : i32 }}"
        )
        values.append(total)

    def _branch(self, variables, values):
        tested = self._random.choice([*variables, "%m", "%m"])
        self._lines.append(f"scf.if {self._define(f'det.cmpi sgt, {tested}, %c3 : index')} {{")
        self._body(variables, list(values), depth=1)
        self._lines.append("}")

    def _place(self, variables):
        name, shape = self._random.choice(self.BUFFERS)
        rows = [self._index(["%c1", *variables][-2], variables)] if "x" in shape else []
        indices = ", ".join([*rows, self._index(variables[-1], variables)])
        return f"{name}[{indices}] {self._random.choice(['', 'clip'])} : memref<{shape}xi32>"

    def _index(self, variable, variables):
        pick = self._random.choice
        if self._random.random() < 0.7:
            return variable
        scaled = pick([variable] * 3 + variables)
        if self._random.random() < 0.3:
            scaled = self._define(f"det.muli {scaled}, {self._constant(-1, 0, 2, 8)} : index")
        offset = pick([self._constant(-1, 0, 1, 1, 2, 8), pick([*variables, "%m"])])
        return self._define(f"det.{pick(['addi', 'addi', 'subi'])} {scaled}, {offset} : index")


@pytest.mark.parametrize("seed", seeds(16, full=40))
def test_random_loops(seed):
    loops, rng = RandomLoops(seed), np.random.default_rng(seed)
    for length, rows, m, n in ((200, 40, 3, 19), (21, 4, 2, 21), (13, 2, 4, 17), (30, 30, 1, 8)):
        shapes = (length, length + 1, (rows, length), (6, 24))
        buffers = [rng.integers(1, 1 << 31, shape, np.int32) for shape in shapes]
        backend = COMPILED[seed % 2]
        agreed(loops.text, *buffers, m, n, backends=[backend], reference=loops.in_order)
