"""The function that users call, and the one through which the runtime calls that."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.mx import MXTensorType
from ...dialects.source.names import argument_names
from ...dialects.storage import is_stored, part_shapes, part_types, shape_of
from ..checks import BUFFER_FITS, SIZE_NOT_NEGATIVE
from ..fields import fields_of
from ..frame import ENTRY_SYMBOL, Context
from .control import call_arguments
from .function import NULL, Flat, FunctionEmitter
from .memory import saturated_product
from .text import Lines, Names, comment
from .types import declare, public_type, scalar_type

_MX_PARTS = ("_codes", "_scales", "_tensor_scale")
_DEFAULT_MXCSR = 0x1F80


class _Size(NamedTuple):
    """A C expression with just the arithmetic that `part_shapes` does."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: object) -> _Size:
        return _Size(f"({self} + {other})")

    def __mul__(self, other: object) -> _Size:
        return self if other == 1 else _Size(f"({self} * {other})")

    def __floordiv__(self, other: object) -> _Size:
        return _Size(f"({self} / {other})")

    __rmul__ = __mul__


class _Public:
    """An argument or a result as the caller sees it: a scalar, or pointers and dynamic sizes."""

    def __init__(self, names: Names, prefix: str, name: str, value_type: Attribute) -> None:
        self.type, self.is_scalar = value_type, det.is_lane_type(value_type)
        self.parts = part_types(value_type) if is_stored(value_type) else (value_type,)
        suffixes = _MX_PARTS if isinstance(value_type, MXTensorType) else [""] * len(self.parts)
        self.pointers = [
            names.prefixed(prefix, name + each) for each in suffixes[: len(self.parts)]
        ]
        self.sizes = {
            dim: names.prefixed(prefix, f"{name}_size{dim}")
            for dim, size in enumerate(shape_of(value_type))
            if size == DYNAMIC_INDEX
        }
        self.names = [*self.pointers, *self.sizes.values()]

    def c_types(self, *, is_read_only: bool = False) -> list[str]:
        """For each of `names`."""
        form = "{}" if self.is_scalar else "const {} *" if is_read_only else "{} *"
        elements = (public_type(det.element_of(part)) for part in self.parts)
        return [*map(form.format, elements), *["int64_t"] * len(self.sizes)]

    def flat(self, owners: Sequence[str]) -> Flat:
        """Its fields, in terms of `names`."""
        if self.is_scalar:
            return self.names
        shape = [
            _Size(f"(uint64_t){self.sizes[dim]}") if dim in self.sizes else size
            for dim, size in enumerate(shape_of(self.type))
        ]
        flat = list(map(str, shape)) if is_stored(self.type) else []
        shapes = part_shapes(self.type, shape)
        for part, data, owner, sizes in zip(
            self.parts, self.pointers, owners, shapes, strict=False
        ):
            flat += [f"({scalar_type(part)} *){data}", owner, *map(str, sizes)]
        return flat

    def pick(self, flat: Sequence[str]) -> list[str]:
        """The field that each of `names` stands for."""
        pairs = list(zip(fields_of(self.type), flat, strict=True))
        sizes = [text for field, text in pairs if field.role == "size"]
        pointers = [text for field, text in pairs if field.role in ("lanes", "data")]
        return [*pointers, *(sizes[dim] for dim in self.sizes)]


class Entry:
    """Takes the arguments, then where to put the results, and then a status that may be null."""

    def __init__(self, f: FunctionEmitter, function: FuncOp, symbol: str) -> None:
        self.f, self.function, self.symbol = f, function, symbol
        for value_type in (*function.function_type.inputs, *function.function_type.outputs):
            if det.lanes_of(value_type):
                message = f"expected a scalar, memref or tensor at the entry, found {value_type}"
                raise ProgramError(message, position_of(function))
        self.arguments = [
            _Public(f.names, "arg_", name, argument.type)
            for name, argument in zip(argument_names(function), function.args, strict=True)
        ]
        self.results = [
            _Public(f.names, "result", str(number), result_type)
            for number, result_type in enumerate(function.function_type.outputs)
        ]

    def _parameters(self) -> Iterator[tuple[_Public, list[str]]]:
        for public, argument in zip(self.arguments, self.function.args, strict=True):
            users = det.users_through_views(argument)
            is_read_only = is_stored(public.type) or all(
                isinstance(each, det.READERS) for each in users
            )
            yield public, public.c_types(is_read_only=is_read_only)
        for public in self.results:
            yield public, [declare(c_type, "*") for c_type in public.c_types()]

    def add_signature(self, lines: Lines, ending: str) -> None:
        lines.add(f"int {self.symbol}(")
        for public, c_types in self._parameters():
            declarations = ", ".join(map(declare, c_types, public.names, strict=True))
            lines.add(f"    {declarations},  {comment(str(public.type))}")
        lines.add(f"    t81_status *status){ending}")

    def emit(self, *, uses_tiles: bool) -> None:
        f, lines = self.f, self.f.lines
        self.add_signature(lines, " {")
        with lines.indented():
            lines.add("t81_status unread = {0};", "if (!status) status = &unread;")
            for size in (size for public in self.arguments for size in public.sizes.values()):
                f.fault_if(f"{size} < 0", self.function, SIZE_NOT_NEGATIVE, size)
            returned = self.function.body.block.last_op
            assert returned is not None
            results = [f.variables([value]) for value in returned.operands]
            self._run([each for flat in results for each in flat], uses_tiles=uses_tiles)
            self._export(results)
            lines.add("return T81_OK;")
        lines.add("}")

    def _run(self, results: Flat, *, uses_tiles: bool) -> None:
        lines = self.f.lines
        flat = [
            each for public in self.arguments for each in public.flat([NULL] * len(public.parts))
        ]
        lines.add("unsigned callers_mode = _mm_getcsr();", f"_mm_setcsr({_DEFAULT_MXCSR:#x});")
        if uses_tiles:
            lines.add("static const uint8_t palette[64] = {2};", "_tile_ace_loadconfig(palette);")
        opening = f"int fault = {self.f.module.symbols[self.function]}("
        lines.add_list(opening, call_arguments(self.function, flat, results), ");")
        if uses_tiles:
            lines.add("_tile_ace_release();")
        lines.add("_mm_setcsr(callers_mode);", "if (fault) return fault;")

    def _export(self, results: Sequence[Flat]) -> None:
        """No result is handed over until all are ready, so that a fault leaves nothing to free."""
        f, handed = self.f, dict[str, str]()
        for public, flat in zip(self.results, results, strict=True):
            for at, field in enumerate(fields_of(public.type)):
                if field.role == "data":
                    data, owner, *sizes = flat[at : at + 2 + len(shape_of(field.holder))]
                    size = saturated_product([*sizes, str(det.element_bytes(field.holder))])
                    fails = f"!t81_own_alone(&{owner}, {data}, {size})"
                    f.fault_if(fails, self.function, BUFFER_FITS, size)
                    handed[data] = f"t81_hand_over(&{owner})"
        for public, flat in zip(self.results, results, strict=True):
            for name, source in zip(public.names, public.pick(flat), strict=True):
                f.lines.add(f"*{name} = {handed.get(source, source)};")

    def emit_launcher(self) -> None:
        """Serves the contract in `frame.py`."""
        lines, positions = self.f.lines, count(Context.SIZE)

        def words(public: _Public) -> list[str]:
            return [f"frame[{next(positions)}]" for _ in fields_of(public.type)]

        lines.add("")
        with lines.braces(f"bool {ENTRY_SYMBOL}(int64_t *frame)"):
            for public in (*self.arguments, *self.results):
                lines.add(
                    *(
                        f"{each};"
                        for each in map(declare, public.c_types(), public.names, strict=True)
                    )
                )
            for public in self.arguments:
                for name, word in zip(public.names, public.pick(words(public)), strict=True):
                    lines.add(f"memcpy(&{name}, &{word}, sizeof {name});")
            lines.add(f"t81_status status = {{.cancel = &frame[{Context.CANCEL}]}};")
            arguments = [name for public in self.arguments for name in public.names]
            arguments += [f"&{name}" for public in self.results for name in public.names]
            with lines.braces(f"if ({self.symbol}({', '.join([*arguments, '&status'])}))"):
                lines.add(
                    f"frame[{Context.SITE}] = status.site - t81_sites;",
                    f"memcpy(&frame[{Context.SITE + 1}], status.values, sizeof status.values);",
                    "return true;",
                )
            for public in self.results:
                flat = public.flat(owners=public.pointers)
                for word, field in zip(words(public), flat, strict=True):
                    copy = f"memcpy(&{word}, &{field}, sizeof {field});"
                    lines.add(copy if public.is_scalar else f"{word} = (int64_t){field};")
            lines.add("return false;")
