"""PTO's enumerations, and its one record."""

from typing import ClassVar

from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..pto_machine.targets import FLAG_IDS, PIPES

# `record_event` and its kin name a pipe by a class of ops that runs on it.
PIPE_OF_OP_CLASS = {
    "TLOAD": "MTE2",
    "TSTORE_ACC": "FIX",
    "TSTORE_VEC": "MTE3",
    "TMOV_M2L": "MTE1",
    "TMOV_M2S": "FIX",
    "TMOV_M2B": "MTE1",
    "TMOV_M2V": "V",
    "TMOV_V2M": "FIX",
    "TMATMUL": "M",
    "TVEC": "V",
    "TVECWAIT_EVENT": "V",
}

_HINTS = "normal_first_victim normal_last_victim normal_persistent not_alloc_clean"

# Written `#pto.name<value>`.
_DOTTED = {
    "pipe": " ".join(f"PIPE_{pipe}" for pipe in (*PIPES, "ALL")),
    "event": " ".join(f"EVENT_ID{number}" for number in range(FLAG_IDS)),
    "pipe_event_type": " ".join(PIPE_OF_OP_CLASS),
    "sync_op_type": " ".join(PIPE_OF_OP_CLASS),
    "address_space": "zero gm mat left right acc vec bias scaling",
    "layout": "nd dn nz mx_a_zz mx_b_nn mx_a_nd mx_a_dn mx_b_nd mx_b_dn",
    "kernel_kind": "cube vector",
    "mask_pattern": "P0101 P1010 P0001 P0010 P0100 P1000 P1111",
    "acc_to_vec_mode": "single_mode_vec0 single_mode_vec1 dual_mode_split_m dual_mode_split_n",
    "tinsert_mode": "split2 split4",
    "fence_scope": "local_memory gm all",
    "sync_all_mode": "hard soft",
    "sync_core_type": "aiv_only aic_only mix",
    "padmode": "PadNull PadFirstElem PadValue",
    "pad_value": "null zero max min",
    "signedness": "signed unsigned",
    "load_cache_policy": "default l2_bypass",
    "load_l2_hint": f"{_HINTS} not_alloc_keep not_alloc_drop",
    "store_l2_hint": _HINTS,
}

# Written `#pto<name value>`.
_SPACED = {
    "round_mode": "NONE RINT ROUND FLOOR CEIL TRUNC ODD CAST_RINT",
    "saturation_mode": "ON OFF",
    "cmp": "eq ne lt le gt ge",
    "atomic_type": "atomic_none atomic_add",
    "relu_pre_mode": "no_relu normal_relu scalar_relu vector_relu pwl",
    "acc_phase": "unspecified partial final",
    "st_phase": "unspecified partial final",
    **{
        f"{function}_precision": "default high_precision"
        for function in ("exp", "log", "recip", "rem", "rsqrt", "sqrt", "fmod", "pow")
    },
    "div_precision": "intrinsic diff_compensation precision_0ulp_ftz_true precision_0ulp_ftz_false "
    "precision_1ulp_ftz_true precision_1ulp_ftz_false",
    "tf32_mode": "round_even round_away",
    "quant_type": "INT8_SYM INT8_ASYM MXFP8 MXFP4_E2M1",
    "quant_scale_alg": "ocp nv",
    "mx_group_axis": "axis0 axis1",
    "vec_store_mode": "nd nz",
    "coalesce": "row elem",
    "gather_oob": "undefined clamp wrap zero",
    "scatter_oob": "undefined skip clamp wrap",
    "scatter_atomic_op": "none add max min",
    "scatter_conflict": "default last",
    "notify_op": "atomic_add set",
    "wait_cmp": "eq ne gt ge lt le",
    "reduce_op": "sum max min",
    "print_format": "width8_precision4 width8_precision2 width10_precision6",
}

# Values that ptoas 0.80 has renamed.
_RENAMED = {
    ("pto.div_precision", "default"): "intrinsic",
    ("pto.div_precision", "high_precision"): "diff_compensation",
}


def _parse_choice(parser: AttrParser, name: str, choices: tuple[str, ...]) -> str:
    start = parser.pos
    word = parser.parse_optional_identifier_or_str_literal() or ""
    word = _RENAMED.get((name, word), word)
    if word not in choices:
        parser.raise_error(f"expected a {name} among {', '.join(choices)}, found '{word}'", start)
    return word


class EnumAttr(Data[str]):
    values: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        if issubclass(cls, SpacedOpaqueSyntaxAttribute):
            return _parse_choice(parser, cls.name, cls.values)
        with parser.in_angle_brackets():
            return _parse_choice(parser, cls.name, cls.values)

    def print_parameter(self, printer: Printer) -> None:
        is_spaced = isinstance(self, SpacedOpaqueSyntaxAttribute)
        printer.print_string(self.data if is_spaced else f"<{self.data}>")


ENUMS: dict[str, type[EnumAttr]] = {
    name: type(name, bases, {"name": f"pto.{name}", "values": tuple(values.split())})
    for bases, table in (((EnumAttr,), _DOTTED), ((EnumAttr, SpacedOpaqueSyntaxAttribute), _SPACED))
    for name, values in table.items()
}

_EPILOGUE = {
    "layout": ("nz2nd", "nz2dn", "nz2nz"),
    "quant": (
        *("no_convert", "f32_f16", "f32_bf16"),
        *(
            f"{conversion}_{factor}"
            for conversion in ("req8", "deqf16", "qf322b8_pre", "qs322bf16_pre")
            for factor in ("scalar", "vec")
        ),
        *(f"qf322{result}_pre_scalar" for result in ("f16", "bf16", "hif8", "fp8")),
    ),
    "relu": ("no_relu", "normal_relu"),
}


class EpilogueAttr(Data[tuple[str, ...]]):
    """What happens to an acc tile on its way into a FIFO: its layout, quant and relu."""

    name = "pto.acc_push_epilogue"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        def parse_field() -> tuple[str, str]:
            key = _parse_choice(parser, "field", tuple(_EPILOGUE))
            parser.parse_punctuation("=")
            return key, _parse_choice(parser, key, _EPILOGUE[key])

        start = parser.pos
        fields = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_field)
        if sorted(keys := [key for key, _ in fields]) != list(_EPILOGUE):
            parser.raise_error(f"expected layout, quant and relu, found {', '.join(keys)}", start)
        return tuple(value for _, value in sorted(fields))

    def print_parameter(self, printer: Printer) -> None:
        fields = (f"{key} = {value}" for key, value in zip(_EPILOGUE, self.data, strict=True))
        printer.print_string(f"<{', '.join(fields)}>")


ATTRIBUTES: list[type[Attribute]] = [*ENUMS.values(), EpilogueAttr]
