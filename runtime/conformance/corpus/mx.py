"""Programs of `mx` ops: each op alone, and random chains of them."""

from itertools import product

import numpy as np

from ....dialects.formats import (
    ACE_PROFILES,
    BLOCK_FORMATS,
    NARROW_FORMATS,
    ROUNDINGS,
    SCALE_RULES,
    pairing_conflict,
)
from .cases import EITHER, RESULT, Call, Case, Rng, in_turn, pick
from .data import Array, Draw, random_bits
from .writer import Named, Program, altered, options_text

_FORMATS = list(BLOCK_FORMATS)
_WIDE = ("f32", "bf16", "f16")
_LAYOUTS = (("mk", 1), ("kn", 0), ("mk", 1), ("k", 0), ("mkn", 1))
_TENSOR_SCALES = np.array([1, 0.3, 2688, 1e-30, 3e30, 1e-40], np.float32)


def _pairs(accumulate: str) -> list[tuple[str, str]]:
    """Equal formats come first."""
    pairs = sorted(product(_FORMATS, repeat=2), key=lambda pair: pair[0] != pair[1])
    return [
        (lhs, rhs)
        for lhs, rhs in pairs
        if not pairing_conflict(BLOCK_FORMATS[lhs], BLOCK_FORMATS[rhs], accumulate)
    ]


def _calls(p: Program, dims: str, lines: int) -> list[Call]:
    """For a matrix, the first has so many lines, which are to repay several threads."""
    sizes = {"m": 17, "n": 17, "k": 129}
    calls = p.calls(**{dim: sizes[dim] for dim in dims})
    large = {"mk": {"m": lines, "k": 1100}, "kn": {"k": 1100, "n": lines}}.get(dims)
    return [p.call("awkward", **large), *calls] if large else calls


def _quantize(p: Program, x: Named, dims: str, format: str, axis: int, number: int) -> Named:
    rounding, clauses = in_turn(number, ROUNDINGS), ""
    if rounding == "stochastic" and p.rng.random() < 0.5:
        clauses = f"seed {p.scalar('i64')}"
    elif rounding == "stochastic":
        bits = p.argument(
            p.shaped(dims, "ui16"), lambda draw: random_bits(draw.rng, draw.shape(dims), np.uint16)
        )
        clauses = f"random_bits({bits} : {bits.type})"
    rule = in_turn(number, SCALE_RULES)
    if BLOCK_FORMATS[format].has_tensor_scale:
        rule = None
        if p.rng.random() < 0.5:
            scale = p.define(f"mx.amax_scale {x} : {x.type}", "f32")
        else:
            scale = p.argument("f32", lambda draw: draw.rng.choice(_TENSOR_SCALES))
        clauses += f" tensor_scale {scale}"
    options = options_text(scale_rule=rule, rounding=rounding)
    return p.typed(
        f"mx.quantize {x} {clauses} {options} : {x.type} ->", p.blocked(dims, format, axis)
    )


def _matmul(p: Program, a: Named, b: Named, dims: str, profile: str | None) -> Named:
    options = options_text(accumulate="ace" if profile else "block", profile=profile)
    return p.typed(f"mx.matmul {a}, {b} {options} : {a.type}, {b.type} ->", p.shaped(dims, "f32"))


def quantize(number: int, rng: Rng) -> Case:
    p, (dims, axis) = Program(rng), pick(rng, _LAYOUTS)
    x = p.array(dims, in_turn(number, _WIDE))
    text = p.function([_quantize(p, x, dims, in_turn(number, _FORMATS), axis, number)])
    calls = _calls(p, dims, 300)
    if p.parameters[-1].type == "f32":
        last = len(p.parameters) - 1
        calls += [altered(calls[1], last, bad, "value") for bad in (0.0, -1.0, np.inf)]
    return Case(text, calls)


def dequantize(number: int, rng: Rng) -> Case:
    p, (dims, axis) = Program(rng), pick(rng, _LAYOUTS)
    q = p.mx(dims, in_turn(-number - 1, _FORMATS), axis)
    y = p.typed(f"mx.dequantize {q} : {q.type} ->", p.shaped(dims, in_turn(number, _WIDE)))
    return Case(p.function([y]), _calls(p, dims, 2100))


def codes(number: int, rng: Rng) -> Case:
    """Packs and unpacks. Codes that are too wide and scales of another shape are faults."""
    p, block = Program(rng), BLOCK_FORMATS[in_turn(number + 3, _FORMATS)]
    (dims, axis), bits = pick(rng, _LAYOUTS), block.element.bits

    def scale_bytes(draw: Draw) -> Array:
        blocks = draw._replace(sizes={**draw.sizes, "k": block.block_count(draw.sizes["k"])})
        return random_bits(draw.rng, blocks.shape(dims), np.uint8)

    dense = p.shaped(dims, "ui8")
    given = p.argument(dense, lambda draw: random_bits(rng, draw.shape(dims), np.uint8) >> 8 - bits)
    scales = p.argument(dense, scale_bytes)
    q = p.typed(
        f"mx.from_codes {given}, {scales} : {dense}, {dense} ->", p.blocked(dims, block.name, axis)
    )
    both = p.fresh(dense), p.fresh(dense)
    p.lines.append(f"{both[0]}, {both[1]} = mx.to_codes {q} : {q.type} -> {dense}, {dense}")
    calls, valid = _calls(p, dims, 300), p.call(m=3, n=5, k=45)
    calls.append(altered(valid, 1, valid.arguments[1][1:], "shape"))
    for place in (0, -1) if bits < 8 else ():
        malformed = valid.arguments[0].copy()
        malformed.flat[place] = 1 << bits
        calls.append(altered(valid, 0, malformed, "value"))
    return Case(p.function([q, *both]), calls)


def cast(number: int, rng: Rng) -> Case:
    p, narrow = Program(rng), in_turn(number, list(NARROW_FORMATS.values()))
    x, given = p.array("k", in_turn(number, _WIDE)), p.array("k", narrow.mlir_type)
    rounding = pick(rng, ("even", "zero") if narrow.name == "e8m0" else ROUNDINGS)
    seed = f"seed {p.scalar('i64')}" if rounding == "stochastic" else ""
    options = options_text(rounding=rounding)
    narrowed = p.typed(f"mx.cast {x} {seed} {options} : {x.type} to", given.type)
    widened = p.typed(f"mx.cast {given} : {given.type} to", x.type)
    # NaN is a fault where the type has none.
    ending = RESULT if getattr(narrow, "nan_code", None) else EITHER
    calls = [call._replace(ending=ending) for call in p.calls(k=257)]
    return Case(p.function([narrowed, widened]), calls)


def _product(rng: Rng, formats: tuple[str, str], profile: str | None) -> Case:
    p, batch = Program(rng), pick(rng, ("", "", "", "b"))
    own = batch * int(rng.integers(2))
    a, b = p.mx(f"{batch}mk", formats[0], len(batch) + 1), p.mx(f"{own}kn", formats[1], len(own))
    text = p.function([_matmul(p, a, b, f"{batch}mn", profile)])
    calls = p.calls(m=17, n=33, k=65 if profile else 129, **dict.fromkeys(batch, 2))
    calls += [p.call(style, b=1, m=1, n=70, k=96) for style in ("awkward", "edges")]
    calls.append(p.call("awkward", b=1, m=150, n=200, k=64 if profile else 288))
    deeper = p.call(b=2, m=17, n=33, k=200).arguments[1]
    return Case(text, [*calls, altered(calls[0], 1, deeper, "shape")])


def matmul(number: int, rng: Rng) -> Case:
    return _product(rng, in_turn(number, _pairs("block")), None)


def matmul_as_ace(number: int, rng: Rng) -> Case:
    pairs = _pairs("ace")
    return _product(rng, in_turn(5 * number, pairs), in_turn(number, ACE_PROFILES))


def chains(number: int, rng: Rng) -> Case:
    """Random layers, which the compiler fuses. Some sizes are static."""
    p = Program(rng, {dim: pick(rng, (7, 32, 40)) for dim in "mnk" if rng.random() < 0.3})
    dims, element = "mk", pick(rng, _WIDE)
    x, results = p.array(dims, element), list[Named]()
    for _ in range(rng.integers(1, 3)):
        if rng.random() < 0.5:
            op = pick(rng, ("addf", "mulf", "subf", "maximumf", "divf"))
            x = p.typed(f"arith.{op} {x}, {p.array(dims, element)} :", x.type)
        profile = pick(rng, (None, None, None, "spec"))
        lhs, rhs = pick(rng, _pairs("ace" if profile else "block"))
        q = _quantize(p, x, dims, lhs, 1, int(rng.integers(20)))
        results += [q] * (rng.random() < 0.3)
        if rng.random() < 0.4:
            element = pick(rng, _WIDE)
            x = p.typed(f"mx.dequantize {q} : {q.type} ->", p.shaped(dims, element))
            continue
        depth, width = dims[1], pick(rng, "nk")
        if rng.random() < 0.5:
            weight = p.mx(depth + width, rhs, 0)
        else:
            stored = p.mx(width + depth, rhs, 1)
            weight = p.typed(
                f"mx.transpose {stored} : {stored.type} ->", p.blocked(depth + width, rhs, 0)
            )
        dims, element = f"m{width}", "f32"
        x = _matmul(p, q, weight, dims, profile)
    return Case(p.function([*results, x]), p.calls(1, m=17, n=33, k=65))
