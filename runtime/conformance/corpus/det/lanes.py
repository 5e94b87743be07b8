"""Every lane-wise op on every pair of edge values."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from .....dialects import det
from ..cases import Call, Case, Rng, in_turn
from ..data import Array, edges, random_bits

TYPES = {str(element): element for element in det.BITS}
FAULTING = (*det.DIVISIONS, *det.SHIFTS)
LANES = 7
_SCALAR_SAMPLE = 75
"""The oracle takes as long for a scalar as for a vector."""

Ops = Sequence[tuple[str, str]]


def operands(name: str) -> tuple[Array, Array, Array]:
    """Every pair of edges as `a` and `b`, and then arbitrary bits."""
    rng, values = np.random.default_rng(0), edges(name)
    pairs = np.array(list(product(values, values)), values.dtype)
    shape = (LANES * 20 - len(pairs) % LANES, 2)
    more = rng.choice(values, shape) if name == "i1" else random_bits(rng, shape, values.dtype)
    both: Array = np.concatenate([pairs, more])
    a, b = both[:, 0].copy(), both[:, 1].copy()
    return a, b, rng.permutation(a)


def mapping(name: str, ops: Ops, form: str, lanes: int = LANES) -> str:
    """A program that returns a buffer for each `(op, result element)`, where `<T>` is a type."""

    def typed(element: str) -> str:
        return f"vector<{lanes}x{element}>" if form == "vector" else element

    def place(element: str) -> str:
        return f"[%i] : memref<?x{element}>, {typed(element)}"

    body = [f"%{x} = det.load %{x}s{place(name)}" for x in "abc"]
    for number, (op, result) in enumerate(ops):
        for element in TYPES:
            op = op.replace(f"<{element}>", typed(element))
        body += [f"%r{number} = {op}", f"det.store %r{number}, %out{number}{place(result)}"]
    types = [f"memref<?x{result}>" for _, result in ops]
    parameters = ", ".join(f"%{x}s: memref<?x{name}>" for x in "abc")
    lines = [
        f"func.func @main({parameters}) -> ({', '.join(types)}) {{",
        f"%n = det.dim %as[0] : memref<?x{name}>",
        *(f"%out{number} = det.alloc(%n) : {each}" for number, each in enumerate(types)),
        f"%step = det.constant {lanes if form == 'vector' else 1} : index",
        "%zero = det.constant 0 : index",
        "det.parallel %i < %n {" if form == "loop" else "scf.for %i = %zero to %n step %step {",
        *body,
        "}",
        f"return {', '.join(f'%out{number}' for number in range(len(ops)))} : {', '.join(types)}",
    ]
    return "\n".join([*lines, "}"])


def det_ops(name: str) -> Iterator[tuple[str, str]]:
    element, is_float = TYPES[name], TYPES[name] in det.FLOAT_BITS
    for mnemonic, op in det.ARITHMETIC_OPS.items():
        if element in op.ELEMENTS and mnemonic not in FAULTING:
            yield f"det.{mnemonic} {', '.join(['%a', '%b', '%c'][: op.ARITY])} : <{name}>", name
    for mnemonic, op in det.CAST_OPS.items():
        for target in (target for source, target in op.PAIRS if source == element):
            yield f"det.{mnemonic} %a : <{name}> to <{target}>", str(target)
    compare = det.CmpfOp if is_float else det.CmpiOp
    for predicate in compare.PREDICATES if element in compare.ELEMENTS else ():
        yield f"{compare.name} {predicate}, %a, %b : <{name}>", "i1"
    if is_float:
        bits = f"i{det.BITS[element]}"
        yield f"det.bitcast %a : <{name}> to <{bits}>", bits


def with_select(name: str, ops: Ops) -> Ops:
    """Adds a select on the last mask."""
    masks = [number for number, (_, result) in enumerate(ops) if result == "i1"]
    mask = f"%r{masks[-1] if masks else len(ops)}"
    extra = [] if masks else [("det.constant true : <i1>", "i1")]
    return [*ops, *extra, (f"det.select {mask}, %a, %c : <{name}>", name)]


def lanes(number: int, rng: Rng) -> Case:
    name = in_turn(number, sorted(TYPES, key=lambda name: name != "f32"))
    form = in_turn(number // len(TYPES) + number, ("loop", "vector"))
    arrays = operands(name)
    sample = rng.permutation(len(arrays[0]))[: _SCALAR_SAMPLE if form == "loop" else None]
    calls = [Call([each[part] for each in arrays]) for part in (sample, sample[:LANES], sample[:0])]
    return Case(mapping(name, with_select(name, list(det_ops(name))), form), calls)
