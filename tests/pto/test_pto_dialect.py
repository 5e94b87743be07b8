"""The `pto` dialect as passes and engines see it. Its syntax is in the lit tests."""

import subprocess
import sys
from pathlib import Path

import pytest
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block
from xdsl.transforms.common_subexpression_elimination import cse
from xdsl.transforms.dead_code_elimination import dce

from t81.dialects import pto
from t81.dialects.diagnostics import ProgramError
from t81.dialects.source.parser import make_context, parse_module, parse_unverified
from t81.dialects.source.printer import print_module
from t81.dialects.source.verifier import verify_module

EVERY_SYNTAX = Path(__file__).parents[1] / "filecheck/dialects/pto/every_syntax.pto"
TILE = "!pto.tile_buf<vec, 8x16xbf16>"


@pytest.fixture(scope="module")
def module() -> ModuleOp:
    return parse_module(EVERY_SYNTAX.read_text(), EVERY_SYNTAX.name)


def pto_ops(module: ModuleOp, mnemonic: str | None = None) -> list[pto.PTOOp]:
    ops = (op for op in module.walk() if isinstance(op, pto.PTOOp))
    return [op for op in ops if mnemonic in (None, op.mnemonic)]


def function(parameters: str, body: str) -> str:
    return f"func.func @f({parameters}) {{\n{body}\nreturn\n}}"


def test_every_row_has_an_example(module: ModuleOp) -> None:
    shown = {op.row for op in pto_ops(module)}
    # The file is for a5, which has no `taddrelu`.
    assert {row.mnemonics[0] for row in pto.ROWS if row not in shown} == {"taddrelu"}


def test_create_rebuilds_every_op_from_its_roles_and_options(module: ModuleOp) -> None:
    for op in pto_ops(module):
        if op.regions or op.mnemonic == "constant":
            continue
        roles = {role: op.group(role) for role in op.role_names}
        options = {name: op.option(name) for name in op.attributes}
        built = pto.create(op.mnemonic, roles, options, op.result_types)
        assert (built.role_names, built.form) == (op.role_names, op.form)
        assert list(built.operands) == list(op.operands)
        assert {name: built.option(name) for name in built.attributes} == options
        built.erase()


def test_create_puts_operands_in_written_order(module: ModuleOp) -> None:
    tile = pto_ops(module, "tadd")[0].roles["d"].type
    a, d, s = Block(arg_types=[tile, tile, f32]).args
    assert list(pto.create("tadds", {"d": d, "s": s, "a": a}).operands) == [a, s, d]
    assert pto.create("tdivs", {"s": s, "a": a, "d": d}).form == "of_scalar"
    with pytest.raises(ValueError, match=r"roles of a form of pto\.tadds, found a, d"):
        pto.create("tadds", {"a": a, "d": d})


def test_forms_roles_and_options(module: ModuleOp) -> None:
    assert [(op.form, op.outputs) for op in pto_ops(module, "tgather")] == [
        ("index", ("d",)),
        ("pattern", ("d",)),
        ("compare", ("d", "count")),
    ]
    assert [list(op.roles) for op in pto_ops(module, "tsels")] == [
        ["mask", "a", "s", "d"],
        ["mask", "a", "tmp", "s", "d"],
    ]
    merges = pto_ops(module, "tmrgsort")
    assert [(len(op.group("lists")), "tmp" in op.roles) for op in merges] == [
        (0, False),
        (2, True),
        (2, False),
    ]
    (flag,) = pto_ops(module, "set_flag")
    assert [flag.option(name) for name in flag.row.options] == ["MTE2", "V", 7]
    assert [op.option("isBinary") for op in pto_ops(module, "tcolsum")] == [False, True]
    assert pto_ops(module, "subview")[0].option("sizes") == (16, 32)


def test_a_clone_is_the_same_program(module: ModuleOp) -> None:
    assert print_module(module.clone()) == print_module(module)


def test_stock_cleanups_leave_pto_ops_alone() -> None:
    body = f"%a = pto.alloc_tile : {TILE}\n%b = pto.alloc_tile : {TILE}"
    module = parse_module(function("", body), "")
    cse(module)
    dce(module)
    assert len(pto_ops(module)) == 2


def test_set_target_overrides_every_module() -> None:
    add = f"pto.tadd ins(%t, %t : {TILE}, {TILE}) outs(%t : {TILE})"
    inner = f'module attributes {{pto.target_arch = "a3"}} {{ {function(f"%t: {TILE}", add)} }}'
    module = parse_unverified(f"module {{ {inner} }}", "", make_context())
    with pytest.raises(ProgramError, match="on a2a3, found bf16"):
        verify_module(module)
    pto.set_target(module, "a5")
    verify_module(module)
    with pytest.raises(ProgramError, match="expected a target among"):
        pto.set_target(module, "a4")


def test_an_alias_means_what_its_own_file_says() -> None:
    for element in ("f16", "f32"):
        body = "%t = pto.alloc_tile : !pto.tile_buf<vec, 8x16x!e>"
        (op,) = pto_ops(parse_module(f"!e = {element}\n{function('', body)}", ""))
        assert pto.element_name(op.results[0].type.element) == element


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("constant 3 : i32", ["constant 3"]),
        ("and %n, %n : i32", ["andi"]),
        ("divi %n, %n signed : i32", ["divsi"]),
        ("shr %n, %n unsigned : i32", ["shrui"]),
        ("floordiv %n, %n unsigned : i32", ["divui"]),
        ("negi %n : i32", ["constant 0", "subi %0, %n"]),
        ("absi %n signed : i32", ["constant 0", "subi", "maxsi"]),
        ("absi %n unsigned : i32", ["ori %n, %n"]),
        ("absf %h : f16", ["constant 32767", "bitcast", "andi", "bitcast"]),
        ("maxf %h, %h : f16", ["maxnumf"]),
        ("cmpi le %n, %n unsigned : i32", ["cmpi ule"]),
        ("cmpi ne %n, %n signed : i32", ["cmpi ne"]),
        ("cmpf ne %h, %h : f16", ["cmpf one"]),
        ("cmpf une %h, %h : f16", ["cmpf une"]),
        ("index_cast %n signed : i32 -> index", ["index_cast"]),
        ("index_cast %n unsigned : i32 -> index", ["extui", "index_cast"]),
        ("exti %n unsigned : i32 -> i64", ["extui"]),
        ("itof %n signed : i32 -> f32", ["sitofp"]),
        ("ftof %h : f16 -> f32", ["extf"]),
        ("ftof %h : f16 -> bf16", ["extf", "truncf"]),
        ("bitcast %h : f16 -> i16", ["bitcast"]),
    ],
)
def test_scalar_ops_as_arith(written: str, expected: list[str]) -> None:
    module = parse_module(function("%n: i32, %h: f16", f"%r = pto.{written}"), "")
    (op,) = pto_ops(module)
    made = pto.as_arith(op)
    assert made and made[-1].result_types == op.result_types
    op.parent.insert_ops_before(made, op)
    verify_module(module)
    found = [line.partition("arith.")[2] for line in print_module(module).splitlines()]
    for line, start in zip(filter(None, found), expected, strict=True):
        assert line.startswith(start)


def test_only_scalar_ops_have_an_arith_form(module: ModuleOp) -> None:
    for op in pto_ops(module.clone()):
        assert (pto.as_arith(op) is not None) == ("scalar" in (op.family, op.form))


def test_other_programs_do_not_import_the_dialect() -> None:
    script = (
        "import sys; from t81.dialects.source.parser import parse_module; "
        f"parse_module({function('', '')!r}, ''); sys.exit('t81.dialects.pto' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
