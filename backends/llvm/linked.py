"""Support routines that a process compiles once, and links to each program that calls them."""

from collections.abc import Callable
from functools import cache, cached_property

from ..host import Target
from .support import Support
from .untyped import IRType, IRValue, ir

type CodeGenerator = Callable[[IRValue, Target], bytes]

_MEMORY, _THREADS = ("allocate", "change_references", "release"), ("fork",)


@cache
def _compile(
    names: tuple[str, ...], target: Target, generate: CodeGenerator
) -> tuple[bytes, dict[str, IRType]]:
    module = ir.Module("t81")
    module.triple = target.triple
    support = Support(module, target)
    routines = {name: getattr(support, name) for name in names}
    for routine in routines.values():
        routine.linkage = ""
    return generate(module, target), {name: each.ftype for name, each in routines.items()}


class LinkedSupport(Support):
    """Only declares them. They take longer to compile than a small program does."""

    def __init__(self, module: IRValue, target: Target, generate: CodeGenerator) -> None:
        super().__init__(module, target)
        self._generate = generate
        self.objects: dict[tuple[str, ...], bytes] = {}

    def _declare(self, name: str, group: tuple[str, ...]) -> IRValue:
        self.objects[group], signatures = _compile(group, self._target, self._generate)
        return ir.Function(self._module, signatures[name], f"t81.{name}")

    @cached_property
    def allocate(self) -> IRValue:
        return self._declare("allocate", _MEMORY)

    @cached_property
    def change_references(self) -> IRValue:
        return self._declare("change_references", _MEMORY)

    @cached_property
    def release(self) -> IRValue:
        return self._declare("release", _MEMORY)

    @cached_property
    def fork(self) -> IRValue:
        return self._declare("fork", _THREADS)
