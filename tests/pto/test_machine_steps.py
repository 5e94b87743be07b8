"""The data-free machine, on steps that no program stands behind."""

import pytest
from machine_support import (
    ARRAYS,
    MIXED,
    SYNCALL,
    VECTOR,
    flag,
    matrix,
    replay,
    stream,
    tile,
    work,
)
from support import run_python

from t81.dialects.diagnostics import Fault
from t81.dialects.pto_machine.actions import (
    Access,
    Await,
    Barrier,
    GetToken,
    ReleaseToken,
    Signal,
    Work,
)
from t81.dialects.pto_machine.targets import A5
from t81.interpreter.pto.machine import Argument, Machine, Site, Step, ledger

LOAD, USE = work("MTE2", write=tile()), work("V", read=tile())
LONG, SHORT = tile(rows=16), tile(rows=15)


def fault_of(*cores, **options):
    with pytest.raises(Fault) as raised:
        replay(*cores, **options)
    return raised.value


def races(*cores, **options):
    try:
        replay(*cores, **options)
    except Fault as fault:
        assert fault.kind == "race", fault
        return True
    return False


def test_the_machine_loads_no_xdsl():
    script = "import sys, t81.interpreter.pto.machine; print('xdsl' in sys.modules)"
    assert run_python(script) == "False"


def test_a_race_names_both_ops_the_bytes_and_an_unused_flag():
    fault = fault_of([*flag("MTE2", "V"), LOAD, work("V", read=tile(1024))])
    assert (fault.kind, fault.position.line) == ("race", 4)
    assert fault.message == (
        "expected pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>] after line 3 and its "
        "pto.wait_flag before line 4, found a race: pto.op at line 4 on PIPE_V reads bytes 1024 to "
        "2047 of vec memory, which pto.tload at line 3 on PIPE_MTE2 writes"
    )


@pytest.mark.parametrize(
    ("between", "is_race"),
    [
        (flag("MTE2", "V"), False),
        (flag("V", "MTE2"), True),
        ((*flag("MTE2", "MTE3"), *flag("MTE3", "V")), False),
        ((*flag("MTE3", "V"), *flag("MTE2", "MTE3")), True),
        (flag("MTE2", "S"), False),
        ([Barrier("ALL")], False),
        ([Barrier("MTE2"), Barrier("V")], True),
        ([ReleaseToken("MTE2", 3, 0), GetToken("V", 3, 0)], False),
        ([ReleaseToken("MTE2", 3, 0), GetToken("V", 4, 0)], True),
        ([GetToken("V", 3, 0), ReleaseToken("MTE2", 3, 0)], True),
        ([ReleaseToken("MTE2", 3, 0), GetToken("V", 3, 1)], True),
        ([ReleaseToken("MTE2", 3, 0), ReleaseToken("MTE3", 3, 1), GetToken("V", 3, 0)], False),
    ],
)
def test_what_orders_two_pipes(between, is_race):
    assert races([LOAD, *between, USE]) == is_race


def test_later_ops_follow_scalar_work_but_not_the_reverse():
    assert not races([work("S", write=tile()), USE])
    assert races([USE, work("S", write=tile())])


def test_a_core_without_flags_keeps_program_order():
    stored, loaded = work("MTE3", write=matrix(0, 0, 8, 8)), work("MTE2", read=matrix(0, 0, 8, 8))
    assert not races([LOAD, USE, stored, loaded], flagged=(False, False))
    assert races([stored, loaded])


@pytest.mark.parametrize("pipe", ["S", "V", "M", "MTE1", "MTE3", "FIX"])
@pytest.mark.parametrize(("target", "ordered"), [("a2a3", ["S"]), ("a5", ["S", "V", "M"])])
def test_hazards_within_a_pipe(pipe, target, ordered):
    first, second = work(pipe, write=tile()), work(pipe, read=tile())
    assert races([first, second], target=target) == (pipe not in ordered)
    assert not races([first, Barrier(pipe), second], target=target)
    if pipe not in ordered:
        assert f"pto.barrier <PIPE_{pipe}> before line 2" in fault_of([first, second]).message


def test_two_loads_may_write_one_tile():
    assert not races([LOAD, LOAD])


@pytest.mark.parametrize(
    ("first", "second", "is_race"),
    [
        (work("V", write=LONG), work("V", read=LONG), False),
        (work("V", read=LONG, write=LONG), work("V", read=LONG, write=LONG), False),
        (work("V", write=SHORT), work("V", read=SHORT), True),
        (work("V", write=LONG), work("V", read=tile(rows=17)), True),
        (work("V", write=LONG), work("V", write=LONG), True),
        (work("V", read=LONG), work("V", read=LONG, write=LONG), True),
        (Work("V", (Access("write", LONG, "tmp"),)), work("V", read=LONG), True),
    ],
)
def test_a_long_vector_chain_needs_no_barrier(first, second, is_race):
    assert races([first, second]) == is_race


def test_a_wait_before_its_set_holds_only_its_pipe():
    raised, awaited = flag("MTE2", "V")
    order = []
    steps = [
        step._replace(perform=lambda line=step.site.position.line: order.append(line))
        for step in stream([awaited, USE, LOAD, raised, work("S")])
    ]
    machine = Machine(A5, VECTOR, 1, ARRAYS, (True, True))
    machine.run([iter(steps)])
    assert order == [3, 2, 5]
    assert machine.out_of_order.position.line == 3
    assert replay([awaited, USE, work("MTE2", write=tile(4096)), raised]).out_of_order is None


def test_a_token_waits_for_a_release_that_is_held_up():
    raised, awaited = flag("S", "MTE2")
    handover = [awaited, LOAD, ReleaseToken("MTE2", 0, 0), GetToken("V", 0, 0), USE]
    assert replay([*handover, raised]).out_of_order is None
    assert "PIPE_V waits in pto.op at line 4 for a release" in fault_of(handover).message


def test_a_wait_on_the_scalar_unit_hangs_at_once():
    raised, awaited = flag("V", "S")
    fault = fault_of([awaited, raised])
    assert (fault.kind, fault.position.line) == ("hang", 1)


def test_unbalanced_flags():
    raised, awaited = flag("MTE2", "V")
    assert "left set" in fault_of([raised]).message
    assert "the kernel has ended" in fault_of([awaited]).message
    assert "set twice" in fault_of([raised, raised, awaited, awaited]).message


def test_sets_that_alternate_with_their_waits_are_kept_apart():
    (raised, awaited), (go, held) = flag("MTE2", "V"), flag("S", "V")
    assert not races([held, raised, awaited, LOAD, raised, awaited, USE, go])
    assert races([held, raised, awaited, USE, LOAD, raised, awaited, go])


def test_a_fault_of_a_stream_or_a_callback_passes_through():
    def failing():
        raise Fault("division", "by zero")

    def ending():
        yield from stream([LOAD])
        failing()

    (step,) = stream([LOAD])
    for steps, position in (
        (ending(), None),
        ([step._replace(perform=failing)], step.site.position),
    ):
        with pytest.raises(Fault) as raised:
            Machine(A5, VECTOR, 1, ARRAYS, (True, True)).run([iter(steps)])
        assert (raised.value.kind, raised.value.position) == ("division", position)


def test_only_the_real_accesses_of_indexed_work_count():
    def scatter(row):
        whole, real = (
            Access("write", part, "d") for part in (matrix(0, 0, 9, 64), matrix(row, 0, 1, 64))
        )
        return iter([Step(Site("mscatter", None), [Work("V", (), whole)], lambda: [real])])

    Machine(A5, VECTOR, 2, ARRAYS, (False, False)).run([scatter(1), scatter(2)])
    with pytest.raises(Fault, match="bytes 256 to 511 of 'x'"):
        Machine(A5, VECTOR, 2, ARRAYS, (False, False)).run([scatter(1), scatter(1)])


def test_blocks_race_exactly_where_they_share_a_byte():
    def strip(col):
        return [work("MTE3", write=matrix(0, col, 16, 8))]

    assert replay(strip(0), strip(8), strip(56)).blocks_are_independent
    message = fault_of(strip(0), strip(7)).message
    assert "vector core 0 of block 1 writes bytes 28 to 3871 of 'x'" in message
    assert races(strip(0), strip(57))


def test_overlapping_arguments_are_one_space():
    arrays = Argument("x", 4096, 1024), Argument("y", 4096 + 256, 1024)
    read = [work("MTE2", read=matrix(1, 0, 1, 64))]
    assert not races(read, [work("MTE3", write=matrix(1, 0, 1, 64, argument=1))], arrays=arrays)
    fault = fault_of(read, [work("MTE3", write=matrix(0, 0, 1, 1, argument=1))], arrays=arrays)
    assert "bytes 0 to 3 of 'y' (shared with 'x')" in fault.message


def test_atomics_race_only_with_other_accesses():
    part, beside = matrix(0, 0, 1, 8), matrix(0, 8, 1, 8)
    add = [work("MTE3", atomic=part)]
    assert not replay(add, add).blocks_are_independent
    assert replay(add * 2, [work("MTE3", atomic=beside)]).blocks_are_independent
    for other in ([work("MTE2", read=part)], [work("MTE3", write=part)]):
        assert races(add, other)
        assert races(other, add)


def test_a_signal_carries_only_its_own_pipe_to_the_waiting_pipe():
    part = matrix(0, 0, 8, 8)

    def handover(sending, waiting):
        cube = [Await(waiting, "c", 0, "vectors"), work("MTE2", read=part)]
        sender = [work("MTE3", write=part), Signal(sending, "c", 0)]
        return races(cube, [Signal("S", "c", 0)], sender, block=MIXED)

    assert [handover("MTE3", "MTE2"), handover("MTE3", "S")] == [False, False]
    assert [handover("V", "S"), handover("MTE3", "FIX")] == [True, True]


def test_a_hang_between_cores_says_who_waits_for_what():
    cube = [Await("S", "the news", 0, "vectors")]
    fault = fault_of(
        cube, [Signal("S", "the news", 0)], [Await("S", "a reply", 0, "cube")], block=MIXED
    )
    assert (fault.kind, fault.position.line) == ("hang", 1)
    assert fault.message.endswith(
        "the cube core of block 0 waits in pto.op at line 1 for signal 1 on the news from vector "
        "core 1 of block 0, which has sent 0; vector core 1 of block 0 waits in pto.op at line 1 "
        "for signal 1 on a reply from the cube core of block 0, which has sent 0"
    )
    assert "block 1, which has ended after 0" in fault_of(SYNCALL, []).message


def test_a_wait_for_all_blocks_orders_only_what_it_drains():
    def core(block, meeting):
        own, other = matrix(block, 0, 1, 64), matrix(1 - block, 0, 1, 64)
        return [work("MTE3", write=own), *meeting, work("MTE2", read=other)]

    assert not replay(core(0, SYNCALL), core(1, SYNCALL)).blocks_are_independent
    assert races(core(0, SYNCALL[1:]), core(1, SYNCALL[1:]))


def test_many_strips_and_blocks_take_linear_work(monkeypatch):
    overlap, compared = ledger.overlap, []
    monkeypatch.setattr(ledger, "overlap", lambda *pair: compared.append(1) or overlap(*pair))

    def core(block):
        columns, rows = matrix(0, 8 * block, 8192, 8, 8192), matrix(8 * block, 0, 8, 8192, 8192)
        return [work("MTE3", write=columns), *SYNCALL, work("MTE2", read=rows)]

    replay(*map(core, range(1024)))
    assert len(compared) < 4 * 1024
