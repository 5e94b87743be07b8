"""The table of ACE instructions, in their 512-bit forms. It does not import xDSL.

The dialect, the oracle, the lowering and the NumPy face are all driven by these rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from .formats import (
    ACE_PROFILES,
    BF16,
    E2M1,
    E2M3,
    E3M2,
    E4M3,
    E5M2,
    F16,
    F32,
    I8,
    INT8,
    U8,
    ElementFormat,
    FloatFormat,
    without_specials,
)

TILE_SIZE = 16
TILE_REGISTERS = 8
SCALE_GROUPS = 4
BSR_BYTES = 128
INDEFINITE_NAN = 0xFFC00000

OPTIONS: dict[str, tuple[str, ...] | range] = {
    "profile": ACE_PROFILES,
    "a_group": range(SCALE_GROUPS),
    "b_group": range(SCALE_GROUPS),
    "imm8": range(64),
}
"""What each option may be. The first is the default, but `imm8` must be given."""


class Lanes(NamedTuple):
    """A vector register, or the low part of one."""

    lanes: int
    element: str


Kind = Lanes | Literal["tile", "bsr", "index", "row"]
"""An `index` is an i32, and a `row` is 16 lanes of i32 or f32."""

_BYTES, _DWORDS = Lanes(64, "i8"), Lanes(16, "i32")


def register_layout(kind: Kind) -> tuple[tuple[int, ...], int]:
    """The shape of a value's lanes, and the bytes in each."""
    if isinstance(kind, Lanes):
        return (kind.lanes,), int(kind.element.lstrip("ibf")) // 8
    shapes = {"tile": (TILE_SIZE, TILE_SIZE), "row": (TILE_SIZE,), "index": ()}
    return ((BSR_BYTES,), 1) if kind == "bsr" else (shapes[kind], 4)


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: Mapping[str, Kind]
    result: Kind
    summary: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OuterProduct(Instruction):
    a: ElementFormat
    b: ElementFormat

    @property
    def is_scaled(self) -> bool:
        return "bsr" in self.operands


@dataclass(frozen=True, kw_only=True)
class RowConvert(Instruction):
    target: FloatFormat
    in_high_half: bool = False


@dataclass(frozen=True, kw_only=True)
class Convert(Instruction):
    """FP4 and FP6 lanes are packed from the lowest bit up. With two sources, `src2` comes first."""

    source: FloatFormat
    target: FloatFormat
    rounding: Literal["exact", "even", "odd", "bias"]
    saturates: bool = False


_LAYOUT = (
    "Dword i of `a` belongs to row i and dword j of `b` to column j, with the lowest k in the "
    "lowest bits."
)
_SCALED_STEP = (
    "With S the exact sum of four products times both scales, t is S rounded to 24 bits, then to "
    "Inf or a signed zero outside f32's normal range; an S of zero gives +0. The element c becomes "
    "c + t, where a subnormal c or result counts as a signed zero. Row i takes the scale in BSR "
    "byte 64 + 4i + `a_group`, and column j that in byte 4j + `b_group`. FP8's Inf and NaN codes "
    "count as numbers. In profile `spec` every NaN result is 0xFFC00000. In `sde`, a NaN scale "
    "gives 0x7FC00000, and otherwise a NaN c is kept, made quiet."
)
_BF16_STEP = (
    "In profile `spec`, subnormal inputs count as zero, each product is rounded to f32, the two "
    "are added, and then c; each sum is flushed if subnormal, and every NaN result is 0xFFC00000. "
    "In `sde`, subnormal inputs count, the first product is rounded and flushed, the second is "
    "fused into the sum, and the first NaN of each step is kept, made quiet."
)


def _outer_products() -> Iterator[Instruction]:
    operands: dict[str, Kind] = {"acc": "tile", "a": _BYTES, "b": _BYTES}
    signs = {"s": (I8, "signed"), "u": (U8, "unsigned")}
    for (first, (a, a_sign)), (second, (b, b_sign)) in product(signs.items(), repeat=2):
        summary = f"Adds four products of {a_sign} and {b_sign} bytes to each i32, wrapping."
        yield OuterProduct(
            f"top4b{first}{second}d", operands, "tile", f"{summary} {_LAYOUT}", a=a, b=b
        )

    pairs = operands | dict.fromkeys("ab", Lanes(32, "bf16"))
    summary = f"Adds two bf16 products to each f32 c. {_LAYOUT} {_BF16_STEP}"
    yield OuterProduct("top2bf16ps", pairs, "tile", summary, ("profile",), a=BF16, b=BF16)

    wide, precise = without_specials(E5M2), without_specials(E4M3)
    scaled: dict[str, Kind] = {**operands, "bsr": "bsr"}
    options = "a_group", "b_group", "profile"
    for letters, a, b in (
        ("bf8", wide, wide),
        ("bhf8", wide, precise),
        ("hbf8", precise, wide),
        ("hf8", precise, precise),
        ("bss", INT8, INT8),
    ):
        summary = f"Adds four scaled products of {a.name} and {b.name}. {_LAYOUT} {_SCALED_STEP}"
        yield OuterProduct(f"top4mx{letters}ps", scaled, "tile", summary, options, a=a, b=b)


def _moves() -> Iterator[Instruction]:
    reads: dict[str, Kind] = {"tile": "tile", "index": "index"}
    writes: dict[str, Kind] = {"tile": "tile", "src": "row", "index": "index"}
    yield Instruction("tilezero", {}, "tile", "A tile of zeros.")
    yield Instruction("tilemovrow_read", reads, "row", "Row `index` mod 16.")
    yield Instruction("tilemovrow_write", writes, "tile", "Replaces row `index` mod 16.")
    yield Instruction("tilemovcol", writes, "tile", "Replaces column `index` mod 16.")

    summary = "Row `index` mod 16, as signed integers, rounded to f32."
    yield RowConvert("tcvtrowd2ps", reads, Lanes(16, "f32"), summary, target=F32)
    for (letters, target), half in product((("bf16", BF16), ("ph", F16)), ("high", "low")):
        subnormals = "become zeros" if target is BF16 else "are kept"
        summary = (
            f"Row `index` mod 16, rounded from f32 to {target.name}, in the {half} half of each "
            f"dword. Subnormals {subnormals}, and a NaN keeps its sign and top bits, made quiet."
        )
        mnemonic = f"tcvtrowps2{letters}{half[0]}"
        yield RowConvert(
            mnemonic, reads, _DWORDS, summary, target=target, in_high_half=half == "high"
        )

    yield Instruction("bsrinit", {}, "bsr", "A block scale register of bytes 0x7F, which are 1.")
    summary = "A block scale register with `src1` as its high half (A) and `src2` as its low (B)."
    yield Instruction("bsrmovf", {"src1": _BYTES, "src2": _BYTES}, "bsr", summary)
    for letter, half in (("h", "high half, the rows' scales"), ("l", "low half, the columns'")):
        replaced: dict[str, Kind] = {"bsr": "bsr", "src": _BYTES}
        yield Instruction(f"bsrmov{letter}_write", replaced, "bsr", f"Replaces the {half}.")
        yield Instruction(f"bsrmov{letter}_read", {"bsr": "bsr"}, _BYTES, f"The {half}.")


_LETTERS = {"bf8": E5M2, "hf8": E4M3, "bf6": E3M2, "hf6": E2M3, "bf4": E2M1, "ph": F16, "ps": F32}
_ROUNDINGS = {
    "even": "to nearest even",
    "odd": "to odd",
    "bias": "down after adding `bias`, whose low byte counts 256ths of a step",
}
_FP32_BIAS = (
    " That is profile `sde`. In `spec`, the low 21 bits of `bias` (20 for e4m3) are added to the "
    "source's bits, and for e4m3 results below 2^−6 are zero and those from 480 to 512 are NaN."
)


def _lanes(number: FloatFormat, count: int) -> Lanes:
    return Lanes(count * number.bits // 8, "i8") if number.bits <= 8 else Lanes(count, number.name)


def _to_fp8() -> Iterator[Instruction]:
    forms: list[tuple[str, str, Literal["even", "odd", "bias"]]] = [
        *(("", "ph", "even"), ("2", "ph", "even"), ("bias", "ph", "bias")),
        *(("", "ps", "even"), ("ro", "ps", "odd"), ("bias", "ps", "bias")),
    ]
    for (prefix, wide, rounding), narrow, suffix in product(forms, ("bf8", "hf8"), ("", "s")):
        source, target = _LETTERS[wide], _LETTERS[narrow]
        if rounding == "odd" and target is E5M2:
            continue
        count = 512 // source.bits
        operands = dict.fromkeys(
            ("src1", "src2") if prefix == "2" else ("src",), _lanes(source, count)
        )
        result = _lanes(target, count * len(operands))
        has_profile = rounding == "bias" and source is F32
        overflow = "saturate" if suffix else "give Inf" if target is E5M2 else "give NaN"
        summary = (
            f"{source.name} to {target.name}, keeping the sign; overflow and Inf {overflow}. "
            + ("Subnormal inputs count as zero. " if source is F32 else "")
            + ("The low half comes from `src2`. " if prefix == "2" else "")
            + f"It rounds {_ROUNDINGS[rounding]}.{_FP32_BIAS if has_profile else ''}"
        )
        bias = {"bias": Lanes(count, f"i{source.bits}")} if rounding == "bias" else {}
        yield Convert(
            f"vcvt{prefix}{wide}2{narrow}{suffix}",
            bias | operands,
            result,
            summary,
            ("profile",) if has_profile else (),
            source=source,
            target=target,
            rounding=rounding,
            saturates=bool(suffix),
        )


def _other_converts() -> Iterator[Instruction]:
    narrowing = (("bf8", "bf4"), ("hf8", "bf4"), ("bf8", "bf6"), ("hf8", "hf6"))
    widening = (
        *product(("bf4", "bf6", "hf6"), ["hf8"]),
        ("hf8", "ph"),
        ("hf8", "ps"),
        ("bf8", "ps"),
    )
    for first, second in (*narrowing, *widening):
        source, target = _LETTERS[first], _LETTERS[second]
        narrows, count = target.bits < source.bits, 512 // max(source.bits, target.bits)
        how = "to nearest even. Overflow, Inf and NaN saturate" if narrows else "exactly"
        packed = (
            " Narrow codes are packed from the lowest bit up."
            if min(source.bits, target.bits) < 8
            else ""
        )
        yield Convert(
            f"vcvt{first}2{second}{'s' if narrows else ''}",
            {"src": _lanes(source, count)},
            _lanes(target, count),
            f"{source.name} to {target.name}, {how}, keeping the sign.{packed}",
            source=source,
            target=target,
            rounding="even" if narrows else "exact",
            saturates=narrows,
        )
    yield Convert(
        "vcvt2ps2phx",
        dict.fromkeys(("src1", "src2"), Lanes(16, "f32")),
        Lanes(32, "f16"),
        "f32 to f16 as in `ace.tcvtrowps2phl`, under the default MXCSR. The low half is `src2`.",
        source=F32,
        target=F16,
        rounding="even",
    )


def _marshalling() -> Iterator[Instruction]:
    summary = (
        "Spreads packed fields over 64 bytes. Bits 4:2 of `imm8` give their width, at least 2, and "
        "bit 5 extends their signs. Bits 1:0 pick a run of 64 fields: any of four for width 2, the "
        "first or else the second for widths 3 and 4, and always the first for wider ones."
    )
    yield Instruction("vunpackb", {"src": _BYTES}, _BYTES, summary, ("imm8",))
    summary = "Byte n is byte `idx[n]` mod 64 of `lut`."
    yield Instruction("vpermb", dict.fromkeys(("idx", "lut"), _BYTES), _BYTES, summary)
    summary = "Byte n is byte `idx[n]` mod 128 of `lo` followed by `hi`."
    yield Instruction("vpermi2b", dict.fromkeys(("idx", "lo", "hi"), _BYTES), _BYTES, summary)
    summary = "Signed dwords to bytes, clamped to ±127."
    yield Instruction("vpmovssdb", {"src": _DWORDS}, Lanes(16, "i8"), summary)


INSTRUCTIONS: dict[str, Instruction] = {
    instruction.mnemonic: instruction
    for family in (_outer_products, _moves, _to_fp8, _other_converts, _marshalling)
    for instruction in family()
}
