"""The engine of compiled back ends: code from the cache or the compiler, and its launch."""

from __future__ import annotations

import json
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..backends.frame import Context, Image, Keep, Site
from ..backends.host import Target
from ..dialects.diagnostics import Fault, Position, fill_message
from ..dialects.formats import BLOCK_FORMATS
from ..dialects.values import Stored
from . import cache
from .dtypes import held_dtype
from .float_mode import default_float_mode
from .linker import Library
from .memory import Allocations, FrozenParts, adopt, buffer_words
from .signature import Parameter, Signature
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_THREADS, _CANCEL = int(Context.THREADS), int(Context.CANCEL)
_EMPTY_CONTEXT = [0] * Context.SIZE


class Loaded(Protocol):
    @property
    def entry(self) -> Callable[[int], bool]: ...


class Toolchain(Protocol):
    """Its `repr` is part of the cache's key."""

    def build(self, module: ModuleOp, entry: str) -> Image: ...

    def load(self, code: bytes) -> Loaded: ...


class LLVMToolchain(NamedTuple):
    target: Target

    def build(self, module: ModuleOp, entry: str) -> Image:
        from ..backends.cpu import build_image

        return build_image(module, self.target, entry)

    def load(self, code: bytes) -> Loaded:
        return Library(code)


def _compile(source: Source, toolchain: Toolchain, overlapping: bool) -> bytes:
    from xdsl.dialects.builtin import UnitAttr

    from ..passes.dependence import ARGUMENTS_MAY_OVERLAP
    from .frontend import load, signature_of

    module, function = load(source)
    signature = signature_of(function)
    if overlapping:
        function.attributes[ARGUMENTS_MAY_OVERLAP] = UnitAttr()
    image = toolchain.build(module, signature.name)
    return json.dumps([signature, image.sites, image.keeps]).encode() + b"\n" + image.code


def _obtain(source: Source, toolchain: Toolchain, overlapping: bool) -> tuple[Signature, Image]:
    key = cache.key_for(source, toolchain, overlapping)
    if (entry := cache.read(key)) is None:
        entry = _compile(source, toolchain, overlapping)
        cache.write(key, entry)
    header, code = entry.split(b"\n", 1)
    (name, position, *lists), sites, keeps = json.loads(header)
    parameters, results = (
        tuple(Parameter(*fields)._replace(shape=tuple(fields[3])) for fields in each)
        for each in lists
    )
    image = Image(code, [Site(*site) for site in sites], [Keep(*keep) for keep in keeps])
    return Signature(name, position and Position(*position), parameters, results), image


def _buffers_of(parameter: Parameter) -> list[tuple[int, str]]:
    """The rank and the NumPy type of each buffer that holds a value."""
    if parameter.kind == "mx":
        has_tensor_scale = BLOCK_FORMATS[parameter.element].has_tensor_scale
        return [(3, "|i1"), (2, "|i1"), (0, "<f4")][: 2 + has_tensor_scale]
    rank = len(parameter.shape)
    return [] if parameter.kind == "scalar" else [(rank, held_dtype(parameter.element).str)]


class NativeEngine:
    def __init__(self, source: Source, toolchain: Toolchain, *, overlapping: bool = False) -> None:
        self._source, self._toolchain = source, toolchain
        self.signature, image = _obtain(source, toolchain, overlapping)
        self._sites, self._keeps = image.sites, [(keep, [0] * keep.size) for keep in image.keeps]
        self._library = toolchain.load(image.code)
        self._results = [(result, _buffers_of(result)) for result in self.signature.results]
        self._room = [0] * sum(
            (len(result.shape) if result.kind != "buffer" else 0)
            + (sum(2 + rank for rank, _ in buffers) or 1)
            for result, buffers in self._results
        )
        self._running: dict[int, array[int]] = {}

    @cached_property
    def _for_overlap(self) -> NativeEngine:
        """The same program, compiled without assuming that its buffers are distinct."""
        with default_float_mode():
            engine = NativeEngine(self._source, self._toolchain, overlapping=True)
        engine._running = self._running
        return engine

    def cancel(self) -> None:
        for frame in list(self._running.values()):
            frame[_CANCEL] = 1

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        if overlapping:
            return self._for_overlap.run(values, threads)
        words = _EMPTY_CONTEXT.copy()
        words[_THREADS] = threads
        unfilled: list[tuple[Keep, int]] = []
        # Holding the filled slots keeps them alive even if another thread replaces them.
        filled: list[object] = []
        for keep, empty in self._keeps:
            shape, parts = values[keep.argument]
            slot = parts.kept.get((keep.key, shape)) if type(parts) is FrozenParts else None
            if slot is None:
                unfilled.append((keep, len(words)))
            filled.append(slot)
            words += empty if slot is None else slot[0]
        # Too few values would leave compiled code reading past the frame.
        for value, _ in zip(values, self.signature.parameters, strict=True):
            words += _words_of(value)
        first_result = len(words)
        frame = array("q", words + self._room)

        address = frame.buffer_info()[0]
        self._running[address] = frame
        try:
            faulted = self._library.entry(address)
        finally:
            del self._running[address]
        allocations = Allocations()
        for keep, at in unfilled:
            _take_over(keep, frame[at : at + keep.size], values[keep.argument], allocations)
        if faulted:
            kind, message, position = self._sites[frame[Context.SITE]]
            message = fill_message(message, frame[Context.SITE + 1 : _THREADS])
            raise Fault(kind, message, position and Position(*position))
        return self._read_results(frame.tolist(), first_result, allocations)

    def _read_results(self, words: list[int], at: int, allocations: Allocations) -> list[Any]:
        results: list[Any] = []
        for result, buffers in self._results:
            if result.kind == "scalar":
                results.append(np.array([words[at]]).view(held_dtype(result.element))[0])
                at += 1
                continue
            shape = () if result.kind == "buffer" else tuple(words[at : at + len(result.shape)])
            at += len(shape)
            parts: list[Any] = []
            lent: list[int] = []
            for rank, typestr in buffers:
                own = words[at : at + 2 + rank]
                parts.append(adopt(own, typestr, allocations, frozen=result.kind == "mx"))
                lent += own
                at += len(own)
            if result.kind == "mx":
                results.append(Stored(shape, FrozenParts(parts, lent)))
            else:
                results.append(parts[0] if result.kind == "buffer" else Stored(shape, (*parts,)))
        return results


def _words_of(value: Any) -> list[int]:
    if type(value) is Stored:
        shape, parts = value
        if type(parts) is FrozenParts:
            return [*shape, *parts.words]
        return [*shape, *(word for part in parts for word in buffer_words(part))]
    if isinstance(value, np.generic):
        return [int.from_bytes(value.tobytes(), "little", signed=True)]
    return buffer_words(value)


def _take_over(keep: Keep, slot: Sequence[int], source: Stored, allocations: Allocations) -> None:
    """Frees a slot's buffers with the tensor that they were made from, or now if it can change."""
    if not slot[0]:
        return
    words, at, owners = list(slot), 1, list[object]()
    for rank in keep.ranks:
        owners.append(allocations[words[at + 1]])
        words[at + 1] = 0
        at += 2 + rank
    if type(source.parts) is FrozenParts:
        source.parts.kept[keep.key, source.shape] = words, owners
