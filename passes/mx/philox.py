"""The random bits of stochastic rounding: Philox4x32-10 (Salmon et al., 2011), as `det` ops."""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType, i16, i64

from ...dialects import det
from ..builder import Builder
from ..tensors import product
from ..value import Value

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 0xFFFFFFFF
_NUMBERS_PER_COUNTER = 8
_COUNTERS = 16


def philox(
    b: Builder, counter: Sequence[Value], key: Sequence[Value], rounds: int = _ROUNDS
) -> list[Value]:
    """Four words for a counter of four. Each sits in a 64-bit lane, whose upper half is noise."""

    def run_round(number: Value, *state: Value) -> list[Value]:
        done = number.cast("index_cast", i64)
        keys = (key[0] + done * _KEY_STEPS[0], key[1] + done * _KEY_STEPS[1])
        first, second = (state[0] & _LOW) * _MULTIPLIERS[0], (state[2] & _LOW) * _MULTIPLIERS[1]
        return [
            (second >> 32) ^ state[1] ^ keys[0],
            second,
            (first >> 32) ^ state[3] ^ keys[1],
            first,
        ]

    return b.fold(rounds, counter, run_round, unroll=True)


def random_bits(b: Builder, seed: Value, shape: Sequence[Value]) -> Value:
    """A tensor of i16 that holds the stream of `seed` in row-major order."""
    numbers, count = b.alloc(i16, shape), product(b, shape)
    flat = b.view(numbers, [count])
    words = det.with_lanes(i64, _COUNTERS)
    per_chunk = _COUNTERS * _NUMBERS_PER_COUNTER
    with b.parallel(count.ceil_div(per_chunk)) as (chunk,):
        counters = (chunk * _COUNTERS).cast("index_cast", i64) + b.constant(range(_COUNTERS), words)
        zero = b.constant(0, words)
        state = philox(b, [counters, counters >> 32, zero, zero], (seed, seed >> 32))
        low, high = ((state[word] & _LOW) | (state[word + 1] << 32) for word in (0, 2))
        in_order = (lane + side for lane in range(_COUNTERS) for side in (0, _COUNTERS))
        b.store(low.shuffle(in_order, high).bits_as(i16), flat, chunk * per_chunk, clip=True)
    return b.seal([numbers], TensorType(i16, b.buffer_type(i16, shape).get_shape()), shape)
