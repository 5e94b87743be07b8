"""Builds small programs for the oracle's tests."""

from threading import Event

import numpy as np

from t81.dialects.source.parser import parse_module
from t81.dialects.values import Stored
from t81.interpreter.oracle import PlannedFunction


def program(arguments, body, results="", more=""):
    """A callable for `@main`. Line n of `body` is line n + 1 of the file `test.mlir`."""
    text = f"func.func @main({arguments}) -> ({results}) {{\n{body.strip()}\n}}\n{more}"
    module = parse_module(text, "test.mlir")
    return lambda *values: PlannedFunction(module, "main")(values, Event())


def one_op(op, argument_types, result_type):
    """A callable for one op, whose operands are `%a`, `%b` and `%c`."""
    arguments = ", ".join(f"%{n}: {t}" for n, t in zip("abc", argument_types, strict=False))
    call = program(arguments, f"%r = {op}\nfunc.return %r : {result_type}", result_type)
    return lambda *values: call(*values)[0]


def tensor(elements, dtype=None):
    array = np.array(elements, dtype)
    array.flags.writeable = False
    return Stored(array.shape, (array,))
