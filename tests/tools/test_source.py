"""Reading, verifying and printing source."""

import subprocess
import sys
import time

import pytest
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    ModuleOp,
    TensorType,
    bf16,
    f4E2M1FN,
    f8E4M3FN,
    f8E5M2,
    f8E8M0FNU,
    f16,
    i32,
)
from xdsl.dialects.func import FuncOp, ReturnOp

from t81.dialects.diagnostics import Position, ProgramError
from t81.dialects.locations import position_of
from t81.dialects.source.limits import MAX_BRACKET_DEPTH, MAX_REGION_DEPTH
from t81.dialects.source.names import argument_names
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.dialects.source.text import MAX_SOURCE_BYTES, read_source
from t81.dialects.source.verifier import verify_module


def positions(module):
    return [position_of(op) for op in module.walk()]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_from_any_editor(tmp_path, newline, encoding):
    path = tmp_path / "mon modèle.mlir"
    text = "// déjà vu\nfunc.func @f() {\n\tfunc.return\n}\n"
    path.write_text(text, encoding, newline=newline)
    assert read_source(path) == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n// caf\xe9", r"a.mlir:2:7: error: expected UTF-8 text, found the byte 0xE9"),
        (b" " * (MAX_SOURCE_BYTES + 1), "expected at most 16 MiB"),
        (None, "cannot read .*a.mlir: No such file"),
    ],
    ids=["latin-1", "huge", "missing"],
)
def test_unreadable_files(tmp_path, data, message):
    path = tmp_path / "a.mlir"
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(ProgramError, match=message):
        read_source(path)


def test_an_invisible_character_is_spelt_out():
    with pytest.raises(ProgramError, match=r"f:1:7: error: unexpected character '\\xa0'"):
        parse_module("module\N{NO-BREAK SPACE}{}", "f")


def test_reading_does_not_import_xdsl():
    script = "import sys, t81.dialects.source.text; sys.exit('xdsl' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_positions_survive_printing():
    text = """func.func @f(%n: index) {
      det.for %i < %n {
        %j = det.addi %i, %n : index loc("first.mlir":7:8)
      }
      func.return loc(unknown)
    }"""
    name = 'dé"jà\\vu.mlir'
    module = parse_module(text, name)
    start, loop = Position(name, 1, 1), Position(name, 2, 7)
    expected = [start, start, loop, Position("first.mlir", 7, 8), loop, Position(name, 5, 7)]
    assert positions(module) == expected
    assert positions(parse_module(print_module(module, locations=True), "other")) == expected


def test_location_aliases_may_follow_their_uses():
    text = """#early = loc("a.py":1:1)
func.func @f(%n: index loc(#early)) {
  %m = det.addi %n, %n : index loc(#call)
  func.return loc(#late)
} loc(#early)
#late = loc("b.py":2:3)
#call = loc(callsite(#late at #early))"""
    expected = [("a.py", 1, 1), ("f", 3, 3), ("b.py", 2, 3)]
    assert positions(parse_module(text, "f"))[1:] == expected
    for definition in ("#other = loc(unknown)", "#call = 1"):
        with pytest.raises(ProgramError, match="f:3:36: error: #call is not defined as a location"):
            parse_module(text.rpartition("#call")[0] + definition, "f")


@pytest.mark.parametrize("locations", [False, True])
def test_argument_names_are_kept_as_written(locations):
    text = """func.func @f(%a_1: i32, %1: i32, %a: i32, %0: i32, %_2: i32, %b-c.d$: i32) {
      %a_2 = arith.addi %a, %a_1 : i32
      %a_1_1 = arith.addi %a_2, %0 : i32
      %2 = arith.addi %a_1_1, %1 : i32
      func.return
    }"""
    module = parse_module(text, "f").clone()
    again = parse_module(print_module(module, locations=locations), "g")
    assert again.is_structurally_equivalent(module)
    for each in (module, again):
        assert argument_names(each.ops.first) == ["a_1", "1", "a", "0", "_2", "b-c.d$"]


def test_built_functions_get_distinct_argument_names():
    function = FuncOp("f", ([i32] * 4, []))
    function.body.block.add_op(ReturnOp())
    for argument, hint in zip(function.args, ["arg1", "", "x", "x"], strict=True):
        argument.name_hint = hint
    again = parse_module(print_module(ModuleOp([function])), "f").ops.first
    assert argument_names(function) == argument_names(again) == ["arg1", "arg1_", "x", "arg3"]


@pytest.mark.parametrize("element", [f4E2M1FN, f8E4M3FN, f8E5M2, f8E8M0FNU, f16, bf16], ids=str)
def test_float_codes_survive_printing(element):
    step, size = (1, 1) if element.bitwidth <= 8 else (127, 2)
    attributes = {
        f"code{code}": DenseIntOrFPElementsAttr(
            TensorType(element, [2]), BytesAttr(code.to_bytes(size, "little") + bytes(size))
        )
        for code in range(0, 1 << element.bitwidth, step)
    }
    assert parse_module(print_module(ModuleOp([], attributes)), "f").attributes == attributes


def nested_regions(depth):
    """In generic form, which takes the most stack."""
    loops = depth - 2
    return (
        "module { func.func @f(%n: index) {"
        + "".join(f'"det.for"(%n) ({{ ^bb0(%i{level}: index):\n' for level in range(loops))
        + "%ones = arith.constant dense<[[1.0]]> : tensor<1x1xf32>\n"
        + "det.yield }) : (index) -> ()\n" * loops
        + "func.return } }"
    )


DEEPEST_BRACKETS = "{a = " * MAX_BRACKET_DEPTH + "1" + "}" * MAX_BRACKET_DEPTH


@pytest.mark.parametrize(
    "text",
    [nested_regions(MAX_REGION_DEPTH), f"module attributes {DEEPEST_BRACKETS} {{}}"],
    ids=["regions", "brackets"],
)
def test_the_deepest_programs_allowed_round_trip(text):
    module = parse_module(text, "f")
    assert parse_module(print_module(module.clone()), "g").is_structurally_equivalent(module)


@pytest.mark.parametrize("depth", [MAX_REGION_DEPTH + 1, 10_000])
def test_deeper_regions_are_refused(depth):
    with pytest.raises(ProgramError, match="at most 64 nested regions"):
        parse_module(nested_regions(depth), "f")


@pytest.mark.parametrize(
    ("prefix", "opening"),
    [("", "["), ("", "{a = "), ("", "tuple<"), ("", "("), ("dense<", "["), ("loc(", '"a"(')],
)
def test_deep_brackets_are_refused(prefix, opening):
    with pytest.raises(ProgramError, match="at most 16 nested brackets"):
        parse_module(f"module attributes {{a = {prefix}{opening * 10_000}", "f")


def test_deep_affine_expressions_are_refused():
    with pytest.raises(ProgramError, match="nested too deeply"):
        parse_module("#map = affine_map<(i) -> " + "(" * 10_000, "f")


def test_every_truncation_is_an_error_with_a_position():
    text = """func.func @f(%w: !mx.tensor<?xmxfp4, axis = 0>, %ok: i1) {
      %c = arith.constant dense<[0x7F800000, -1.5]> : tensor<2xf32>
      det.assert value "never" () %ok : i1 loc("g":1:2)
      func.return
    }"""
    for length in (0, *range(text.index("{") + 1, len(text))):
        with pytest.raises(ProgramError) as error:
            parse_module(text[:length], "f")
        assert error.value.position.file == "f"


def test_a_value_that_a_pass_erased_is_reported():
    text = "func.func @f() -> i8 {\n%c = det.constant 1 : i8\nfunc.return %c : i8 }"
    module = parse_module(text, "f")
    block = module.ops.first.body.block
    block.erase_op(block.first_op, safe_erase=False)
    with pytest.raises(ProgramError, match=r"f:3:1: error: func.return: .* has been erased"):
        verify_module(module)


def test_time_grows_in_proportion_to_size():
    def seconds(count):
        call = f"func.call @f{count - 1}() : () -> ()"
        text = "".join(f"func.func @f{n}() {{ {call}\nfunc.return }}\n" for n in range(count))
        start = time.process_time()
        parse_module(text, "f")
        return time.process_time() - start

    assert seconds(2000) < 30 * min(seconds(200), seconds(200))


def test_a_region_without_results_keeps_its_terminator():
    text = "func.func @f() { scf.execute_region { scf.yield } return }"
    printed = print_module(parse_module(text, "region.mlir"))
    assert "scf.yield" in printed
    assert print_module(parse_module(printed, "region.mlir")) == printed
