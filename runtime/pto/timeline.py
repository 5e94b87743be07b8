"""The modelled time of a PTO kernel."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...dialects.diagnostics import ProgramError
from ..binding import bind
from ..float_mode import default_float_mode
from ..kernel import source_of
from ..source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ...interpreter.pto.timeline import Timeline


def model_timeline(
    program: str | os.PathLike[str] | ModuleOp,
    arguments: Sequence[Any],
    *,
    entry: str | None = None,
    blocks: int = 1,
    target: str | None = None,
    check: bool = True,
) -> Timeline:
    """When each op would run, in modelled cycles. The arguments are left as they are.

    No data moves unless the kernel's steps depend on what it computes, so arrays from `np.empty`
    serve for all but those that it reads scalars from. Such a run skips the search for races if
    `check` is false. The other options are those of `compile`.
    """
    return timeline_of(source_of(program, entry, blocks, target), arguments, check=check)


def timeline_of(source: Source, arguments: Sequence[Any], *, check: bool = True) -> Timeline:
    # Importing the runtime must not load xDSL.
    from ...dialects.entry import holds_pto
    from ...dialects.pto.program import prepare
    from ...interpreter.pto.timing import time_program
    from ..frontend import parse
    from .frontend import signature_of_kernel

    with default_float_mode():
        if not holds_pto(module := parse(source)):
            raise ProgramError(
                "expected a PTO kernel for a timeline, found another kind of program"
            )
        program = prepare(module, source.entry)
        values, _, overlapping = bind(signature_of_kernel(program), tuple(arguments), {})
        return time_program(program, values, source.blocks, overlapping=overlapping, check=check)
