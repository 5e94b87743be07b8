"""The engine of compiled back ends: code from the cache or the compiler, and its launch."""

import pickle
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import compress
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..backends.frame import Context, Image, Keep
from ..backends.host import Target
from ..dialects.diagnostics import Fault, Position, fill_message
from ..dialects.formats import BLOCK_FORMATS
from ..dialects.pto_machine.record import Plan
from ..dialects.values import Stored
from ..passes.machine import Machine
from . import cache
from .dtypes import held_dtype
from .interrupts import Interruptible
from .linker import Library
from .loading import loading
from .memory import Allocations, FrozenParts, value_words
from .pto.launcher import CompiledLaunch, Launcher
from .pto.scheduler import Cancellation, run_alone
from .signature import Parameter, Signature
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_THREADS, _CANCEL = int(Context.THREADS), int(Context.CANCEL)
_EMPTY_CONTEXT = [0] * Context.SIZE
_ONE_THREAD = [int(word == _THREADS) for word in range(Context.SIZE)]
_BRIEF_ELEMENTS = 1 << 14
"""On arrays this small, our own programs end too soon to repay two system calls for Ctrl-C."""


class Loaded(Protocol):
    @property
    def entry(self) -> Callable[[int], bool]: ...


class Toolchain(Protocol):
    """Its `repr` is part of the cache's key."""

    @property
    def machine(self) -> Machine: ...

    def build(self, module: ModuleOp, entry: str) -> Image: ...

    def load(self, code: bytes) -> Loaded: ...


class LLVMToolchain(NamedTuple):
    target: Target

    @property
    def machine(self) -> Machine:
        return self.target.machine

    def build(self, module: ModuleOp, entry: str) -> Image:
        from ..backends.cpu import linkable_image
        from ..backends.lowering import lower_for_cpu

        function = lower_for_cpu(module, self.machine, entry)
        return linkable_image(module, self.target, function.sym_name.data)

    def load(self, code: bytes) -> Loaded:
        return Interruptible(Library(*pickle.loads(code)))


class Compiled(NamedTuple):
    signature: Signature
    image: Image
    plan: Plan | None = None
    """For a PTO kernel."""


def _compile(source: Source, toolchain: Toolchain, overlapping: bool) -> Compiled:
    from xdsl.dialects.builtin import UnitAttr

    from ..dialects.entry import holds_pto
    from ..passes.dependence import ARGUMENTS_MAY_OVERLAP
    from ..passes.keeping import KEEPS_ONLY_FROZEN
    from .frontend import isolate_entry, parse, signature_of

    if holds_pto(module := parse(source)):
        return _compile_kernel(module, source, toolchain, overlapping)
    function = isolate_entry(module, source)
    signature = signature_of(function)
    function.attributes[KEEPS_ONLY_FROZEN] = UnitAttr()
    if overlapping:
        function.attributes[ARGUMENTS_MAY_OVERLAP] = UnitAttr()
    return Compiled(signature, toolchain.build(module, signature.name))


def _compile_kernel(
    module: ModuleOp, source: Source, toolchain: Toolchain, overlapping: bool
) -> Compiled:
    from ..dialects.pto.program import prepare
    from ..passes.pto.launchable import lower_for_launch, lower_in_turns
    from .pto.frontend import signature_of_kernel

    program = prepare(module, source.entry)
    if source.in_turns:
        lowered, plan = lower_in_turns(program, toolchain.machine), None
    else:
        lowered, plan = lower_for_launch(
            program, toolchain.machine, several_blocks=source.blocks > 1, overlapping=overlapping
        )
    return Compiled(signature_of_kernel(program), toolchain.build(lowered, program.name), plan)


def _obtain(source: Source, toolchain: Toolchain, overlapping: bool) -> Compiled:
    # Code for two blocks serves any number of them.
    key = cache.key_for(source._replace(blocks=min(source.blocks, 2)), toolchain, overlapping)
    if (entry := cache.read(key)) is not None:
        # An entry is trusted already, since it holds code that we run.
        return pickle.loads(entry)
    compiled = _compile(source, toolchain, overlapping)
    cache.write(key, pickle.dumps(compiled))
    return compiled


def _buffers_of(parameter: Parameter) -> list[tuple[int, str]]:
    """The rank and the NumPy type of each buffer that holds a value."""
    if parameter.kind == "mx":
        has_tensor_scale = BLOCK_FORMATS[parameter.element].has_tensor_scale
        return [(3, "|i1"), (2, "|i1"), (0, "<f4")][: 2 + has_tensor_scale]
    rank = len(parameter.shape)
    return [] if parameter.kind == "scalar" else [(rank, held_dtype(parameter.element).str)]


def _owner_words(result: Parameter, buffers: list[tuple[int, str]]) -> list[bool]:
    """For each word of a result, whether it is a buffer's owner."""
    sizes = [False] * len(result.shape) if result.kind != "buffer" else []
    parts = [word for rank, _ in buffers for word in (False, True, *[False] * rank)]
    return sizes + (parts or [False])


class NativeEngine:
    def __init__(
        self,
        source: Source,
        toolchain: Toolchain,
        *,
        overlapping: bool = False,
        compiled: Compiled | None = None,
    ) -> None:
        """`compiled` stands in for what the toolchain would make of the source."""
        self._source, self._toolchain = source, toolchain
        self.signature, image, plan = compiled or _obtain(source, toolchain, overlapping)
        self._launcher = plan and Launcher(
            self._call_blocks, self._call_in_turns, self.signature, plan
        )
        self._sites, self._keeps = image.sites, [(keep, [0] * keep.size) for keep in image.keeps]
        self._library = library = toolchain.load(image.code)
        self._for_brief_calls = library.library if isinstance(library, Interruptible) else library
        self._results = [(result, _buffers_of(result)) for result in self.signature.results]
        self._is_owner = [word for result in self._results for word in _owner_words(*result)]
        self._room = [0] * len(self._is_owner)
        self._running: dict[int, array[int]] = {}

    @cached_property
    def _for_overlap(self) -> NativeEngine:
        """The same program, compiled without assuming that its buffers are distinct."""
        return self._variant(self._source)

    @cached_property
    def _in_turns(self) -> NativeEngine:
        return self._variant(self._source._replace(in_turns=True))

    def _variant(self, source: Source) -> NativeEngine:
        with loading():
            engine = NativeEngine(source, self._toolchain, overlapping=True)
        engine._running = self._running
        return engine

    def cancel(self) -> None:
        for frame in list(self._running.values()):
            frame[_CANCEL] = 1

    def run(self, values: Sequence[Any], threads: int, *, overlapping: bool = False) -> list[Any]:
        if overlapping:
            return self._for_overlap.run(values, threads)
        # Too few values would leave compiled code reading past the frame.
        values = [value for value, _ in zip(values, self.signature.parameters, strict=True)]
        if self._launcher is None:
            return self._call(values, threads)
        run_alone(self.launch(values, self._source.blocks).start, threads, as_a_core=True)
        return []

    def launch(
        self, values: Sequence[Any], blocks: int, *, overlapping: bool = False
    ) -> CompiledLaunch:
        if overlapping:
            return self._for_overlap.launch(values, blocks)
        assert self._launcher is not None
        return CompiledLaunch(self._launcher, values, blocks)

    def _call_blocks(self, words: list[int], cancellation: Cancellation) -> None:
        frame = array("q", _ONE_THREAD + words)
        cancellation.call_when_set(partial(frame.__setitem__, _CANCEL, 1))
        if self._enter(frame):
            raise self._fault(frame)

    def _call_in_turns(self, words: list[int], cancellation: Cancellation) -> None:
        self._in_turns._call_blocks(words, cancellation)

    def _enter(self, frame: array[int], *, is_brief: bool = False) -> bool:
        address = frame.buffer_info()[0]
        self._running[address] = frame
        try:
            return (self._for_brief_calls if is_brief else self._library).entry(address)
        finally:
            del self._running[address]

    def _fault(self, frame: array[int]) -> Fault:
        kind, message, position = self._sites[frame[Context.SITE]]
        message = fill_message(message, frame[Context.SITE + 1 : _THREADS])
        return Fault(kind, message, position and Position(*position))

    def _call(self, values: Sequence[Any], threads: int) -> list[Any]:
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
        is_brief = self._source.is_generated
        for value in values:
            words += value_words(value)
            is_brief = is_brief and prod(value.shape) <= _BRIEF_ELEMENTS
        first_result = len(words)
        frame = array("q", words + self._room)
        allocations = Allocations()
        try:
            try:
                faulted = self._enter(frame, is_brief=is_brief)
            finally:
                for keep, at in unfilled:
                    slot = frame[at : at + keep.size]
                    _take_over(keep, slot, values[keep.argument], allocations)
            if faulted:
                raise self._fault(frame)
            return self._read_results(frame.tolist(), first_result, allocations.adopt)
        except BaseException:
            # Ctrl-C, or a result that no array can hold, must not strand the others.
            allocations.take(compress(frame[first_result:], self._is_owner))
            raise

    def _read_results(self, words: list[int], at: int, adopt: Callable[..., Any]) -> list[Any]:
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
                parts.append(adopt(own, typestr, frozen=result.kind == "mx"))
                lent += own
                at += len(own)
            if result.kind == "mx":
                results.append(Stored(shape, FrozenParts(parts, lent)))
            else:
                results.append(parts[0] if result.kind == "buffer" else Stored(shape, (*parts,)))
        return results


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
