"""Policies as files and as callables."""

from pathlib import Path

import numpy as np
import pytest
from governed_support import (
    SCALE,
    SOURCE,
    line_of,
    on_oracle,
    promoting_records,
    run_scale,
    scale_arguments,
    store,
)

from t81 import arrays
from t81.dialects.diagnostics import Diagnostic
from t81.runtime import Fault, compile
from t81.runtime.governance import (
    Backend,
    Ruling,
    Source,
    Status,
    Tracer,
    governed,
    read_trace,
    registered,
)

RULE = 'default = "allow"\n\n[[rule]]\nop = "det.mulf"\naction = "deny"\nreason = "no products"\n'


def policy_file(text):
    Path("policy.toml").write_text(text)
    return "policy.toml"


def never_loaded(source):
    pytest.fail("a denied program reached the back end")


def test_a_denial_precedes_any_effect_and_is_the_same_everywhere():
    hashes = set()
    for backend in ("oracle", "cpu", Backend("device", never_loaded, is_accelerator=True)):
        with pytest.raises(Fault, match=r"found det\.mulf: no products") as denial:
            compile(SOURCE, backend, policy=policy_file(RULE))
        assert (denial.value.kind, denial.value.position.line) == ("denied", line_of(SCALE, "mulf"))
        x, *others = scale_arguments()
        trace, _ = Tracer(SOURCE, backend, policy="policy.toml")(x, *others)
        assert x.tolist() == [0, 1, 2, 3]
        hashes.add(trace.hash)
    assert len(hashes) == 1
    assert trace.fault == ("denied", 5)
    assert trace.decisions[-2:] == ((4, True, "no rule matches"), (5, False, "no products"))


def test_the_command_runs_nothing_after_a_denial(capsys):
    policy_file(RULE)
    assert run_scale("--policy policy.toml --trace t.json --check --check-passes") == 1
    message = "expected an op that the policy allows, found det.mulf: no products"
    assert capsys.readouterr() == ("", f"scale.mlir:6:5: error: {message}\n")
    assert read_trace("t.json").fault.kind == "denied" and not Path("out.npz").exists()


def test_a_callable_sees_each_reached_op_once():
    calls = "func.func @top(%x: memref<?xf32>, %by: f32, %n: index) {\n" + "".join(
        f"%r{each} = func.call @main(%x, %by, %n) : (memref<?xf32>, f32, index) -> f32\n"
        for each in range(2)
    )
    unused = "func.func @unused() {\n%c = arith.constant 0 : i8\nfunc.return }\n"
    seen = []
    source = Source(f"{unused}{SCALE}{calls}func.return }}", "f.mlir", "top")
    compile(source, "oracle", policy=lambda op: seen.append(op) is None)
    assert [op.name[4:] for op in seen] == ["constant", "for", "load", "addf", "mulf", "store"]
    assert (seen[2].operand_types, seen[2].result_types) == (("memref<?xf32>", "index"), ("f32",))


@pytest.mark.parametrize("answer", [None, "deny", 1, ("deny", "why"), Ruling("no"), (False,)])
def test_an_unclear_answer_is_an_error(answer):
    with pytest.raises(TypeError, match="expected a Ruling or a bool"):
        compile(SOURCE, "oracle", policy=lambda op: answer)


def test_arrays_take_a_governed_back_end():
    rules = [
        'op = "mx.quantize"\naction = "allow"\nwhere = { rounding = "even" }',
        'op = ["mx.quantize", "mx.cast"]\naction = "deny"',
    ]
    policy = policy_file("\n[[rule]]\n".join(['default = "allow"', *rules]))
    backend, x = governed("oracle", policy=policy), np.ones((1, 32), np.float32)
    assert arrays.quantize(x, "mxfp4", backend=backend).shape == (1, 32)
    with pytest.raises(Fault, match=r"policy allows, found mx\.quantize"):
        arrays.quantize(x, "mxfp4", rounding="zero", backend=backend)


def test_a_demanded_status_binds_the_fallback_too(records):
    def fail(source):
        raise Fault("unavailable", "no device")

    policy = policy_file('default = "allow"\nstatus = "dcp"\n')
    with registered(Backend("good", on_oracle, True)), registered(Backend("bad", fail, True)):
        with pytest.raises(Fault, match=r"DCP for det, .* found that good is governed non-DCP"):
            compile(SOURCE, "good", policy=policy)
        compile(SOURCE, "good", policy=lambda op: Ruling(True, status=Status.GOVERNED))
        store([*promoting_records("good"), *promoting_records("bad")], records)
        expected, _ = Tracer(SOURCE, "good", policy=policy)(*scale_arguments())
        with pytest.raises(Fault, match="no device"):
            compile(SOURCE, "bad", policy=policy, fallback=True)
        store(promoting_records("cpu"), records)
        found, _ = Tracer(SOURCE, "bad", policy=policy, fallback=True)(*scale_arguments())
    assert expected.fault is None and found.hash == expected.hash


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (RULE, "", "1:1: error: expected 'allow' or 'deny' for 'default', found nothing"),
        ("default", "defaults", "1:1: error: expected a key among"),
        ("[[rule]]", "[[rules]]", "3:3: error: expected a key among"),
        ("[[rule]]", "[rule]", "3:2: error: expected [[rule]] tables"),
        ("det.mulf", "det.mulff", "4:7: error: expected the name of an op, found 'det.mulff'; det"),
        ("det.mulf", "dett.*", "4:7: error: expected the name of an op"),
        ("det.mulf", "func.call", "4:7: error: expected the name of an op"),
        ('"det.mulf"', "[]", "4:1: error: expected a name or a list of names"),
        ('op = "det.mulf"', "", "3:1: error: expected a name or a list of names"),
        ('"deny"', '"Deny"', "5:1: error: expected 'allow' or 'deny' for 'action', found 'Deny'"),
        ('"deny"', "deny", "5:10: error: expected TOML"),
        ("reason", "resaon", "6:1: error: expected a key among"),
        ("reason", "status", "6:1: error: expected 'dcp' or 'governed' or 'experimental'"),
        ("reason", "where.rounding", "6:1: error: expected 'where' in a rule that only allows"),
        (
            "\n\n",
            '\n[[rule]]\nop = "det.*"\naction = "allow"\n',
            "6:7: error: expected an op that no",
        ),
    ],
)
def test_no_typo_allows(old, new, message):
    with pytest.raises(Diagnostic) as error:
        compile(SOURCE, Backend("any", never_loaded), policy=policy_file(RULE.replace(old, new)))
    assert str(error.value).startswith(f"policy.toml:{message}")
