"""Ops of each family of PTO's vector ops, between a load and a store, against NumPy."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import numpy_peer
from suites.pto import compiled
from table import Case, Measurement
from timing import Contender, time_against
from workloads import normal, same_bits

type _Array = NDArray[Any]

_RUN = 32
_TILES, _ROWS, _COLS, _PARTIAL_COLS = 128, 32, 256, 203
_DTYPES: dict[str, Any] = {
    **{"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16},
    **{"ui8": np.uint8, "i32": np.int32, "ui32": np.uint32},
}


class _Tile(NamedTuple):
    """It is loaded from an array, or stored to one, that holds its valid part for each step."""

    element: str
    shape: tuple[int, ...]
    valid: tuple[int, ...]
    prepare: Callable[[_Array], _Array] = np.asarray
    """Makes its data from standard normal numbers."""

    def of(self, element: str) -> _Tile:
        return self._replace(element=element)

    def resized(self, rows: int = 0, cols: int = 0) -> _Tile:
        """A size that is given is all valid."""
        shape, valid = ((rows or old[0], cols or old[1]) for old in (self.shape, self.valid))
        return self._replace(shape=shape, valid=valid)

    def array(self) -> _Array:
        return self.prepare(normal(_TILES, *self.valid)).astype(_DTYPES[self.element])

    @property
    def type(self) -> str:
        (rows, cols), valid = self.shape, "" if self.valid == self.shape else ", valid=?x?"
        layout = ", blayout=col_major" if cols == 1 else ""
        return f"!pto.tile_buf<vec, {rows}x{cols}x{self.element}{valid}{layout}>"


class _Op(NamedTuple):
    mnemonic: str
    ins: Sequence[_Tile | str]
    """A string is a scalar's value and type."""
    outs: Sequence[_Tile]
    numpy: Callable[..., Any]
    """It takes an array for each tile of `ins`."""
    options: str = ""
    note: str = ""


def _text(op: _Op) -> str:
    """The sizes are arguments, as a partial tile's are in practice."""
    parameters, before, after = ["%steps: index"], list[str](), list[str]()
    types = list[str]()
    for n, tile in enumerate([*op.ins, *op.outs]):
        if isinstance(tile, str):
            before.append(f"%t{n} = arith.constant {tile}")
            types.append(tile.split()[-1])
            continue
        parameters.append(f"%p{n}: !pto.ptr<{tile.element}>, %r{n}: index, %c{n}: index")
        view, part = (f"!pto.{kind}tensor_view<?x?x{tile.element}>" for kind in ("", "partition_"))
        valid = f"valid_row = %r{n} valid_col = %c{n}" * (tile.valid != tile.shape)
        before.append(f"""
            %all{n} = arith.muli %steps, %r{n} : index
            %at{n} = arith.muli %step, %r{n} : index
            %v{n} = pto.make_tensor_view %p{n}, shape = [%all{n}, %c{n}], strides = [%c{n}, %one]
                : {view}
            %w{n} = pto.partition_view %v{n}, offsets = [%at{n}, %zero], sizes = [%r{n}, %c{n}]
                : {view} -> {part}
            %t{n} = pto.alloc_tile {valid} : {tile.type}""")
        types.append(tile.type)
        if n < len(op.ins):
            before.append(f"pto.tload ins(%w{n} : {part}) outs(%t{n} : {tile.type})")
        else:
            after.append(f"pto.tstore ins(%t{n} : {tile.type}) outs(%w{n} : {part})")
    names, count = [f"%t{n}" for n in range(len(types))], len(op.ins)
    ins, outs = (
        f"{', '.join(names[part])} : {', '.join(types[part])}"
        for part in (slice(count), slice(count, None))
    )
    body = "\n".join([*before, f"pto.{op.mnemonic} ins({ins}) outs({outs}) {op.options}", *after])
    return f"""module attributes {{pto.target_arch = "a5"}} {{
      func.func @sweep({", ".join(parameters)})
          attributes {{pto.kernel_kind = #pto.kernel_kind<vector>}} {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        scf.for %step = %zero to %steps step %one {{ {body} }}
        return
      }}
    }}"""


def _contenders(op: _Op) -> tuple[Contender, Contender]:
    inputs = [each.array() for each in op.ins if isinstance(each, _Tile)]

    def call(backend: str, steps: int) -> Callable[[], list[_Array]]:
        """For the last so many steps."""
        outputs = [np.zeros((steps, *each.valid), _DTYPES[each.element]) for each in op.outs]
        arrays, kernel = [each[-steps:] for each in inputs] + outputs, compiled(_text(op), backend)
        arguments = [argument for each in arrays for argument in (each, *each.shape[1:])]
        return lambda: kernel(steps, *arguments) or outputs

    def is_right(found: list[_Array]) -> bool:
        return all(map(same_bits, (each[-1:] for each in found), call("oracle", 1)(), strict=True))

    ours = Contender("t81", call("cpu", _TILES), is_right=is_right)
    return ours, Contender("NumPy", partial(op.numpy, *inputs))


def _in_runs(x: _Array, length: int = _RUN) -> _Array:
    return x[..., : x.shape[-1] // length * length].reshape(-1, length)


def _below(limit: int, x: _Array) -> _Array:
    return np.abs(x) * 9999 % limit


def _arithmetic(a: _Tile) -> Iterator[_Op]:
    positive, column, row = a._replace(prepare=np.abs), a.resized(cols=1), a.resized(rows=1)
    for name, numpy in {"add": np.add, "max": np.maximum, "fmod": np.fmod}.items():
        yield _Op(f"t{name}", [a, a], [a], numpy)
    yield _Op("tpartadd", [a, a], [a], np.add)
    yield _Op("tmuls", [a, f"0.3 : {a.element}"], [a], partial(np.multiply, 0.3))
    yield _Op("tpow", [positive, positive], [a], np.power)
    for name in ("exp", "log", "sqrt"):
        yield _Op(f"t{name}", [positive], [a], getattr(np, name))
    for axis, line, dim in (("row", column, 2), ("col", row, 1)):
        yield _Op(f"t{axis}expandmul", [a, line], [a], np.multiply)
        for name in ("sum", "max", "prod", "argmax"):
            result = line.of("i32") if name == "argmax" else line
            yield _Op(f"t{axis}{name}", [a], [result], partial(getattr(np, name), axis=dim))


def _conversions(a: _Tile) -> Iterator[_Op]:
    def quantize_mx(x: _Array) -> Any:
        return numpy_peer.quantizing(_in_runs(x), "mxfp8_e4m3").call()

    def cast(kind: str, x: _Array) -> _Array:
        return (np.rint(x) if kind == "i32" else x).astype(_DTYPES[kind])

    for kind in ("bf16", "i32"):
        yield _Op("tcvt", [a], [a.of(kind)], partial(cast, kind), note=f" to {kind}")
    groups = a.valid[1] // _RUN
    a, side = a._replace(valid=(_ROWS, groups * _RUN)), a.resized(rows=1, cols=_ROWS * groups)
    outs, options = (
        [a.of("ui8"), side.of("ui8"), side, side],
        "{quant_type = #pto<quant_type MXFP8>}",
    )
    yield _Op("tquant.mx", [a], outs, quantize_mx, options)


def _rearrangements(a: _Tile) -> Iterator[_Op]:
    cols, per_record = a.valid[1], 8 // np.dtype(_DTYPES[a.element]).itemsize
    mask = _Tile("ui8", (_ROWS, _COLS // 8), (_ROWS, -(-cols // 8)), partial(_below, 256))
    indices = a.of("i32")._replace(prepare=partial(_below, cols))
    records = _Tile(a.element, (_ROWS, _COLS * per_record), (_ROWS, cols * per_record))

    def transpose(x: _Array) -> _Array:
        return x.mT.copy()

    def interleave(*both: _Array) -> _Array:
        return np.stack(both, -1)

    def compare(x: _Array, y: _Array) -> _Array:
        return np.packbits(x == y, -1, "little")

    def select(bits: _Array, x: _Array, y: _Array) -> _Array:
        return np.where(np.unpackbits(bits, -1, cols, "little"), x, y)

    def sort(x: _Array, _: _Array) -> _Array:
        return _in_runs(x).argsort()

    yield _Op("ttrans", [a], [_Tile(a.element, a.shape[::-1], a.valid[::-1])], transpose)
    yield _Op("tinterleave", [a, a], [a, a], interleave)
    yield _Op("tcmp", [a, a], [mask], compare)
    yield _Op("tsel", [mask, a, a], [a], select)
    yield _Op("tgather", [a, indices], [a], np.take)
    yield _Op("tsort32", [a, indices.of("ui32").resized(rows=1)], [records], sort)


def _ops(element: str, cols: int) -> list[_Op]:
    a = _Tile(element, (_ROWS, _COLS), (_ROWS, cols))
    return [*_arithmetic(a), *_conversions(a), *_rearrangements(a)]


def _measure(op: _Op) -> Measurement:
    return time_against(*_contenders(op))


CASES = [
    Case(f"{op.mnemonic} {element}{op.note}, {tiles} tiles", partial(_measure, op))
    for element, tiles, cols in (("f32", "whole", _COLS), ("f16", "partial", _PARTIAL_COLS))
    for op in _ops(element, cols)
]
