"""What a kernel takes and returns, as plain data that can be cached."""

from typing import Literal, NamedTuple

from ..dialects.formulas import Formula


class Parameter(NamedTuple):
    name: str
    kind: Literal["scalar", "buffer", "tensor", "mx"]
    element: str
    """The MLIR type of a scalar or of the elements, or the name of a block format."""
    shape: tuple[int | None, ...] = ()
    """`None` stands for a size that is given at run time."""
    axis: int = 0
    is_written: bool = False
    """Whether the kernel may write to this buffer."""
    is_pointer: bool = False
    """Whether it takes an array of any shape, as its elements in row-major order."""
    length: Formula | None = None
    """The elements that a pointer's views span, if the scalar arguments tell."""
    steers: bool = False
    """Whether the kernel takes addresses, extents or branches from this array's elements."""
    is_extent: bool = False
    """Whether this scalar sizes a view."""

    def describe(self) -> str:
        if self.kind == "scalar":
            return self.element
        if self.is_pointer:
            return f"an array of {self.element}"
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        blocked = f" blocked on axis {self.axis}" if self.kind == "mx" else ""
        return f"{self.element} of shape [{sizes}]{blocked}"


class Signature(NamedTuple):
    name: str
    position: tuple[str, int, int] | None
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
