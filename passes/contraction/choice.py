"""The choice of the cheapest arithmetic that holds a group's sum exactly."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects import det
from ...dialects.diagnostics import ProgramError
from ...dialects.locations import position_of
from ..machine import Machine
from ..machine_pass import MachinePass
from .arithmetic import Arithmetic
from .floats import CompensatedSums, DoubleSums, FusedSums, PairSums
from .integers import ByteSums, QuadSums, TwoBitSums, WordSums
from .residues import SplitSums

_CHEAPEST_FIRST = (
    QuadSums,
    ByteSums,
    TwoBitSums,
    WordSums,
    SplitSums,
    FusedSums,
    PairSums,
    DoubleSums,
    CompensatedSums,
)


class DetChooseArithmetic(MachinePass):
    """Records on each `det.contract` the narrowest type in which its formats make sums exact.

    | `in` | Multiplies | Exact when |
    |---|---|---|
    | `i8` | four bytes at once | both elements, counted in units, fit a byte; needs `quad_dot` |
    | `i16` | pairs of bytes | two steps or more of a group fit 16 bits; needs `byte_ops` |
    | `i32` | pairs of 16-bit integers | both elements, counted in units, fit 16 bits |
    | `i32x2` | the same, and apart the few low bits that do not fit | the wider element is E4M3 |
    | `f32` | floats | the step is `fuse` or `pair` |
    | `f64` | doubles | a group's sum fits 53 bits |
    | `f64x2` | doubles, keeping each rounding error if a guard finds it needed | always |

    A choice that is already there stays, but is refused if it is not exact.
    """

    name = "det-choose-arithmetic"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in op.walk():
            if isinstance(each, det.ContractOp):
                each.arithmetic = StringAttr(arithmetic_for(each, self.machine).name)


def arithmetic_for(op: det.ContractOp, machine: Machine) -> Arithmetic:
    # Of two with one name, the later and more special one stays.
    exact = {kind.name: kind for kind in _CHEAPEST_FIRST if kind.is_exact_for(op)}
    if op.arithmetic is None:
        kind = next(each for each in exact.values() if each.suits(op, machine))
    elif (kind := exact.get(op.arithmetic.data)) is None:
        message = f"expected an exact arithmetic, {' or '.join(exact)}, found {op.arithmetic.data}"
        raise ProgramError(message, position_of(op))
    return kind(op, machine)
