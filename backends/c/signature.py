"""A function as a C program calls it: the arguments, where to put the results, and a status."""

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ...dialects.mx import MXTensorType
from ...dialects.source.names import argument_names
from ...dialects.storage import is_stored, part_types, shape_of
from ...passes.dependence import ARGUMENTS_MAY_OVERLAP
from ..fields import fields_of
from ..sizes import Operator, emit_part_shapes
from .text import Lines, Names, comment
from .types import declare, public_type

_USAGE = """\
// Returns T81_OK, or the kind of the first fault, whose place is then in *status if that is given.
// Arrays are row-major. Results are written only on success; pass each array among them to free.\
"""
_NO_OVERLAP = "// A buffer that is written must not overlap another argument."

_MX_PARTS = ("_codes", "_scales", "_tensor_scale")


class Public:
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

    def spread[Value](
        self,
        given: Sequence[Value],
        owners: Sequence[Value],
        constant: Callable[[int], Value],
        compute: Callable[[Operator, Value, Value], Value],
    ) -> list[Value]:
        """Its fields, from a value for each of `names`."""
        if self.is_scalar:
            return [*given]
        sizes = dict(zip(self.sizes, given[len(self.parts) :], strict=True))
        shape = [
            sizes[dim] if dim in sizes else constant(size)
            for dim, size in enumerate(shape_of(self.type))
        ]
        flat = [*shape] if is_stored(self.type) else []
        shapes = emit_part_shapes(self.type, shape, constant, compute)
        for data, owner, part_shape in zip(given, owners, shapes, strict=False):
            flat += [data, owner, *part_shape]
        return flat

    def pick[Value](self, flat: Sequence[Value]) -> list[Value]:
        """The field that each of `names` stands for."""
        pairs = list(zip(fields_of(self.type), flat, strict=True))
        sizes = [each for field, each in pairs if field.role == "size"]
        pointers = [each for field, each in pairs if field.role in ("lanes", "data")]
        return [*pointers, *(sizes[dim] for dim in self.sizes)]


class Signature:
    def __init__(self, names: Names, function: FuncOp, symbol: str) -> None:
        self.function, self.symbol = function, symbol
        for value_type in (*function.function_type.inputs, *function.function_type.outputs):
            if det.lanes_of(value_type):
                message = f"expected a scalar, memref or tensor at the entry, found {value_type}"
                raise ProgramError(message, position_of(function))
        self.arguments = [
            Public(names, "arg_", name, argument.type)
            for name, argument in zip(argument_names(function), function.args, strict=True)
        ]
        self.results = [
            Public(names, "result", str(number), result_type)
            for number, result_type in enumerate(function.function_type.outputs)
        ]
        self.written = [
            public
            for public, argument in zip(self.arguments, function.args, strict=True)
            if det.is_buffer_type(public.type) and det.is_written(argument)
        ]

    @property
    def unshared(self) -> list[Public]:
        """The arguments that the passes assume to overlap no other."""
        return [] if ARGUMENTS_MAY_OVERLAP in self.function.attributes else self.written

    def add_usage(self, lines: Lines) -> None:
        lines.add(_USAGE, *([_NO_OVERLAP] if self.unshared else []))

    def _parameters(self) -> Iterator[tuple[Public, list[str]]]:
        for public in self.arguments:
            yield public, public.c_types(is_read_only=public not in self.written)
        for public in self.results:
            yield public, [declare(c_type, "*") for c_type in public.c_types()]

    def add_to(self, lines: Lines, ending: str) -> None:
        lines.add(f"int {self.symbol}(")
        for public, c_types in self._parameters():
            declarations = ", ".join(map(declare, c_types, public.names, strict=True))
            lines.add(f"    {declarations},  {comment(str(public.type))}")
        lines.add(f"    t81_status *status){ending}")
