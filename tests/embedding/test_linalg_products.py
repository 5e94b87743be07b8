"""`convert-linalg-to-mx`, against `t81.arrays` and NumPy's own handling of indices."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import agreed, assert_same_bits, kernel_for
from xdsl.context import Context

from t81 import arrays as mx
from t81.dialects.source.parser import parse_module
from t81.dialects.source.printer import print_module
from t81.passes.linalg import ConvertLinalgToMX
from t81.runtime import Fault, ProgramError

SIZES = {"a": 2, "b": 3, "m": 4, "n": 5, "k": 40}
DTYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def converted(text, **options):
    # The way through print shows that no map is lost there.
    module = parse_module(print_module(parse_module(text, "in.mlir")), "in.mlir")
    ConvertLinalgToMX(**options).apply(Context(), module)
    return print_module(module)


def program(op, formula, elements=("f32",) * 3, dynamic=((), (), ())):
    """An op that ends in `=` is given the formula's maps."""
    operands = re.split(",|->", formula)
    if op.endswith("="):
        loops = ", ".join(sorted(set("".join(operands))))
        maps = (f"affine_map<({loops}) -> ({','.join(each)})>" for each in operands)
        op += f"[{', '.join(maps)}]"
    a, b, c = (
        f"tensor<{''.join('?x' if at in unknown else f'{SIZES[at]}x' for at in each)}{element}>"
        for each, element, unknown in zip(operands, elements, dynamic, strict=True)
    )
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %d = linalg.{op} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      func.return %d : {c}
    }}"""


def draw(formula, rng, elements=("f32",) * 3):
    shapes = ([SIZES[loop] for loop in each] for each in re.split(",|->", formula))
    pairs = zip(shapes, elements, strict=True)
    return [rng.standard_normal(shape).astype(DTYPES[element]) for shape, element in pairs]


def reference(formula, a, b, c, formats=("mxfp8_e4m3",) * 2, accumulate="block", **options):
    """Takes each output as the product of one row and one column."""
    left, right, out = re.split(",|->", formula)
    summed = "".join(loop for loop in left if loop not in out)

    def lines(array, loops, format, shape, axis):
        whole = np.einsum(
            f"{loops},{out}->{out}{summed}", array.astype("f4"), np.ones(c.shape, "f4")
        )
        return mx.quantize(whole.reshape(c.size, *shape), format, axis, backend="oracle", **options)

    rows, columns = lines(a, left, formats[0], (1, -1), 2), lines(b, right, formats[1], (-1, 1), 1)
    product = mx.matmul(rows, columns, accumulate=accumulate, backend="oracle").reshape(c.shape)
    return np.asarray(c.astype("f4") + product).astype(c.dtype)


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("matmul", "mk,kn->mn"),
        ("matmul_transpose_a", "km,kn->mn"),
        ("matmul_transpose_b", "mk,nk->mn"),
        ("matmul indexing_maps =", "km,nk->mn"),
        ("matmul indexing_maps =", "k,kn->n"),
        ("batch_matmul", "bmk,bkn->bmn"),
        ("batch_matmul_transpose_a", "bkm,bkn->bmn"),
        ("batch_matmul_transpose_b", "bmk,bnk->bmn"),
        ("batch_matmul indexing_maps =", "bmk,nk->bmn"),
        ("batch_matmul indexing_maps =", "mk,bkn->bmn"),
        ("batch_reduce_matmul", "bmk,bkn->mn"),
        ("matvec", "mk,k->m"),
        ("vecmat", "k,kn->n"),
        ("batch_matvec", "bmk,bk->bm"),
        ("batch_vecmat", "bk,bkn->bn"),
        ("dot", "k,k->"),
        ("contract indexing_maps =", "kamb,bnka->nbam"),
    ],
)
def test_each_product_under_mixed_types_and_sizes(op, formula):
    rng = np.random.default_rng(list(formula.encode()))
    for elements in (["f32"] * 3, rng.choice(list(DTYPES), 3)):
        dynamic = [rng.choice(list(SIZES), 3) for _ in range(3)]
        kernel = kernel_for(converted(program(op, formula, elements, dynamic)), "oracle")
        arrays = draw(formula, rng, elements)
        assert_same_bits(kernel(*arrays), reference(formula, *arrays))


def test_an_operand_may_be_spread_over_a_loop():
    a, b, c = draw(formula := "k,kn->mn", np.random.default_rng(0))
    kernel = kernel_for(converted(program("matmul indexing_maps =", formula)), "oracle")
    assert_same_bits(kernel(a, b, c), reference(formula, a, b, c))


def test_options():
    arrays = draw("mk,kn->mn", np.random.default_rng(0))
    options = {"scale_rule": "rceil", "rounding": "zero", "accumulate": "ace"}
    text = converted(
        program("matmul", "mk,kn->mn"), format="mxfp4", lhs_format="mxfp6_e2m3", **options
    )
    expected = reference("mk,kn->mn", *arrays, ("mxfp6_e2m3", "mxfp4"), **options)
    assert_same_bits(kernel_for(text, "oracle")(*arrays), expected)
    for wrong in ({"format": "fp4"}, {"rhs_format": "nvfp4"}, {"rounding": "stochastic"}):
        with pytest.raises(ValueError, match="expected"):
            ConvertLinalgToMX(**wrong)


def test_a_linear_layer_runs_compiled():
    source = (Path(__file__).parents[2] / "examples/linalg/linear_relu.mlir").read_text()
    text, rng = converted(source, format="mxint8"), np.random.default_rng(0)
    x, w, bias = (rng.standard_normal(shape, np.float32) for shape in ((3, 64), (16, 64), 16))
    qx, qw = (mx.quantize(each, "mxint8", backend="oracle") for each in (x, w))
    expected = np.maximum(mx.matmul(qx, qw.T, backend="oracle") + bias, 0)
    assert_same_bits(agreed(text, x, w, bias, backends=["cpu"]).results, expected)


def test_reshapes_reductions_and_assertions():
    kernel = kernel_for(
        converted("""
        func.func @main(%x: tensor<?x2x3xf32>, %start: tensor<?xf32>, %dim: index, %ok: i1)
            -> (tensor<2x?xf32>, index) {
          cf.assert %ok, "not {} so"
          %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x2x3xf32> into tensor<?x3xf32>
          %sums = linalg.generic {iterator_types = ["parallel", "reduction"],
              indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}
              ins(%flat : tensor<?x3xf32>) outs(%start : tensor<?xf32>) {
          ^bb0(%element: f32, %total: f32):
            %sum = arith.addf %total, %element : f32
            linalg.yield %sum : f32
          } -> tensor<?xf32>
          %four = tensor.cast %sums : tensor<?xf32> to tensor<4xf32>
          %square = tensor.expand_shape %four [[0, 1]] output_shape [2, 2]
              : tensor<4xf32> into tensor<2x2xf32>
          %y = tensor.cast %square : tensor<2x2xf32> to tensor<2x?xf32>
          %size = tensor.dim %x, %dim : tensor<?x2x3xf32>
          func.return %y, %size : tensor<2x?xf32>, index
        }"""),
        "oracle",
    )
    x, start = np.arange(18, dtype="f4").reshape(3, 2, 3), np.full(6, 100, "f4")
    y, size = kernel(x[:2], start[:4], 2, True)
    assert (y.tolist(), size) == ([[103, 112], [121, 130]], 3)
    for message, *arguments in (
        ("a size of 4, found 6", x, start, 0, True),
        ("of size 4 in dimension 0, found 6", x[:2], start, 0, True),
        ("a dimension below 3, found 3", x[:2], start[:4], 3, True),
        ("not { } so", x[:2], start[:4], 0, False),
    ):
        with pytest.raises(Fault, match=message):
            kernel(*arguments)


def test_a_broadcast_and_elementary_functions():
    text = converted("""
        func.func @main(%x: tensor<?xf32>, %outs: tensor<2x?xf32>, %s: f32)
            -> (tensor<2x?xf32>, f32, f32, f32, f32) {
          %rows = linalg.broadcast ins(%x : tensor<?xf32>) outs(%outs : tensor<2x?xf32>)
              dimensions = [0]
          %roots = linalg.sqrt ins(%rows : tensor<2x?xf32>) outs(%outs : tensor<2x?xf32>)
              -> tensor<2x?xf32>
          %size = math.absf %s : f32
          %half = math.rsqrt %size : f32
          %two = math.powf %size, %half : f32
          %sum = math.fma %two, %size, %half : f32
          %exp = math.exp %s : f32
          %log = math.log %size : f32
          func.return %roots, %two, %sum, %exp, %log : tensor<2x?xf32>, f32, f32, f32, f32
        }""")
    kernel, x = kernel_for(text, "oracle"), np.float32([1, 2, 9])
    roots, *scalars = kernel(x, np.zeros((2, 3), "f4"), -4.0)
    assert_same_bits(roots, np.sqrt([x, x]))
    assert_same_bits(np.array(scalars), np.float32([2, 8.5, np.exp(-4), np.log(4)]))
    with pytest.raises(Fault, match="of size 3 in dimension 1, found 4"):
        kernel(x, np.zeros((2, 4), "f4"), 0.0)


def test_what_cannot_be_quantized_is_refused():
    plain = program("matmul", "mk,kn->mn")
    for text, message in (
        (
            plain.replace("f32", "i32"),
            "expected tensors of f32, bf16 or f16, found tensor<4x40xi32>",
        ),
        (plain.replace("40x5", "41x5"), "40, but found 41"),
        (program("matvec", "mk,kn->mn"), "expected operand #1 of rank 2"),
        (program("contract", "mk,kn->mn"), "3 indexing maps, found 2, 1 and 0"),
        (program("contract indexing_maps =", "kk,kn->n"), "maps that only permute"),
    ):
        with pytest.raises(ProgramError, match=rf"in.mlir:\d:\d: error: linalg.*{message}"):
            converted(text)


def test_a_program_that_was_not_converted_is_pointed_to_the_pass():
    with pytest.raises(ProgramError, match=r"2:7: .*'linalg.matmul'; see the pass convert-linalg"):
        kernel_for(program("matmul", "mk,kn->mn"), "oracle")


def test_the_hidden_body_casts_as_the_op_says():
    for cast, extension in (("signed", "extsi"), ("unsigned", "extui")):
        op = f"matmul {{cast = #linalg.type_fn<cast_{cast}>}}"
        module = parse_module(program(op, "mk,kn->mn", ("i8", "i8", "i32")), "in.mlir")
        assert [each.name for each in module.walk()].count(f"arith.{extension}") == 2
