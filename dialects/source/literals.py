"""Float literals, each read to exactly its bits or refused."""

import math
from typing import cast

from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    RankedStructure,
)
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ..float_literals import float_literal_bits
from .limits import BoundedParser


class ExactFloatParser(BoundedParser):
    def _float_bytes(self, number: object, span: Span[str], float_type: AnyFloat) -> bytes:
        if not isinstance(number, int | float):
            self.raise_error(f"expected a number, found {span.text}", span)
        try:
            bits = float_literal_bits(number, span.text, float_type)
        except ValueError as error:
            self.raise_error(str(error), span)
        return bits.to_bytes(float_type.compile_time_size, "little")

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        start = self.pos
        attribute = super().parse_optional_builtin_int_or_float_attr()
        if not isinstance(attribute, FloatAttr):
            return attribute
        end, float_type = self.pos, attribute.type
        self._resume_from(start)
        number, span = self._parse_bool_int_or_float()
        self._resume_from(end)
        written = self._float_bytes(number, span, float_type)
        attribute = FloatAttr(float_type.unpack(written, 1)[0], float_type)
        if float_type.pack([attribute.value.data]) != written:
            message = f"a float attribute cannot hold the NaN {span.text} of {float_type}"
            self.raise_error(f"{message}; det.constant and dense<...> keep every bit", span)
        return attribute

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        start = self.pos
        self.parse_punctuation("<", " in dense attribute")
        if self._current_token.kind in (MLIRTokenKind.STRING_LIT, MLIRTokenKind.GREATER):
            return self._parse_dense_bytes(start, type)
        elements, shape = self._parse_tensor_literal()
        self.parse_punctuation(">", " in dense attribute")
        dense_type = type
        if dense_type is None:
            self.parse_punctuation(":", " in dense attribute")
            dense_type = self._parse_dense_literal_type()
        element_type, wanted = dense_type.element_type, list(dense_type.get_shape())
        if not isinstance(element_type, AnyFloat):
            for element in elements:
                if isinstance(element.value, tuple) and "0x" in element.span.text:
                    self.raise_error("expected a complex number in decimal", element.span)
            self._resume_from(start)
            return super().parse_dense_int_or_fp_elements_attr(type)
        if shape and shape != wanted:
            self.raise_error(f"expected elements of shape {wanted}, found {shape}", start)
        data = b"".join(self._float_bytes(each.value, each.span, element_type) for each in elements)
        copies = 1 if shape else math.prod(wanted)
        return DenseIntOrFPElementsAttr(dense_type, BytesAttr(data * copies))

    def _parse_dense_bytes(
        self, start: int, dense_type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        """xDSL drops a string's first two characters and any odd bytes without a look."""
        token = self._current_token
        if token.kind is MLIRTokenKind.STRING_LIT and not token.text.startswith('"0x'):
            self.raise_error("expected a string of bytes that starts with 0x")
        self._resume_from(start)
        dense = super().parse_dense_int_or_fp_elements_attr(dense_type)
        wanted, found = len(dense) * dense.type.element_type.compile_time_size, len(dense.data.data)
        if found != wanted:
            self.raise_error(f"expected {wanted} bytes, found {found}", token.span)
        return dense

    def _parse_builtin_densearray_attr(self) -> DenseArrayBase | None:
        start = self.pos
        self.parse_punctuation("<", " in dense array")
        element_type = self.parse_attribute()
        if not (isinstance(element_type, AnyFloat) and self.parse_optional_punctuation(":")):
            self._resume_from(start)
            return super()._parse_builtin_densearray_attr()
        numbers = self.parse_comma_separated_list(
            self.Delimiter.NONE, self._parse_bool_int_or_float
        )
        self.parse_punctuation(">", " in dense array")
        data = b"".join(self._float_bytes(*number, element_type) for number in numbers)
        return cast(DenseArrayBase, DenseArrayBase(element_type, BytesAttr(data)))
