"""A back end with one planted mistake fails the right gate, and the divergence shrinks."""

import os
import time
from functools import cache, partial

import numpy as np
import pytest
from planted_backends import meddling, miscompiling

from t81.dialects.diagnostics import Fault
from t81.runtime.conformance.corpus import SUITES, case_names, family_of, generate
from t81.runtime.conformance.corpus.cases import Call
from t81.runtime.conformance.memory import arrays_in
from t81.runtime.conformance.shrinking import shrink
from t81.runtime.conformance.trial import try_case
from t81.runtime.conformance.workers import Lost, Workers
from t81.runtime.governance import Backend
from t81.runtime.governance.registry import FAMILIES

ROWS = "det.kernels.0"
SHOWN_BY = {"fusing": ROWS, "reversing": ROWS, "flushing": "det.random.0"}


@cache
def miscompiled(mistake):
    case, backend = generate(SHOWN_BY[mistake]), miscompiling(mistake)
    (divergence,) = try_case(case, backend).divergences
    return case, backend, divergence


@pytest.mark.parametrize("mistake", SHOWN_BY)
def test_a_miscompilation_fails(mistake):
    assert SHOWN_BY[mistake] in case_names("quick")
    *_, divergence = miscompiled(mistake)
    assert divergence[:2] == ("equivalence", "values")


@pytest.mark.parametrize(
    ("mistake", "needed", "most_lines", "most_elements"),
    [
        ("fusing", ["det.mulf", "det.addf"], 21, 20),
        pytest.param("reversing", ["det.for", "det.addf"], 21, 20, marks=pytest.mark.full),
        pytest.param("flushing", [], 14, 4, marks=pytest.mark.full),
    ],
)
def test_a_miscompilation_shrinks(mistake, needed, most_lines, most_elements):
    case, backend, divergence = miscompiled(mistake)
    small, _ = shrink(case, backend, divergence, seconds=300)
    (call,) = small.calls
    assert all(op in small.text for op in needed)
    assert len(small.text.splitlines()) <= most_lines
    assert max(part.size for each in call.arguments for part in arrays_in(each)) <= most_elements
    assert try_case(small, backend).divergences
    assert not try_case(small, "cpu").divergences


def spoil(values):
    values[1].view(np.int32)[...] ^= 1


def write_past_the_end(values, _):
    if (memory := values[1].base) is not None and memory.nbytes > values[1].nbytes:
        memory[-1] = 0


def read_the_heap(values, _):
    # Too large for the allocators' caches, which glibc does not fill.
    if (np.empty(5000, np.uint8) == 0x5A).all():
        spoil(values)


def raising(error):
    def meddle(*_):
        raise error

    return meddle


@pytest.mark.parametrize(
    ("meddle", "gate", "aspect"),
    [
        (lambda values, threads: threads > 2 and spoil(values), "scheduling", "values"),
        (lambda values, _: os.getenv("T81_POISON_MEMORY") and spoil(values), "memory", "values"),
        (read_the_heap, "memory", "values"),
        (write_past_the_end, "memory", "inputs"),
        (lambda values, _: values[0].fill(0), "memory", "inputs"),
        (raising(Fault("bounds", "made up")), "equivalence", "fault"),
        (raising(KeyError()), "equivalence", "error"),
    ],
)
def test_each_gate_has_its_own_cause(meddle, gate, aspect):
    case = generate(ROWS)
    found = try_case(case._replace(calls=case.calls[:1]), meddling(meddle)).divergences
    assert (gate, aspect) in [each[:2] for each in found]
    # A buffer that was only to be read is among the values too.
    assert len(found) == 1 or aspect == "inputs"
    assert "T81_POISON_MEMORY" not in os.environ


def test_a_fault_at_another_op_diverges():
    case = generate("det.kernels.2")
    shifted = Backend(
        "shifted", lambda source: meddling(print).load(source._replace(text="\n" + source.text))
    )
    (found,) = try_case(case._replace(calls=case.calls[1:2]), shifted).divergences
    assert found.aspect == "fault"


def test_an_accelerator_that_crashes_in_compiling_has_not_refused():
    report = try_case(generate(ROWS), Backend("broken", raising(KeyError()), is_accelerator=True))
    assert (report.refusal, report.divergences[0].aspect) == (None, "error")


def test_the_oracle_is_held_to_the_endings_that_the_corpus_states():
    case = generate(ROWS)
    wrong = case._replace(calls=[Call(case.calls[0].arguments, "bounds")])
    assert "end in 'bounds', found no fault" in try_case(wrong, "oracle").divergences[0].message


def test_a_job_that_hangs_or_raises_costs_only_itself():
    with Workers(1) as workers:
        found = dict(workers.run({"hangs": partial(time.sleep, 600)}, 0.2, bool))
        found |= workers.run({"raises": partial(int, "x"), "fine": partial(int, "0")}, 1e30, bool)
    assert found["hangs"] == Lost("no answer within 0.2 s")
    assert "ValueError" in found["raises"].reason
    assert found["fine"] == 0


def test_every_form_covers_every_family():
    assert {family_of(name) for name in case_names("quick")} == set(FAMILIES)
    assert set(case_names("quick")) < set(case_names("default")) < set(case_names("full"))


@pytest.mark.parametrize("suite", SUITES)
def test_generators_are_seeded_and_valid_beyond_the_corpus(suite):
    def drawn(seed):
        case = generate(f"{suite}.1001", seed)
        parts = (part for call in case.calls for each in call.arguments for part in arrays_in(each))
        return case, (case.text, b"".join(part.tobytes() for part in parts))

    (case, contents), (_, again), (_, other) = drawn(5), drawn(5), drawn(6)
    assert contents == again
    assert contents != other
    report = try_case(case._replace(calls=[case.calls[len(case.calls) // 2]]), "oracle")
    assert (report.divergences, report.calls) == ((), 1)
