"""The entry point that the header declares, in place of the one that takes a frame."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ...dialects import det
from ...dialects.diagnostics import FAULT_KINDS
from ...dialects.storage import shape_of
from ..c.signature import Public, Signature
from ..checks import BUFFER_FITS, SIZE_NOT_NEGATIVE, Check
from ..fields import fields_of
from ..frame import Context, Site
from ..host import Target
from ..llvm.control import either
from ..llvm.function import FunctionEmitter
from ..llvm.module import ModuleEmitter
from ..llvm.support import call, load_word, overloaded, saturated_product, stack_slot, word
from ..llvm.untyped import IRBuilder, IRType, IRValue, ir
from ..llvm.values import I1, I8, I32, I64, NULL, POINTER, Flat, lane_type, split
from ..sizes import Operator
from .kept import FIRST_SLOT, KeptRecord, is_not_null

# The layouts of `t81_site` and, in words, of `t81_status`.
_SITE = ir.LiteralStructType([I32, POINTER, POINTER, I32, I32])
_CANCEL, _FAILED_SITE, _VALUES = range(3)
_THREADS, _KEPT, _STATUS_SIZE = (_VALUES + det.MAX_ASSERT_VALUES + at for at in range(3))


class _Array(NamedTuple):
    data: IRValue
    owner: IRValue
    bytes: IRValue


class ObjectEmitter(ModuleEmitter):
    def __init__(self, source: ModuleOp, target: Target, signature: Signature) -> None:
        super().__init__(source, target)
        self._signature = signature
        self._types = [each for public in signature.arguments for each in _types_of(public)]
        self._types += [POINTER for public in signature.results for _ in public.names]
        self._checked = self.new_function("checked", ir.FunctionType(I1, [POINTER, *self._types]))

    def emit(self, entry: FuncOp) -> None:
        self.place_keeps(entry, Context.SIZE + FIRST_SLOT)
        super().emit(entry)
        self._emit_public()

    def emit_entry(self, entry: FuncOp) -> None:
        """Checks the arguments, runs the function, and stores its results."""
        f, signature = self._checked, self._signature
        parameters = iter(f.b.function.args[1:])
        arguments = {each: _take(f, entry, each, parameters) for each in signature.arguments}
        _check_apart(f, signature, arguments)
        returned = self.run(f, entry, [each for flat in arguments.values() for each in flat])
        results = split(entry.function_type.outputs.data, returned)
        pairs = list(zip(signature.results, results, strict=True))
        arrays = [each for public, flat in pairs for each in _arrays(f.b, public.type, flat)]
        blocks = iter(_hand_over(f, entry, arrays))
        for public, flat in pairs:
            pointers = [] if public.is_scalar else [*islice(blocks, len(public.parts))]
            for value in (*pointers, *public.pick(flat)[len(pointers) :]):
                f.b.store(f.b.zext(value, I8) if value.type == I1 else value, next(parameters))
        f.finish()

    def _emit_public(self) -> None:
        """Makes a context of the status, and after a fault fills the status from the context."""
        signature = ir.FunctionType(I32, [*self._types, POINTER])
        function = ir.Function(self.module, signature, self._signature.symbol)
        b, (*parameters, given) = ir.IRBuilder(function.append_basic_block()), function.args
        remaining = iter(parameters)
        arguments = [[*islice(remaining, len(each.names))] for each in self._signature.arguments]
        sources = [each for keep in self.keeps for each in arguments[keep.argument]]
        kept = KeptRecord(self.module, self.support, self.keeps, sources)
        unread, context = _zeroed(b, _STATUS_SIZE), _zeroed(b, Context.SIZE + kept.words)
        status = _or_else(b, given, unread)
        cancel = _or_else(
            b, load_word(b, status, _CANCEL, POINTER), word(b, context, Context.CANCEL)
        )
        b.store(cancel, word(b, context, Context.CANCEL_ADDRESS))
        threads = overloaded(b, "smax", load_word(b, status, _THREADS), I64(1))
        b.store(threads, word(b, context, Context.THREADS))
        place, record = load_word(b, status, _KEPT, POINTER), word(b, context, Context.SIZE)
        kept.take(b, place, record)
        faulted = b.call(self._checked.b.function, [context, *parameters])
        kept.give(b, place, record)
        with b.if_then(b.not_(faulted)):
            b.ret(I32(0))
        sites = self._constant(ir.ArrayType(_SITE, len(self.sites))([*map(self._site, self.sites)]))
        site = b.gep(sites, [load_word(b, context, Context.SITE)], source_etype=_SITE)
        b.store(site, word(b, status, _FAILED_SITE))
        for number in range(det.MAX_ASSERT_VALUES):
            value = load_word(b, context, Context.SITE + 1 + number)
            b.store(value, word(b, status, _VALUES + number))
        b.ret(b.load(site, typ=I32))

    def _site(self, site: Site) -> IRValue:
        file, line, column = site.position or ("", 0, 0)
        texts = map(self._string, (site.message, file))
        return _SITE([I32(1 + FAULT_KINDS.index(site.kind)), *texts, I32(line), I32(column)])

    def _string(self, text: str) -> IRValue:
        data = bytearray(f"{text}\0".encode(errors="backslashreplace"))
        return self._constant(ir.ArrayType(I8, len(data))(data))

    def _constant(self, value: IRValue) -> IRValue:
        variable = ir.GlobalVariable(self.module, value.type, self.module.get_unique_name("site"))
        variable.initializer, variable.linkage, variable.type = value, "private", POINTER
        variable.global_constant = variable.unnamed_addr = True
        return variable


def _types_of(public: Public) -> list[IRType]:
    if public.is_scalar:
        return [lane_type(public.type)]
    return [POINTER] * len(public.parts) + [I64] * len(public.sizes)


def _zeroed(b: IRBuilder, words: int) -> IRValue:
    record = ir.ArrayType(I64, words)
    b.store(record(None), slot := stack_slot(b, record))
    return slot


def _or_else(b: IRBuilder, pointer: IRValue, other: IRValue) -> IRValue:
    return b.select(is_not_null(b, pointer), pointer, other)


def _compute(b: IRBuilder, operator: Operator, left: IRValue, right: IRValue) -> IRValue:
    return {"+": b.add, "*": b.mul, "/": b.udiv}[operator](left, right)


def _take(f: FunctionEmitter, entry: FuncOp, public: Public, parameters: Iterator[IRValue]) -> Flat:
    given = [*islice(parameters, len(public.names))]
    for size in given[len(public.parts) :]:
        f.require(f.b.icmp_signed(">=", size, I64(0)), entry, SIZE_NOT_NEGATIVE, size)
    return public.spread(given, [NULL] * len(public.parts), I64, partial(_compute, f.b))


def _arrays(b: IRBuilder, value_type: Attribute, flat: Flat) -> Iterator[_Array]:
    for at, field in enumerate(fields_of(value_type)):
        if field.role == "data":
            data, owner, *sizes = flat[at : at + 2 + len(shape_of(field.holder))]
            width = I64(det.element_bytes(field.holder))
            yield _Array(data, owner, saturated_product(b, [*sizes, width]))


def _check_apart(f: FunctionEmitter, signature: Signature, arguments: dict[Public, Flat]) -> None:
    """The passes assume it, so an overlap would silently give other bits."""
    b = f.b
    arrays = {
        name: array
        for public, flat in arguments.items()
        for name, array in zip(public.pointers, _arrays(b, public.type, flat), strict=False)
    }
    for name in (public.pointers[0] for public in signature.unshared):
        written = arrays.pop(name)
        for other_name, other in arrays.items():
            starts = [b.ptrtoint(each.data, I64) for each in (written, other)]
            ends = b.add(starts[0], written.bytes), b.add(starts[1], other.bytes)
            first_end, last_start = overloaded(b, "umin", *ends), overloaded(b, "umax", *starts)
            check = Check("value", f"expected {name} apart from {other_name}, found an overlap")
            f.require(b.icmp_unsigned("<=", first_end, last_start), signature.function, check)


def _hand_over(f: FunctionEmitter, entry: FuncOp, arrays: Sequence[_Array]) -> Flat:
    """A block for each array that starts with its elements, so that the caller can free it."""
    b, owned = f.b, [_owned_alone(f, array) for array in arrays]
    lost = [b.select(b.icmp_unsigned("==", x.owner, NULL), x.bytes, I64(-1)) for x in owned]
    least_lost = reduce(partial(overloaded, b, "umin"), lost, I64(-1))
    fits = b.icmp_unsigned("==", least_lost, I64(-1))
    with b.if_then(b.not_(fits)):
        for array in owned:
            f.module.support.free(b, array.owner)
    f.require(fits, entry, BUFFER_FITS, least_lost)
    for array in owned:
        call(b, "memmove", POINTER, array.owner, array.data, array.bytes)
    return [array.owner for array in owned]


def _owned_alone(f: FunctionEmitter, array: _Array) -> _Array:
    """Replaces an array that is borrowed or shared by a copy, whose owner is null if it fails."""
    b, support = f.b, f.module.support

    def copy() -> Flat:
        owner = call(b, "malloc", POINTER, b.add(array.bytes, I64(1)))
        with b.if_then(is_not_null(b, owner)):
            call(b, "memmove", POINTER, owner, array.data, array.bytes)
        b.call(support.change_references, [array.owner, I64(-1)])
        return [owner, owner]

    is_owned = is_not_null(b, array.owner)
    (references,) = either(
        f, is_owned, [I64], lambda: [load_word(b, array.owner, 0)], lambda: [I64(0)]
    )
    is_alone = b.icmp_unsigned("==", references, I64(1))
    data, owner = either(f, is_alone, [POINTER] * 2, lambda: [array.data, array.owner], copy)
    return _Array(data, owner, array.bytes)
