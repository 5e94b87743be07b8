"""A compiled program, called with users' values."""

import operator
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from ..dialects.pto_machine.cores import MAX_BLOCKS
from ..dialects.source.text import read_source
from .binding import bind
from .dtypes import public_dtype
from .engine import Engine, load_engine, thread_count
from .float_mode import default_float_mode
from .governance.registry import Backend, find_backend
from .mxarray import MXArray
from .signature import Parameter
from .source import Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from .governance.terms import PolicyOrPath

type Program = str | os.PathLike[str] | ModuleOp | Source


def compile(
    program: Program,
    backend: str | Backend = "cpu",
    *,
    threads: int | None = None,
    entry: str | None = None,
    blocks: int = 1,
    target: str | None = None,
    policy: PolicyOrPath | None = None,
    fallback: bool = False,
    timeout: float | None = None,
) -> Kernel:
    """Compiles an IR file or a module, which is left as it is.

    `entry` names the function; by default it is `main`, or else the only public one. `threads`
    is the most that a call may use, by default every core, and never changes a result.

    A PTO kernel runs `blocks` blocks. `target` overrides the target that its file names.

    `policy` is a TOML file or a callable, and a denial is raised here. `timeout` limits the
    seconds of each call. With `fallback`, `cpu` takes over if the back end fails or times out.
    """
    source = source_of(program, entry, blocks, target)
    if policy is not None or fallback or timeout is not None:
        from .governance.terms import governed

        backend = governed(backend, policy=policy, fallback=fallback, timeout=timeout)
    backend = find_backend(backend)
    return Kernel(load_engine(source, backend), threads, origin=(source, backend))


def block_count(blocks: int) -> int:
    if not 1 <= (count := operator.index(blocks)) <= MAX_BLOCKS:
        raise ValueError(f"expected 1 to {MAX_BLOCKS} blocks, found {count}")
    return count


def source_of(program: Program, entry: str | None, blocks: int, target: str | None) -> Source:
    """A `Source` carries its own options."""
    if isinstance(program, Source):
        return program
    blocks = block_count(blocks)
    if isinstance(program, str) and "func.func" in program and "{" in program:
        raise ValueError("expected the path of a file, found a program's text; use parse_module")
    if isinstance(program, str | os.PathLike):
        source = Source(read_source(program), os.fspath(program), entry)
    else:
        source = Source(_text_of(program), "<module>", entry)
    return source._replace(blocks=blocks, target=target)


def _text_of(module: object) -> str:
    from xdsl.dialects.builtin import ModuleOp

    from ..dialects.source.printer import print_module
    from ..dialects.source.verifier import verify_module

    if not isinstance(module, ModuleOp):
        raise TypeError(f"expected a path or a ModuleOp, found {type(module).__name__}")
    with default_float_mode():
        verify_module(module)
        return print_module(module, locations=True)


class Kernel:
    """Takes one value for each argument, by position or by name, and may be shared by threads.

    It returns `None`, the one result, or a tuple of them. Buffers are written in place.

    A pickle holds the program and its options but no code, so it suits any processor.
    """

    def __init__(
        self,
        engine: Engine,
        threads: int | None = None,
        *,
        origin: tuple[Source, Backend] | None = None,
    ) -> None:
        self.signature = engine.signature
        self.threads = thread_count(threads)
        self._engine, self._origin, self._takes_every_core = engine, origin, threads is None

    @cached_property
    def _engine(self) -> Engine:
        """A copy loads at its first call. An error while unpickling would break a process pool."""
        return load_engine(*cast(tuple[Source, Backend], self._origin))

    def __getstate__(self) -> tuple[Any, ...]:
        if self._origin is None:
            raise TypeError("only a kernel that compile() gave can be pickled")
        return self._origin, self.signature, None if self._takes_every_core else self.threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._origin, self.signature, threads = state
        self.threads, self._takes_every_core = thread_count(threads), threads is None

    def cancel(self) -> None:
        """From another thread, ends the calls in progress with a `cancelled` fault."""
        if "_engine" in vars(self):
            self._engine.cancel()

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        values, copied, overlapping = bind(self.signature, positional, named)
        results = self._engine.run(values, self.threads, overlapping=overlapping)
        for original, copy in copied:
            original[...] = copy.view(original.dtype.newbyteorder("="))
        public = [_from_engine(*pair) for pair in zip(results, self.signature.results, strict=True)]
        return tuple(public) if len(public) > 1 else public[0] if public else None


def _from_engine(value: Any, result: Parameter) -> Any:
    if result.kind == "mx":
        return MXArray(result.element, result.axis, value)
    array = value.parts[0] if result.kind == "tensor" else value
    dtype = public_dtype(result.element)
    return array if array.dtype is dtype else array.view(dtype)
