"""Steps for the data-free machine, written out by hand."""

from t81.dialects.diagnostics import Position
from t81.dialects.pto_machine.actions import (
    Access,
    Await,
    Axis,
    Barrier,
    Flag,
    GlobalPart,
    SetFlag,
    Signal,
    TilePart,
    WaitFlag,
    Work,
)
from t81.dialects.pto_machine.cores import Block
from t81.dialects.pto_machine.layouts import Layout
from t81.dialects.pto_machine.targets import TARGETS
from t81.interpreter.pto.machine import Argument, Machine, Site, Step

ARRAYS = (Argument("x", 1 << 32, 1 << 30), Argument("y", 1 << 33, 1 << 30))
VECTOR, MIXED = Block(0, 1), Block(1, 2)
SYNCALL = [Barrier("ALL"), Signal("S", "syncall", 0), Await("S", "syncall", 0, "all")]


def tile(address=0, rows=8, cols=64):
    return TilePart("vec", Layout(rows, cols, 4), address, 0, 0, rows, cols)


def matrix(row, col, rows, cols, pitch=64, argument=0):
    """Of f32, in an array with `pitch` elements to a row."""
    axes = (Axis(rows, 4 * pitch),), (Axis(cols, 4),)
    return GlobalPart(argument, 4 * (row * pitch + col), 4, *axes, rows, cols)


def work(pipe, **parts):
    """Each keyword is a mode."""
    return Work(pipe, tuple(Access(mode, part, "a") for mode, part in parts.items()))


def flag(source, destination, id=0):
    return SetFlag(Flag(source, destination, id)), WaitFlag(Flag(source, destination, id))


def stream(actions):
    """Action n is on line n, counting from 1."""
    for line, action in enumerate(actions, 1):
        mnemonic = "tload" if isinstance(action, Work) and action.pipe == "MTE2" else "op"
        yield Step(Site(mnemonic, Position("k.pto", line, 1)), [action])


def replay(*cores, target="a2a3", block=VECTOR, flagged=(True, True), arrays=ARRAYS):
    blocks = len(cores) // block.size
    machine = Machine(TARGETS[target], block, blocks, arrays, flagged, together=True)
    machine.run(map(stream, cores))
    return machine
