"""Runs single tile ops in the oracle, on tiles and views that a test fills and reads back."""

from collections import defaultdict

import ml_dtypes
import numpy as np
from xdsl.parser import Parser
from xdsl.utils.test_value import create_ssa_value

from t81.dialects import pto
from t81.dialects.diagnostics import Fault
from t81.dialects.pto.descriptors import Pointer, View, tile_at
from t81.dialects.pto_machine.targets import TARGETS
from t81.dialects.source.parser import make_context
from t81.interpreter.pto.memories import Data, Memories
from t81.interpreter.pto.tiles import Operands, execute

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
NZ = "blayout=col_major, slayout=row_major"
ZN = "slayout=col_major"
ACC = f"{NZ}, fractal=1024"

_CONTEXT = make_context()
_NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "f8E4M3FN", "float8_e5m2": "f8E5M2"}


def element_of(array):
    prefix = {"f": "f", "i": "i", "u": "ui"}.get(array.dtype.kind)
    return _NAMES.get(array.dtype.name) or f"{prefix}{8 * array.itemsize}"


def assert_bits(found, expected):
    """Any NaN may be expected, but only the one NaN found."""
    expected = np.broadcast_to(expected, found.shape)
    assert found.itemsize == expected.itemsize
    if expected.dtype.kind not in "iu":
        expected = np.where(expected != expected, np.array(np.nan, expected.dtype), expected)
    unsigned = f"u{found.itemsize}"
    np.testing.assert_array_equal(found.view(unsigned), expected.view(unsigned))


class Bench:
    """One core, and the `Environment` of its ops."""

    def __init__(self, target="a5"):
        self.target, self.arguments, self._values = TARGETS[target], [], {}
        sizes = dict.fromkeys(self.target.capacities, 1 << 20)
        self.memories, self._used = Memories(sizes, self.arguments), defaultdict(int)

    def _value(self, spelling, held):
        value = create_ssa_value(Parser(_CONTEXT, spelling).parse_type())
        self._values[value] = held(value.type)
        return value

    def empty(self, fields, address=None):
        """A tile of `!pto.tile_buf<fields>`, by default in bytes of its own."""

        def place(tile):
            start = self._used[tile.loc] if address is None else address
            self._used[tile.loc] += tile.layout.size
            return tile_at(self, tile, start)

        return self._value(f"!pto.tile_buf<{fields}>", place)

    def tile(self, values, *fields, loc="vec", shape=None):
        values = np.atleast_2d(values)
        shape = shape or "{}x{}x{}".format(*values.shape, element_of(values))
        tile = self.empty(", ".join((loc, shape, *fields)))
        self.memories.write(self[tile], Data(values))
        return tile

    def view(self, array, sizes=None, strides=None, offset=0, order="nd", element=None):
        """Strides are in elements, and the offset in bytes."""
        self.arguments.append(array)
        element, sizes = element or element_of(array), sizes or array.shape
        strides = strides or tuple(stride // array.itemsize for stride in array.strides)
        pointer = Pointer(len(self.arguments) - 1, offset)
        spelling = f"!pto.partition_tensor_view<{'?x' * len(sizes)}{element}>"

        def describe(view):
            size = pto.element_bytes(view.element)
            return View(pto.element_name(view.element), size, order, pointer, sizes, strides)

        return self._value(spelling, describe)

    def operand(self, given):
        if isinstance(given, np.ndarray):
            return self.tile(given)
        if isinstance(given, int):
            return self._value("index", lambda _: np.int64(given))
        if isinstance(given, np.generic):
            return self._value(element_of(given), lambda _: given)
        return [self.operand(each) for each in given] if isinstance(given, list) else given

    def counts(self):
        return self._value("vector<4xi16>", lambda _: np.full(4, -1, np.int16))

    def run(self, mnemonic, options=(), results=(), **roles):
        """An array becomes a vec tile, and a number a scalar."""
        operands = {role: self.operand(given) for role, given in roles.items()}
        op = pto.create(mnemonic, operands, dict(options), results)
        return execute(op, Operands.of(op, self), self.memories)

    def result(self, mnemonic, like, options=(), **roles):
        """Runs an op into a `d` that starts as `like`."""
        d = self.tile(like)
        self.run(mnemonic, options, **roles, d=d)
        return self.read(d).view(like.dtype)

    def data(self, tile):
        return self.memories.read(self[tile], *self[tile].shape)

    def read(self, tile):
        return self.data(tile).values

    def __getitem__(self, value):
        return self._values[value]

    def number(self, value):
        return value if isinstance(value, int) else int(self[value])

    min, max, wrapped = staticmethod(min), staticmethod(max), staticmethod(int)

    def require_within(self, number, low, high, what):
        if not low <= number <= high:
            raise Fault("bounds", what)

    def argument_bytes(self, argument):
        return self.arguments[argument].nbytes

    def argument_name(self, argument):
        return None
