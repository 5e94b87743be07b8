"""Matrix products, and the ways out of the accumulator."""

import numpy as np

from ..cases import Call, Case, Rng, in_turn, pick
from ..data import Array, awkward_floats, random_bits
from ..writer import Named
from .move_kernels import ACC, NN, ZN, ZZ, Late, MoveKernel, Sizes
from .vector_kernels import FLOATS

RELU = "reluPreMode = #pto<relu_pre_mode normal_relu>"
_PRODUCTS = (
    *(("tmatmul", elements) for elements in ("f32", "i8", "f16", "bf16", "f8E4M3FN f8E5M2")),
    ("tmatmul.mx", "f8E4M3FN f8E5M2"),
    ("tmatmul.mx", "!pto.f4E1M2x2 !pto.f4E2M1x2"),
)


def numbers(k: MoveKernel, element: str, shape: Sizes) -> Array:
    if element in FLOATS:
        return awkward_floats(k.rng, shape, FLOATS[element])
    if element == "i32":
        return random_bits(k.rng, shape, np.int32)
    codes = random_bits(k.rng, shape, np.uint8)
    # Few of the codes of FP8 are left infinite or NaN, so that most sums are finite.
    return codes if element == "i8" else np.where(k.rng.random(shape) < 0.998, codes & 0xB7, codes)


def product(
    k: MoveKernel,
    mnemonic: str,
    elements: str,
    sizes: Sizes,
    valid: Sizes | None = None,
    options: str = "",
    layout: str = ACC,
) -> Named:
    """Gives the acc tile, which is also stored whole."""
    (left, right), (rows, depth, cols) = (elements.split() * 2)[:2], sizes
    m, used, n = valid or sizes
    summed = "i32" if left == "i8" else "f32"
    a = k.loaded("left", left, numbers(k, left, (rows, depth)), ZZ, (m, used))
    b = k.loaded("right", right, numbers(k, right, (depth, cols)), ZN, (used, n))
    ins, acc = [a, b], k.tile("acc", summed, (rows, cols), layout)
    if ".mx" in mnemonic:
        groups = depth // 32
        for place, shape, boxes in ((1, (rows, groups), ZZ), (3, (groups, cols), NN)):
            codes = k.rng.integers(120, 135, shape, np.uint8)
            extents = tuple(map(Late, shape))
            ins.insert(
                place, k.loaded("scaling", "!pto.f8E8M0", codes, f"{boxes}, fractal=32", extents)
            )
    if mnemonic.endswith(".acc"):
        k.op(mnemonic.removesuffix(".acc"), ins, acc, options)
        ins.insert(0, acc)
    if mnemonic.endswith(".bias"):
        ins.append(k.loaded("bias", summed, numbers(k, summed, (1, cols))))
    k.op(mnemonic, ins, acc, options)
    k.keep(acc, summed, (rows, cols))
    return acc


def quant_words(k: MoveKernel, count: int) -> Array:
    factors = np.ldexp(k.rng.uniform(-1, 1, count), k.rng.integers(-12, 6, count))
    high = random_bits(k.rng, count, np.uint32).astype(np.uint64) << 32
    return high | factors.astype(np.float32).view(np.uint32)


def products(number: int, rng: Rng) -> Case:
    (mnemonic, elements), k = in_turn(number, _PRODUCTS), MoveKernel("cube", "a5", rng)
    sizes = rows, _, columns = 16, 64, 32
    valid = [Late(rng.integers(size // 2, size) + 1) for size in sizes]
    acc = product(k, mnemonic + pick(rng, ("", ".acc", ".bias")), elements, sizes, valid)
    target = pick(rng, ("f16", "ui8", "i16") if elements == "i8" else ("f16", "bf16", "i8"))
    word = k.parameter("i64", int(quant_words(k, 1).view(np.int64)[0]))
    k.keep(acc, target, (rows, columns), pick(rng, ("", RELU)), f", {word} : i64")
    return Case(k.text(), [Call(k.arguments)])
