"""The names by which callers know a function's arguments.

A name hint will not do: xDSL strips `%a_1` to `a` and keeps nothing of `%0`. So the written name
travels in the argument's location, which cloning preserves.
"""

import re

from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument

_VALUE_NAME = re.compile(r"[0-9]+|[A-Za-z$._-][A-Za-z0-9$._-]*")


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
        if not name or name in names or not _VALUE_NAME.fullmatch(name):
            name = f"arg{argument.index}"
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
