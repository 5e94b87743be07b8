"""From source text to what an engine runs. Only a run that is not cached imports this."""

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ..dialects import det
from ..dialects.diagnostics import ProgramError
from ..dialects.entry import find_entry, keep_only_reachable
from ..dialects.locations import position_of
from ..dialects.source.names import argument_names
from ..dialects.source.parser import make_context, parse_unverified
from ..dialects.source.verifier import verify_module
from ..dialects.storage import StoredType, is_stored, shape_of
from .signature import Parameter, Signature
from .source import Source


def parse(source: Source) -> ModuleOp:
    module = parse_unverified(source.text, source.name, make_context())
    if source.target is not None:
        from ..dialects.pto import set_target

        set_target(module, source.target)
    verify_module(module)
    for op in module.walk() if source.is_generated else ():
        op.location = UnknownLoc()
    return module


def isolate_entry(module: ModuleOp, source: Source) -> FuncOp:
    """For any program but a PTO kernel."""
    function = find_entry(module, source.entry)
    if source.blocks != 1:
        message = "expected a PTO kernel, since only those have blocks, found another program"
        raise ProgramError(message, position_of(function))
    keep_only_reachable(module, function)
    return function


def signature_of(function: FuncOp) -> Signature:
    parameters: list[Parameter] = []
    for name, argument in zip(argument_names(function), function.body.block.args, strict=True):
        parameter = _parameter(function, name, argument.type)
        is_written = parameter.kind == "buffer" and det.is_written(argument)
        parameters.append(parameter._replace(is_written=is_written))
    results = (
        _parameter(function, f"result{number}", result_type)
        for number, result_type in enumerate(function.function_type.outputs)
    )
    return Signature(function.sym_name.data, position_of(function), (*parameters,), (*results,))


def _parameter(function: FuncOp, name: str, value_type: Attribute) -> Parameter:
    shape = tuple(None if size == DYNAMIC_INDEX else size for size in shape_of(value_type))
    element = str(det.element_of(value_type))
    if isinstance(value_type, StoredType):
        # Only a program that uses the dialect should pay for loading it.
        from ..dialects.mx import MXTensorType

        assert isinstance(value_type, MXTensorType)
        return Parameter(name, "mx", value_type.format.name, shape, value_type.axis)
    if is_stored(value_type) or det.is_buffer_type(value_type):
        return Parameter(name, "tensor" if is_stored(value_type) else "buffer", element, shape)
    if det.lanes_of(value_type):
        message = f"expected a scalar, memref or tensor for '{name}', found {value_type}"
        raise ProgramError(message, position_of(function))
    return Parameter(name, "scalar", element)
