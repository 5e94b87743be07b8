"""Launches give the same bits and the same first fault on every back end."""

from functools import cache

import numpy as np
import pytest
from support import Faulted, agreed, assert_same_bits, fault_at, kernel_for, lowered, outcome
from xdsl.context import Context

from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.groups.copies import DetGroupCopies
from t81.runtime import Fault

CPU = ("cpu",)
ROW, TILE = "memref<?xi32>", "memref<64xi32>"


def program(body, items="%i < %c32", groups="%g < %c2", shared=f"%tile : {TILE}", buffer=ROW):
    numbers = (0, 1, 2, 3, 4, 5, 8, 16, 31, 32, 64)
    constants = "\n".join(f"%c{n} = det.constant {n} : index" for n in numbers)
    return f"""func.func @main(%in: {buffer}, %out: {buffer}, %n: index) {{
        {constants}
        %one = det.constant 1 : i32
        det.launch {groups} items({items}) shared({shared}) {{
        {body}
        }}
        func.return
    }}"""


def rows(size=64):
    return np.arange(1, size + 1, dtype=np.int32) ** 2, np.zeros(size, np.int32)


PLACE = "%base = det.muli %g, %c32 : index\n%at = det.addi %base, %i : index"


def rotation(clip):
    """Hands values on round the group n times, through a loop and a branch that hold barriers."""
    return program(f"""{PLACE}
        %first = det.load %in[%at] {clip} : {ROW}
        %up = det.addi %i, %c1 : index
        %next = det.remui %up, %c32 : index
        %zero = det.load %tile[%i] : {TILE}
        %last, %sum = det.for %k < %n carry(%v = %first : i32, %s = %zero : i32) {{
          det.store %v, %tile[%i] : {TILE}
          det.barrier
          %taken = det.load %tile[%next] : {TILE}
          %is_second = det.cmpi eq, %k, %c1 : index
          %term = scf.if %is_second -> (i32) {{
            det.barrier
            scf.yield %first : i32
          }} else {{
            scf.yield %v : i32
          }}
          det.barrier
          %t = det.addi %s, %term : i32
          det.yield %taken, %t : i32, i32
        }}
        %both = det.addi %last, %sum : i32
        det.store %both, %out[%at] {clip} : {ROW}""")


@pytest.mark.parametrize("clip", ["clip", ""])
def test_values_live_across_barriers_in_loops_and_branches(clip):
    text, (source, out) = rotation(clip), rows()
    assert ("scf.while" in lowered(text)) == (not clip)
    start = source.reshape(2, 32)
    for count in (0, 1, 4):
        terms = [np.roll(start, 0 if k == 1 else -k, axis=1) for k in range(count + 1)]
        terms[-1] = np.roll(start, -count, axis=1)
        found = agreed(text, source, out, count, backends=CPU).arrays[1]
        assert_same_bits(found, sum(terms).reshape(-1))


def test_a_while_loop_on_shared_memory_and_a_choice_of_buffers():
    text = program(f"""{PLACE}
        %is_low = det.cmpi slt, %i, %c5 : index
        %from = scf.if %is_low -> ({ROW}) {{ scf.yield %in : {ROW} }}
                else {{ scf.yield %out : {ROW} }}
        %count = scf.while (%k = %one) : (i32) -> i32 {{
          %seen = det.load %tile[%c0] : {TILE}
          %limit = det.index_cast %n : index to i32
          %goes_on = det.cmpi slt, %seen, %limit : i32
          det.barrier
          scf.condition(%goes_on) %k : i32
        }} do {{
        ^body(%turn: i32):
          det.store %turn, %tile[%i] : {TILE}
          det.barrier
          %later = det.addi %turn, %one : i32
          scf.yield %later : i32
        }}
        %v = det.load %from[%at] : {ROW}
        %w = det.addi %v, %count : i32
        det.store %w, %out[%at] : {ROW}""")
    source, out = rows()
    expected = np.where(np.arange(64) % 32 < 5, source, 0) + np.int32(4)
    assert_same_bits(agreed(text, source, out, 3, backends=CPU).arrays[1], expected)


def faults(*steps):
    """Step s faults in the item and the group that in[s] names, as 32 × group + item."""
    return {
        f"s{step}": f"""%who{step} = det.load %in[%c{step}] clip : {ROW}
            %other{step} = det.cmpi ne, %who{step}, %me : i32
            det.assert value "step {step}" () %other{step} : i1"""
        for step in steps
    }


ME = f"""{PLACE}
    %me = det.index_cast %at : index to i32
    %a = det.constant 0 : vector<4xi32>
    %b = det.constant 0 : vector<2xi32>"""
DOT = "%d = det.subgroup_dot signed %a, signed %b, %a"
ORDERS = {
    "{s0}\n{s1}\ndet.barrier\n{s2}\n" + DOT + "\n{s3}": [
        ((5, 4, -1, -1), 1),
        ((5, 5, -1, -1), 0),
        ((-1, 31, 0, -1), 1),
        ((-1, -1, 31, 0), 2),
        ((32, -1, -1, 31), 3),
    ],
    # The ends of a loop cut no stretch.
    "{s0}\ndet.for %k < %n {{\n{s1}\ndet.barrier\n{s2}\n}}\n{s3}": [
        ((5, 4, -1, -1), 1),
        ((-1, 31, 0, -1), 1),
        ((-1, -1, 31, 0), 3),
        ((-1, -1, 0, 31), 2),
    ],
    "det.for %k < %n {{\n{s0}\n" + DOT + "\n{s1}\n{s2}\n}}\n{s3}": [
        ((31, 0, -1, -1), 0),
        ((-1, 31, 30, 29), 3),
    ],
}


@pytest.mark.parametrize("body", ORDERS, ids=["straight", "barrier in a loop", "dot in a loop"])
def test_the_first_fault_is_by_group_then_stretch_then_item(body):
    text = program(f"{ME}\n{body.format(**faults(0, 1, 2, 3))}")
    for culprits, first in ORDERS[body]:
        found = agreed(text, np.array(culprits, np.int32), rows()[1], 1, backends=CPU)
        assert found == fault_at(text, "value", f'det.assert value "step {first}"')


WRITE, READ = f"det.store %one, %tile[%i] : {TILE}", f"%v = det.load %tile[%c3] : {TILE}"
LOAD = f"det.group_load %in[%c0] to %tile[] : {ROW}, {TILE}"
STORE = f"det.group_store %out[%c0] from %tile[] : {ROW}, {TILE}"
FILL = f"det.group_for %k < %c64 {{ det.store %one, %tile[%k] : {TILE} }}"
FIRST_WRITES = f"""%is_first = det.cmpi eq, %i, %c0 : index
    scf.if %is_first {{ det.store %one, %tile[%c3] : {TILE} }}"""
RACES = {
    "read after write": (WRITE, READ, "read .* in item .0. and written .* in item .3."),
    "write after read": (READ, WRITE, "read .* in item .0. and written .* in item .3."),
    "a dot orders nothing": (f"{WRITE}\n{DOT}", READ, "written .* item .3. and read .* item .0."),
    "the first reader returns": (f"{READ}\n{DOT}", FIRST_WRITES, "item .31. and written .* .0."),
    "an early read": (LOAD, READ, "written .* in a det.group_load and read .* in item .0."),
    "a late write": (FIRST_WRITES, LOAD, "item .0. and written .* in a det.group_load"),
    "a changed source": (LOAD, f"det.store %one, %in[%i] : {ROW}", "read .* in a det.group_load"),
    "a changed tile": (STORE, WRITE, "read .* in a det.group_store and written"),
    "two copies": (LOAD, STORE, "a det.group_load and read .* in a det.group_store"),
    "an item's own iteration": (FILL, WRITE, "iteration .0. of a det.group_for and written"),
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_in_a_group_goes_away_with_a_barrier(name):
    first, second, saying = RACES[name]
    racing, mended = (
        program(f"{ME}\n{first}\n{between}\n{second}", groups="%g < %c1")
        for between in ("", "det.barrier")
    )
    with pytest.raises(Fault, match=f"expected a barrier between .*{saying}"):
        kernel_for(racing, "oracle")(*rows(), 0)
    assert outcome(kernel_for(racing, "oracle"), *rows(), 0) == fault_at(racing, "race", "det.la")
    kernel_for(mended, "oracle")(*rows(), 0)


def test_an_item_may_use_its_own_elements_across_a_dot():
    own = f"%v = det.load %tile[%i] : {TILE}\ndet.store %v, %out[%at] : {ROW}"
    source, out = rows()
    kernel_for(program(f"{ME}\n{WRITE}\n{DOT}\n{own}\n{WRITE}"), "oracle")(source, out, 0)
    assert out.all()


@pytest.mark.parametrize("write", [f"det.store %one, %out[%i] : {ROW}", STORE])
def test_no_barrier_orders_groups(write):
    text = program(f"det.barrier\n{write}\ndet.barrier")
    with pytest.raises(Fault, match=r"independent groups.* in group \[0\] and .* in group \[1\]"):
        kernel_for(text, "oracle")(*rows(), 0)


BOXES, STAGES = "memref<?x?x16xi32>", "memref<2x4x16xi32>"


def staged(load, store):
    body = f"{load}\ndet.barrier\n{store}"
    return program(body, "%y < %c2, %x < %c16", shared=f"%tile : {STAGES}", buffer=BOXES)


def boxes(height=6):
    source = np.arange(2 * height * 16, dtype=np.int32).reshape(2, height, 16)
    return source, np.zeros_like(source)


def test_group_copies_move_a_box_or_fault():
    text = staged(
        f"det.group_load %in[%g, %n, %c0] to %tile[%c1] : {BOXES}, {STAGES}",
        f"det.group_store %out[%g, %c1, %c0] from %tile[%n] : {BOXES}, {STAGES}",
    )
    source, expected = boxes()
    expected[:, 1:5] = source[:, 1:5]
    assert_same_bits(agreed(text, *boxes(), 1, backends=CPU).arrays[1], expected)
    for start, op in ((3, "load"), (-1, "load"), (2**63 - 1, "load"), (2, "store")):
        found = agreed(text, *boxes(), start, backends=CPU)
        assert found == fault_at(text, "bounds", f"det.group_{op}")


@cache
def with_copies_chosen(text):
    module = parse_module(text, "test.mlir")
    DetGroupCopies().apply(Context(), module)
    return print_module(module, locations=True)


@pytest.mark.parametrize("clip", ["clip", ""])
def test_a_group_for_keeps_its_meaning_as_a_group_copy(clip):
    text = staged(
        f"""det.group_for %r < %c4, %c < %c16 {{
          %row = det.addi %n, %r : index
          %v = det.load %in[%g, %row, %c] {clip} : {BOXES}
          det.store %v, %tile[%c1, %r, %c] : {STAGES}
        }}""",
        f"""det.group_for %r < %c4, %q < %c4 {{
          %c = det.muli %q, %c4 : index
          %w = det.load %tile[%c1, %r, %c] : {STAGES}, vector<4xi32>
          det.store %w, %out[%g, %r, %c] : {BOXES}, vector<4xi32>
        }}""",
    )
    chosen = with_copies_chosen(text)
    assert "det.group_load" in chosen and "det.group_store" in chosen
    for start in (0, 2, 3, -1):
        found = agreed(chosen, *boxes(), start, backends=("oracle",), reference=text)
        assert isinstance(found, Faulted) == (not clip and start in (3, -1))


@pytest.mark.parametrize(
    ("items", "shape"),
    [((2, 16), (5, 16)), ((3, 5), (4, 8)), ((32,), (3, 5)), ((2, 2, 4), (31, 1)), ((1, 1), (2, 3))],
)
def test_each_iteration_is_dealt_once(items, shape):
    grid = "memref<?x?xi32>"
    body = f"""det.group_for %r < %c{shape[0]}, %c < %c{shape[1]} {{
        %v = det.load %out[%r, %c] : {grid}
        %w = det.addi %v, %one : i32
        det.store %w, %out[%r, %c] : {grid}
    }}"""
    ranges = ", ".join(f"%i{dim} < %c{count}" for dim, count in enumerate(items))
    text, zeros = program(body, ranges, "%g < %c1", buffer=grid), np.zeros(shape, np.int32)
    found = agreed(with_copies_chosen(text), zeros, zeros, 0, backends=["oracle"], reference=text)
    assert_same_bits(found.arrays[1], zeros + 1)


@pytest.mark.parametrize(
    ("signs", "clip"),
    [
        (("signed", "unsigned"), "clip"),
        (("unsigned", "signed"), ""),
        (("signed", "signed"), "clip"),
    ],
)
def test_subgroup_dots_are_matrix_products(signs, clip):
    held = "memref<?x?xi32>"
    body = f"""
        %at = det.muli %run, %c32 : index
        %i = det.addi %at, %lane : index
        %a = det.load %in[%i, %c0] {clip} : {held}, vector<4xi32>
        %b = det.load %in[%i, %c4] {clip} : {held}, vector<2xi32>
        %c = det.load %out[%i, %c0] {clip} : {held}, vector<4xi32>
        %sum = det.for %k < %n carry(%so_far = %c : vector<4xi32>) {{
          %d = det.subgroup_dot {signs[0]} %a, {signs[1]} %b, %so_far
          det.yield %d : vector<4xi32>
        }}
        det.store %sum, %out[%i, %c0] {clip} : {held}, vector<4xi32>"""
    text = program(body, "%run < %c2, %lane < %c32", "%g < %c1", buffer=held)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 256, shape, np.uint8) for shape in ((2, 16, 32), (2, 32, 8)))
    c = rng.choice(np.array([2**31 - 1, -(2**31), 7], np.int32), (2, 16, 8))
    left, right = (
        side.view(np.int8 if sign == "signed" else np.uint8).astype(np.int32)
        for side, sign in zip((a, b), signs, strict=True)
    )
    words, start, expected = [], [], []
    for run, g, t in np.ndindex(2, 8, 4):
        low, high = slice(4 * t, 4 * t + 4), slice(16 + 4 * t, 20 + 4 * t)
        of_a = [a[run, g, low], a[run, g + 8, low], a[run, g, high], a[run, g + 8, high]]
        words.append(np.concatenate([*of_a, b[run, low, g], b[run, high, g]]).view("<i4"))
        places = run, [g, g, g + 8, g + 8], [2 * t, 2 * t + 1] * 2
        start.append(c[places])
        expected.append((c + 3 * (left @ right))[places])
    found = agreed(text, np.array(words), np.array(start), 3, backends=CPU)
    assert_same_bits(found.arrays[1], np.array(expected))


def test_a_hundred_barriers_in_a_row_compile():
    step = f"det.store %one, %out[%at] : {ROW}\ndet.barrier\n"
    assert agreed(program(f"{PLACE}\n{step * 105}"), *rows(), 0, backends=CPU).arrays[1].all()


def test_transfers_are_copies_of_every_bit():
    matrix = "memref<?x3xf32>"
    text = f"""func.func @main(%x: {matrix}) -> tensor<?x3xf32> {{
        %c0 = det.constant 0 : index
        %two = det.constant 2.0 : f32
        %there = det.upload %x : {matrix}
        det.store %two, %x[%c0, %c0] clip : {matrix}
        %back = det.download %there : {matrix}
        det.store %two, %there[%c0, %c0] clip : {matrix}
        %rows = det.dim %back[0] : {matrix}
        %result = det.seal(%rows) %back : {matrix} to tensor<?x3xf32>
        func.return %result : tensor<?x3xf32>
    }}"""
    for count in (0, 11):
        nans = (np.arange(count * 3, dtype=np.uint32) + 0xFF800001).view(np.float32).reshape(-1, 3)
        assert_same_bits(agreed(text, nans, backends=CPU).results, nans)


@pytest.mark.parametrize(("first", "after"), [("det.launch", "func.return"), ("%up =", "%up =")])
def test_a_launch_in_tasks_and_tasks_in_a_launch(first, after):
    tasks = """%turns = det.alloc() : memref<1xi64>
        %nothing = det.constant 0 : i64
        det.tasks %task < %c1 {
        det.await %turns[%c0] >= %nothing : memref<1xi64>"""
    text = rotation("").replace(first, f"{tasks}\n{first}").replace(after, f"}}\n{after}")
    agreed(text, *rows(), 2, backends=CPU, reference=rotation(""))
