"""The signature of a PTO kernel. Only a run that is not cached imports this."""

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute

from ...dialects.formats import E8M0, NARROW_FORMATS
from ...dialects.locations import position_of
from ...dialects.pto import PointerType, element_bytes, element_name
from ...dialects.pto.dataflow import steering_parameters, written_parameters
from ...dialects.pto.program import Program
from ...dialects.pto.sizes import array_lengths, view_extents
from ...dialects.steps import LOG_ARGUMENT
from ..signature import Parameter, Signature

_KNOWN_BYTES = {"i1", "i8", *(number.mlir_type for number in NARROW_FORMATS.values())}


def _element(element: Attribute) -> str:
    """Formats that NumPy cannot name come as bytes."""
    if isinstance(element, IndexType):
        return "index"
    name = element_name(element).replace("f8E8M0", E8M0.mlir_type)
    return name if element_bytes(element) > 1 or name in _KNOWN_BYTES else "ui8"


def signature_of_kernel(program: Program) -> Signature:
    written, lengths = written_parameters(program), array_lengths(program)
    steering, extents = steering_parameters(program), view_extents(program)
    parameters = (
        Parameter(
            name,
            "buffer",
            _element(each.element),
            (None,),
            is_written=number in written or name == LOG_ARGUMENT,
            is_pointer=True,
            length=lengths.get(number),
            steers=number in steering,
        )
        if isinstance(each, PointerType)
        else Parameter(name, "scalar", _element(each), is_extent=name in extents)
        for number, (name, each) in enumerate(program.parameters.items())
    )
    return Signature(program.name, position_of(program.functions[0]), (*parameters,), ())
