"""The function that users call, and the one through which the runtime calls that."""

from collections.abc import Sequence
from itertools import count

from xdsl.dialects.func import FuncOp

from ...dialects import det
from ...dialects.storage import shape_of
from ..checks import BUFFER_FITS, SIZE_NOT_NEGATIVE
from ..fields import fields_of
from ..frame import ENTRY_SYMBOL, Context
from .control import call_arguments
from .function import NULL, Flat, FunctionEmitter
from .memory import saturated_product
from .signature import Public, Signature
from .types import declare, scalar_type

_DEFAULT_MXCSR = 0x1F80


def _fields(public: Public, owners: Sequence[str]) -> Flat:
    """In terms of its names."""
    pairs = zip(public.parts, public.pointers, strict=True)
    given = [f"({scalar_type(part)} *){data}" for part, data in pairs]
    given += [f"(uint64_t){size}" for size in public.sizes.values()]
    return (
        public.names
        if public.is_scalar
        else public.spread(given, owners, str, "({1} {0} {2})".format)
    )


class Entry(Signature):
    def __init__(self, f: FunctionEmitter, function: FuncOp, symbol: str) -> None:
        super().__init__(f.names, function, symbol)
        self.f = f

    def emit(self, *, uses_tiles: bool) -> None:
        f, lines = self.f, self.f.lines
        self.add_to(lines, " {")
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
            each
            for public in self.arguments
            for each in _fields(public, [NULL] * len(public.parts))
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

        def words(public: Public) -> list[str]:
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
                flat = _fields(public, owners=public.pointers)
                for word, field in zip(words(public), flat, strict=True):
                    copy = f"memcpy(&{word}, &{field}, sizeof {field});"
                    lines.add(copy if public.is_scalar else f"{word} = (int64_t){field};")
            lines.add("return false;")
