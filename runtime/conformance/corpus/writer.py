"""Writes programs as text, together with the recipe for each argument."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from .cases import Call, Rng, in_turn, pick
from .data import STYLES, Draw

_BOUNDARIES = (1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 63, 64, 65, 96, 127, 129, 257)


class Named(NamedTuple):
    name: str
    type: str

    def __str__(self) -> str:
        return self.name


def names_of(values: Sequence[Named]) -> str:
    return ", ".join(value.name for value in values)


def types_of(values: Sequence[Named]) -> str:
    return ", ".join(value.type for value in values)


def options_text(**options: str | int | None) -> str:
    """An attribute dictionary without the options that are `None`."""
    entries = (
        f'{name} = "{value}"' if isinstance(value, str) else f"{name} = {value}"
        for name, value in options.items()
        if value is not None
    )
    return f"{{{', '.join(entries)}}}"


class Writer:
    def __init__(self) -> None:
        self.parameters: list[Named] = []
        self.lines: list[str] = []
        self._numbers = count()

    def fresh(self, written: str) -> Named:
        return Named(f"%v{next(self._numbers)}", written)

    def declare(self, written: str) -> Named:
        self.parameters.append(Named(f"%p{len(self.parameters)}", written))
        return self.parameters[-1]

    def define(self, text: str, written: str) -> Named:
        self.lines.append(f"{(value := self.fresh(written))} = {text}")
        return value

    def typed(self, text: str, written: str) -> Named:
        """For an op whose text ends in its result's type."""
        return self.define(f"{text} {written}", written)

    @contextmanager
    def region(self, opening: str) -> Generator[None]:
        self.lines.append(f"{opening} {{")
        yield
        self.lines.append("}")

    def function(self, results: Sequence[Named] = (), attributes: str = "") -> str:
        parameters = ", ".join(f"{name}: {written}" for name, written in self.parameters)
        outputs = f"-> ({types_of(results)})" if results else attributes
        end = f"return {names_of(results)} : {types_of(results)}" if results else "return"
        return "\n".join([f"func.func @main({parameters}) {outputs} {{", *self.lines, end, "}\n"])


class Program(Writer):
    """Each dimension is a letter. It is dynamic, unless `static` gives its size."""

    def __init__(self, rng: Rng, static: Mapping[str, int] | None = None) -> None:
        super().__init__()
        self.rng, self.static = rng, static or {}
        self._recipes: list[Callable[[Draw], Any]] = []

    def shaped(self, dims: str, element: str, kind: str = "tensor") -> str:
        sizes = "".join(f"{self.static.get(dim, '?')}x" for dim in dims)
        return f"{kind}<{sizes}{element}>"

    def blocked(self, dims: str, format: str, axis: int) -> str:
        return self.shaped(dims, f"{format}, axis = {axis}", "!mx.tensor")

    def argument(self, written: str, recipe: Callable[[Draw], Any]) -> Named:
        self._recipes.append(recipe)
        return self.declare(written)

    def array(self, dims: str, element: str, kind: str = "tensor") -> Named:
        written = self.shaped(dims, element, kind)
        return self.argument(written, lambda draw: draw.numbers(element, draw.shape(dims)))

    def scalar(self, element: str) -> Named:
        return self.argument(element, lambda draw: draw.numbers(element, [1])[0])

    def mx(self, dims: str, format: str, axis: int) -> Named:
        written = self.blocked(dims, format, axis)
        return self.argument(written, lambda draw: draw.mx(format, draw.shape(dims), axis))

    def call(self, style: str = "ordinary", **sizes: int) -> Call:
        draw = Draw(self.rng, {**sizes, **self.static}, style)
        return Call([recipe(draw) for recipe in self._recipes])

    def calls(self, rounds: int = 2, **most: int) -> list[Call]:
        """In each style, on sizes around the widths of vectors and blocks, and with each size 0."""

        def sizes() -> dict[str, int]:
            return {
                dim: pick(self.rng, [size for size in _BOUNDARIES if size <= limit])
                for dim, limit in most.items()
            }

        return [
            self.call("ordinary", **most),
            *(self.call(in_turn(at, STYLES), **sizes()) for at in range(rounds * len(STYLES))),
            *(self.call("ordinary", **sizes() | {dim: 0}) for dim in most),
        ]


def altered(call: Call, number: int, value: Any, ending: str) -> Call:
    """The call with another value for one argument."""
    return Call([*call.arguments[:number], value, *call.arguments[number + 1 :]], ending)
