"""A long block as a row of functions, which hand values on through a record on the heap.

The record holds the references of what outlives its part, then the values that a part takes from
elsewhere, and then the block's results. The caller's code does not grow with their number.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Attribute, Block, SSAValue

from ...dialects import det
from ..checks import BUFFER_FITS
from ..cuts import Part
from ..emitter import captures_of
from ..fields import Field, fields_of
from ..lifetimes import last_uses
from .support import call, counting, word
from .untyped import IRBuilder, IRValue, ir
from .values import I1, I64, NULL, POINTER, VOID, Flat, flat_types

if TYPE_CHECKING:
    from .function import FunctionEmitter

_PART_FUNCTION = ir.FunctionType(I1, [POINTER, POINTER])
"""(context, record) → whether it faulted"""
_WORD = 8


class CutBlock:
    def __init__(self, block: Block, parts: Sequence[Part]) -> None:
        self._block, self._parts, self._dying = block, parts, dict(last_uses(block))
        self._captures = [captures_of(*part) for part in parts]
        self._words = 0
        self._references = {
            value: self._reserve(
                [field for field in fields_of(value.type) if field.role == "owner"]
            )
            for value in self._outliving()
        }
        self._reference_count = self._words
        passed = dict.fromkeys(value for _, values in self._captures for value in values)
        self._places = {value: self._reserve([*fields_of(value.type)]) for value in passed}
        self._result_types = parts[-1][-1].operand_types
        self._results = self._reserve([each for t in self._result_types for each in fields_of(t)])

    def _outliving(self) -> Iterator[SSAValue]:
        """The buffers and tensors that are released in another function than defines them."""
        for part in self._parts:
            made = set(_results_of(part))
            yield from (value for op in part for value in self._dying[op] if value not in made)

    def _reserve(self, fields: Sequence[Field]) -> list[int]:
        """Gives the first word of each."""
        places: list[int] = []
        for field in fields:
            places.append(self._words)
            lanes = det.lanes_of(field.holder) if field.role == "lanes" else None
            self._words += -(-lanes * det.element_bytes(field.holder) // _WORD) if lanes else 1
        return places

    def emit(self, f: FunctionEmitter) -> Flat:
        """Gives the terminator's operands, each with a reference."""
        b, size = f.b, I64(_WORD * max(self._words, 1))
        f.module.stack.refused.update(self._references)
        record = call(b, "calloc", POINTER, size, I64(1))
        f.require(b.icmp_unsigned("!=", record, NULL), self._parts[0][0], BUFFER_FITS, size)
        outer = (value for value in self._places if not self._is_made_here(value))
        self._hand_on(f, record, [*dict.fromkeys([*outer, *self._block.args])])

        done = b.append_basic_block()
        with b.goto_block(done):
            faulted = b.phi(I1)
        for part, captures in zip(self._parts, self._captures, strict=True):
            stops = b.call(self._emit_part(f, part, *captures), [f.context, record])
            faulted.add_incoming(stops, b.block)
            b.cbranch(stops, done, onward := b.append_basic_block())
            b.position_at_end(onward)
        faulted.add_incoming(I1(0), b.block)
        b.branch(done)

        b.position_at_end(done)
        with b.if_then(faulted), counting(b, I64(0), I64(self._reference_count)) as number:
            b.call(f.module.support.release, [word(b, record, number)])
        results = _load(b, record, self._results, *self._result_types)
        call(b, "free", VOID, record)
        f.pass_on(faulted)
        return results

    def _is_made_here(self, value: SSAValue) -> bool:
        return value.owner.parent is self._block

    def _emit_part(
        self,
        caller: FunctionEmitter,
        part: Part,
        constants: Sequence[det.ConstantOp],
        passed: Sequence[SSAValue],
    ) -> IRValue:
        f = caller.module.new_function("part", _PART_FUNCTION)
        b, record = f.b, f.b.function.args[1]
        for value in passed:
            f.bind([value], _load(b, record, self._places[value], value.type))
        for value in (value for op in part for value in self._dying[op]):
            if value in self._references:
                f.take_references(value, [word(b, record, at) for at in self._references[value]])
        results = f.emit_ops(
            [*((op, []) for op in constants), *((op, self._dying[op]) for op in part)]
        )
        if part is self._parts[-1]:
            _store(b, record, self._results, results)
        self._hand_on(f, record, _results_of(part))
        f.finish()
        return b.function

    def _hand_on(self, f: FunctionEmitter, record: IRValue, values: Sequence[SSAValue]) -> None:
        for value in values:
            if value in self._places:
                _store(f.b, record, self._places[value], f.flat(value))
            if value in self._references:
                f.give_references(value, [word(f.b, record, at) for at in self._references[value]])


def _results_of(part: Part) -> list[SSAValue]:
    return [result for op in part for result in op.results]


def _store(b: IRBuilder, record: IRValue, places: Sequence[int], values: Flat) -> None:
    for at, value in zip(places, values, strict=True):
        b.store(value, word(b, record, at), align=_WORD)


def _load(b: IRBuilder, record: IRValue, places: Sequence[int], *types: Attribute) -> Flat:
    pairs = zip(places, flat_types(*types), strict=True)
    return [b.load(word(b, record, at), typ=each, align=_WORD) for at, each in pairs]
