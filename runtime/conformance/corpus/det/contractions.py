"""`det.contract`, with each of its steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .....dialects.formats import BLOCK_FORMATS
from ....dtypes import public_dtype
from ..cases import Call, Case, Rng, in_turn, pick
from ..data import Array, awkward_floats, random_bits, random_mx

_OCP = [name for name in BLOCK_FORMATS if name != "nvfp4"]
_STEPS = {
    "fuse": (["f32", "f16", "bf16"], [1]),
    "round": (_OCP, [1, 2, 8, 32]),
    "wrap": (["i8", "u8"], [1, 4, 32]),
    "flush": (_OCP, [4, 32]),
    "pair": (["bf16"], [2]),
}


def contraction(
    step: str,
    group: int,
    lhs: str,
    rhs: str,
    arithmetic: str | None = None,
    sizes: Sequence[int | str] = "???",
) -> str:
    types, (batches, rows, columns) = list[str](), sizes
    for name, shape in ((lhs, f"{batches}x{rows}x?"), (rhs, f"{batches}x?x{columns}")):
        if name in BLOCK_FORMATS:
            types += [f"memref<?x?x?x{BLOCK_FORMATS[name].block_bytes}xi8>", "memref<?x?x?xi8>"]
        else:
            types += [f"memref<{shape}x{'i8' if step == 'wrap' else name}>"]
    result = f"memref<{batches}x{rows}x{columns}x{'i32' if step == 'wrap' else 'f32'}>"
    types.append(result)
    names = [f"%x{number}" for number in range(len(types))]
    return f"""
    func.func @main({", ".join(map(": ".join, zip(names, types, strict=True)))}) -> {result} {{
      %c = det.contract {step} {group} ({lhs}, {rhs}) {f"in {arithmetic}" if arithmetic else ""}
          {", ".join(names)} : {", ".join(types)} to {result}
      return %c : {result}
    }}"""


def side(
    rng: Rng, step: str, name: str, grid: Sequence[int], *, is_right: bool = False, **options: Any
) -> tuple[Array, ...]:
    if name in BLOCK_FORMATS:
        shape = (*grid[:2], grid[2] * BLOCK_FORMATS[name].block_size)
        codes, scales = random_mx(rng, name, shape, **options).stored.parts[:2]
        return codes.reshape(*grid, codes.shape[-1]), scales.reshape(grid)
    # A plain matrix need not fill its last group.
    shape = (*grid[:2], grid[2] * 23)
    if step == "wrap":
        lines = random_bits(rng, shape, np.int8)
    else:
        lines = awkward_floats(rng, shape, public_dtype(name).type)
    return (lines.swapaxes(1, 2) if is_right else lines,)


def arguments(
    rng: Rng, step: str, lhs: str, rhs: str, sizes: Sequence[int], **options: Any
) -> tuple[Array, ...]:
    batches, rows, blocks, columns = sizes
    shape = (batches, rows, columns)
    if step == "wrap":
        start = np.iinfo(np.int32).max - rng.integers(0, 1 << 16, shape, np.int32)
    else:
        kinds = [-0.0, 1e-40, -(2.0**-126), 1.5, random_bits(rng, shape, np.float32)]
        start = np.choose(rng.integers(0, 5, shape), [np.float32(kind) for kind in kinds])
    return (
        *side(rng, step, lhs, (batches, rows, blocks), **options),
        *side(rng, step, rhs, (batches, columns, blocks), is_right=True, **options),
        start,
    )


def contractions(number: int, rng: Rng) -> Case:
    step = in_turn(number, list(_STEPS))
    formats, groups = _STEPS[step]
    lhs, rhs = pick(rng, formats), pick(rng, formats)
    # The second range of scales puts terms on both sides of the least normal f32.
    kinds: list[Any] = [{}, {"scales": range(54, 66)}, {"scales": range(256), "finite": False}]
    calls = [
        Call(arguments(rng, step, lhs, rhs, sizes, **options))
        for options in kinds
        for sizes in ((2, 2, 2, 19), (1, 13, 3, 9), (1, 9, 2, 3), (1, 5, 0, 2))
    ]
    *sides, start = calls[0].arguments
    calls.append(Call([*sides, start[:, 1:]], "shape"))
    return Case(contraction(step, pick(rng, groups), lhs, rhs), calls)
