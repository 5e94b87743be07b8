"""A graph gives the results and the first fault of its launches in order, on any schedule."""

import runpy
import signal
import threading
import time
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from pto_support import EXAMPLES
from support import assert_same_bits

from t81.dialects.source.parser import parse_module
from t81.runtime import Fault, TaskFault, TileGraph, compile, native
from t81.runtime.pto.scheduler import Scheduler

PITCH = 32
SCHEDULES = [{"threads": 1}, {"threads": 3}, *({"threads": n, "shuffle": n} for n in (1, 2, 4))]

# y = y / 2 + x on 8 columns. Block b takes rows b, b + step and so on.
BLEND = parse_module(
    """
!all = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<1x8xf32>
!row = !pto.tile_buf<vec, 1x8xf32>
func.func @blend(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %rows: index, %step: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %pitch = arith.constant 32 : index
  %half = arith.constant 0.5 : f32
  %b64 = pto.get_block_idx
  %b = arith.index_cast %b64 : i64 to index
  %xs = pto.make_tensor_view %x, shape = [%rows, %c8], strides = [%pitch, %c1] : !all
  %ys = pto.make_tensor_view %y, shape = [%rows, %c8], strides = [%pitch, %c1] : !all
  %u = pto.alloc_tile : !row
  %v = pto.alloc_tile : !row
  scf.for %r = %b to %rows step %step {
    %xr = pto.partition_view %xs, offsets = [%r, %c0], sizes = [%c1, %c8] : !all -> !part
    %yr = pto.partition_view %ys, offsets = [%r, %c0], sizes = [%c1, %c8] : !all -> !part
    pto.tload ins(%xr : !part) outs(%u : !row)
    pto.tload ins(%yr : !part) outs(%v : !row)
    pto.tmuls ins(%v, %half : !row, f32) outs(%v : !row)
    pto.tadd ins(%v, %u : !row, !row) outs(%v : !row)
    pto.tstore ins(%v : !row) outs(%yr : !part)
  }
  return
}""",
    "kernel.pto",
)

# Sets words[1], and then words[2] as many times as words[0] says.
SPIN = parse_module(
    """
func.func @spin(%words: !pto.ptr<i64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %count = pto.load_scalar %words[%c0] : !pto.ptr<i64> -> i64
  pto.store_scalar %count, %words[%c1] : !pto.ptr<i64>, i64
  %trips = arith.index_cast %count : i64 to index
  scf.for %i = %c0 to %trips step %c1 {
    pto.store_scalar %count, %words[%c2] : !pto.ptr<i64>, i64
  }
  return
}""",
    "kernel.pto",
)

# y[at[b] + b] = 1 in block b, so that the contents of `at` decide whether blocks collide.
MARK = parse_module(
    """
func.func @mark(%at: !pto.ptr<f32>, %y: !pto.ptr<f32>) {
  %one = arith.constant 1.0 : f32
  %b64 = pto.get_block_idx
  %b = arith.index_cast %b64 : i64 to index
  %float = pto.load_scalar %at[%b] : !pto.ptr<f32> -> f32
  %integer = arith.fptosi %float : f32 to i32
  %shift = arith.index_cast %integer : i32 to index
  %place = arith.addi %shift, %b : index
  pto.store_scalar %one, %y[%place] : !pto.ptr<f32>, f32
  return
}""",
    "kernel.pto",
)


def matrices(count, rows=8):
    return np.random.default_rng(0).standard_normal((count, rows, PITCH), np.float32)


def corner(matrix, row=0, col=0):
    return matrix.reshape(-1)[row * PITCH + col :]


def blend(graph, x, y, rows=8, blocks=2, **options):
    return graph.launch(BLEND, x, y, rows, blocks, blocks=blocks, **options)


def ancestors(graph):
    found = []
    for task in range(len(graph)):
        direct = graph.predecessors(task)
        found.append(set(direct).union(*(found[each] for each in direct)))
    return found


@pytest.mark.parametrize("most_uses", [128, 2])
def test_random_graphs_give_the_results_of_submission_order(most_uses, monkeypatch):
    monkeypatch.setattr("t81.runtime.pto.hazards._MAX_USES", most_uses)
    rng, graph = np.random.default_rng(most_uses), TileGraph()
    arrays, expected, masks = matrices(5), matrices(5), []
    for _ in range(60):
        source, target = rng.permutation(5)[:2]
        rows, blocks = int(rng.integers(1, 5)), int(rng.integers(1, 6))
        (i, j), (p, q) = rng.integers(0, [5, 25], (2, 2))
        x, y = np.s_[source, i : i + rows, j : j + 8], np.s_[target, p : p + rows, q : q + 8]
        blend(graph, corner(arrays[source], i, j), corner(arrays[target], p, q), rows, blocks)
        expected[y] = expected[y] * np.float32(0.5) + expected[x]
        touched, written = np.zeros((2, *arrays.shape), bool)
        touched[x] = touched[y] = written[y] = True
        masks.append((touched, written))
    before = ancestors(graph)
    for (first, one), (second, other) in combinations(enumerate(masks), 2):
        if (one[0] & other[1]).any() or (one[1] & other[0]).any():
            assert first in before[second]
    for schedule in [*SCHEDULES, {"backend": "oracle", "shuffle": 1}]:
        arrays[...] = matrices(5)
        graph.run(**schedule)
        assert_same_bits(arrays, expected)


def test_only_conflicts_and_events_order_tasks():
    graph, (a, b, c, d) = TileGraph(), matrices(4)
    left, right = blend(graph, a, corner(b)), blend(graph, a, corner(b, 0, 8))
    reader, overwriter = blend(graph, b, c), blend(graph, d, a)
    apart = blend(graph, *matrices(2), after=[left])
    everything, some = graph.event(), graph.event([right, apart])
    assert [graph.predecessors(task) for task in range(len(graph))] == [
        *((), (), (left, right), (left, right), (left,)),
        *((reader, overwriter, apart), (right, apart)),
    ]
    assert graph.predecessors(blend(graph, *matrices(2), after=[everything])) == (everything,)
    assert some == everything + 1
    graph.run(shuffle=0)


def test_a_kernel_is_loaded_once_for_all_block_counts(monkeypatch):
    loads, obtain = [], native._obtain
    monkeypatch.setattr(native, "_obtain", lambda *given: loads.append(given) or obtain(*given))
    graph = TileGraph()
    for blocks in (1, 2, 7):
        blend(graph, *matrices(2), blocks=blocks)
    graph.run()
    assert len(loads) == 1


def test_a_lone_launch_runs_its_blocks_on_the_scheduler():
    kernel, (x, y) = compile(BLEND, blocks=8, threads=3), matrices(2)
    expected = y[:, :8] * np.float32(0.5) + x[:, :8]
    kernel(x, y, 8, 8)
    assert_same_bits(y[:, :8], expected)


def test_blocks_that_add_atomically_keep_their_order():
    path, x = EXAMPLES / "spmd_colsum.pto", matrices(16).reshape(-1, 64)
    expected, total = np.zeros((2, 64), np.float32)
    compile(path, "oracle", blocks=8)(x, expected, len(x))
    graph = TileGraph()
    graph.launch(path, x, total, rows=len(x), blocks=8)
    for schedule in SCHEDULES:
        total[...] = 0
        graph.run(**schedule)
        assert_same_bits(total, expected)


@pytest.mark.parametrize("schedule", [*SCHEDULES, {"backend": "oracle", "shuffle": 3}], ids=str)
def test_the_lowest_fault_wins_and_its_dependants_do_not_run(schedule):
    graph, arrays, before = TileGraph(), matrices(8), matrices(8)
    for _ in range(5):
        blend(graph, arrays[0], arrays[1])
        before[1, :, :8] = before[1, :, :8] * np.float32(0.5) + before[0, :, :8]
    racing = graph.launch(BLEND, arrays[1], arrays[2], 8, 1, blocks=2)
    blend(graph, arrays[2], arrays[3])
    blend(graph, arrays[4], arrays[5], after=[graph.event([racing])])
    blend(graph, arrays[6], arrays[7], rows=9)
    with pytest.raises(TaskFault) as caught:
        graph.run(**schedule)
    assert (caught.value.task, caught.value.kind) == (racing, "race")
    assert_same_bits(arrays[1::2][:3], before[1::2][:3])


def test_a_launch_that_data_steers_is_checked_on_each_run_when_its_inputs_are_ready():
    graph, (x, at, y) = TileGraph(), np.zeros((3, 1, PITCH), np.float32)
    blend(graph, x, at, rows=1)
    graph.launch(MARK, at, y, blocks=2)
    x[0, :2] = 2, 4
    graph.run()
    assert list(np.flatnonzero(y)) == [2, 5]
    x[0, :2] = 3, 1
    with pytest.raises(TaskFault, match="race"):
        graph.run()


def test_overlapping_arguments_are_checked_for_races_between_blocks():
    graph, (a,) = TileGraph(), matrices(1)
    expected = a[:, :8] * np.float32(0.5) + a[:, :8]
    blend(graph, a, a)
    shifted = blend(graph, corner(a), corner(a, 1), rows=4, after=[graph.event()])
    with pytest.raises(TaskFault, match="race") as caught:
        graph.run(shuffle=0)
    assert caught.value.task == shifted
    assert_same_bits(a[5:, :8], expected[5:])


def spin_until(graph, action):
    """Adds an endless task, and calls `action` from another thread once that is running."""
    words = np.array([1 << 62, 0, 0])
    graph.launch(SPIN, words)

    def act():
        while not words[1]:
            time.sleep(0.001)
        action()

    threading.Thread(target=act, daemon=True).start()


@pytest.mark.parametrize("backend", ["cpu", "oracle"])
def test_ctrl_c_and_cancel_end_a_run(backend):
    main = threading.get_ident()
    spin_until(graph := TileGraph(backend), lambda: signal.pthread_kill(main, signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        graph.run()
    spin_until(graph := TileGraph(backend), graph.cancel)
    with pytest.raises(Fault) as caught:
        graph.run()
    assert caught.value.kind == "cancelled"


def test_a_fault_stops_a_later_task_that_is_running():
    has_started, was_cancelled = threading.Event(), threading.Event()

    def failing(cores, cancellation):
        assert has_started.wait(60)
        raise Fault("value", "first")

    def endless(cores, cancellation):
        cancellation.call_when_set(was_cancelled.set)
        has_started.set()
        assert was_cancelled.wait(60)
        raise Fault("cancelled", "second")

    task, error = Scheduler([failing, endless], [(), ()], 2).run(as_a_core=True)
    assert (task, error.args, was_cancelled.is_set()) == (0, ("value", "first"), True)


def test_a_shuffle_reorders_parts_and_the_lowest_still_fails_first():
    def outcome(rank):
        ran = []

        def part(number):
            def run(cancellation):
                ran.append(number)
                if number in (3, 6):
                    raise Fault("value", str(number))

            return run

        scheduler = Scheduler([lambda *_: [part(each) for each in range(8)]], [()], 1, rank)
        return scheduler.run(as_a_core=True).error.message, ran

    assert outcome(None) == ("3", [0, 1, 2, 3])
    assert outcome(iter(range(0, -9, -1)).__next__) == ("3", [7, 6, 5, 4, 3, 2, 1, 0])


def test_what_a_graph_refuses():
    graph, (a, b) = TileGraph(), matrices(2)
    with pytest.raises(Fault, match="'x', found one that would be copied"):
        blend(graph, a[:, :8], b)
    with pytest.raises(ValueError, match="one of 0 tasks, found 0"):
        blend(graph, a, b, after=[0])
    with pytest.raises(ValueError, match="blocks, found 0"):
        blend(graph, a, b, blocks=0)
    assert not len(graph)
    graph.run()


@cache
def transformer():
    layer = runpy.run_path(str(EXAMPLES / "transformer" / "layer.py"))
    x, weights = layer["random_layer"](tokens=128, width=128, hidden=64)
    y = layer["add_layer"](graph := TileGraph(), x, weights)
    return layer, graph, x, weights, y


def test_the_transformer_layer():
    layer, graph, x, weights, y = transformer()
    graph.run(backend="oracle")
    expected, given = y.copy(), x.copy()
    assert np.abs(y - layer["reference"](x.astype(np.float64), weights)).max() <= layer["TOLERANCE"]
    for schedule in SCHEDULES:
        # Another input first, so that a task that ran too early would find stale numbers.
        for x[...] in (-given, given):
            graph.run(**schedule)
        assert_same_bits(y, expected)


def test_the_transformers_heads_are_independent():
    _, graph, *_ = transformer()
    first_head, second_head = {4, 5, 6}, 9
    assert first_head.isdisjoint(ancestors(graph)[second_head])
    assert first_head | {second_head} <= ancestors(graph)[second_head + 1]
