"""How an emitter finds the rule for an op."""

from collections.abc import Mapping

from xdsl.ir import Operation

from ..dialects.diagnostics import ProgramError
from ..dialects.locations import position_of


def find_rule[Found](rules: Mapping[type, Found], op: Operation) -> Found:
    """That of the op's class, or of its nearest base that has one."""
    for base in type(op).__mro__:
        if base in rules:
            return rules[base]
    raise ProgramError(f"expected an op that can run, found '{op.name}'", position_of(op))
