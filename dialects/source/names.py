"""The names by which callers know a function's arguments.

A name hint will not do: xDSL strips `%a_1` to `a` and keeps nothing of `%0`. So the written name
travels in the argument's location, which cloning preserves.
"""

from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument


def set_argument_name(argument: BlockArgument, name: str) -> None:
    argument.location = NameLoc(StringAttr(name), NoneAttr())


def argument_names(function: FuncOp) -> list[str]:
    """Distinct names, without `%`. An argument that has none of its own is `arg0`, `arg1`, …"""
    if function.is_declaration:
        return [f"arg{position}" for position in range(len(function.function_type.inputs))]
    names: dict[str, None] = {}
    for argument in function.args:
        location = argument.location
        name = location.desc.data if isinstance(location, NameLoc) else argument.name_hint
        if name in names or not argument.is_valid_name_spelling(name):
            name = f"arg{argument.index}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
