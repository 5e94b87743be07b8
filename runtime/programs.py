"""Programs of one `mx` op, written as text so that a cached one never loads xDSL.

Their sizes are dynamic and their ranks fixed, so a few programs serve every array.
"""

import math
from collections.abc import Mapping, Sequence

from .engine import Engine, load_engine
from .source import Source


def tensor_type(rank: int, element: str) -> str:
    return f"tensor<{'?x' * rank}{element}>"


def mx_type(rank: int, format: str, axis: int = 1) -> str:
    return f"!mx.tensor<{'?x' * rank}{format}, axis = {axis}>"


def load_program(
    backend: str, arguments: Mapping[str, str], body: Sequence[str], results: Mapping[str, str]
) -> Engine:
    """`arguments` and `results` map the names of values to their types."""
    parameters = ", ".join(f"%{name}: {each}" for name, each in arguments.items())
    names, types = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
    lines = [f"func.func @main({parameters}) -> ({types}) {{", *body, f"return {names} : {types}"]
    return load_engine(
        Source("\n  ".join(lines) + "\n}\n", "<t81.arrays>", is_generated=True), backend
    )


def around_axis(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    """The same elements as [outer, length] or [outer, length, inner], blocked on axis 1."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return (outer, shape[axis]) if inner == 1 else (outer, shape[axis], inner)
