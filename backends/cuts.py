"""Where to cut a long block into functions, as LLVM's time grows with the square of their size."""

from collections import defaultdict

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from ..dialects import det

# Arithmetic weighs 1, and an op that may branch, call or touch memory this much.
_HEAVY = 8
# The loops of the tuned kernels stay below these two, and so keep their values in registers.
_MOST_IN_BLOCK = 2048
_MOST_IN_NEST = 16384
_PART = 1024
# Cut, a loop's body runs at half the speed, so it may be this many times as long.
_LOOP_ALLOWANCE = 4

Part = list[Operation]


def find_cuts(module: ModuleOp) -> dict[Block, list[Part]]:
    """The ops of each long block, in runs of about equal weight."""
    cuts: dict[Block, list[Part]] = {}

    def weigh_inside(op: Operation) -> int:
        return sum(weigh(block) for region in op.regions for block in region.blocks)

    def weigh(block: Block) -> int:
        """What the block adds to the function that it lies in."""
        parts, own, total = defaultdict[int, Part](list), 0, 0
        for op in block.ops:
            parts[total // _PART].append(op)
            own += (weight := 1 if _is_arithmetic(op) else _HEAVY)
            total += weight + weigh_inside(op)
        is_loop = isinstance(block.parent_op(), det.ForOp | det.ParallelOp)
        if own <= _MOST_IN_BLOCK * (_LOOP_ALLOWANCE if is_loop else 1) and total <= _MOST_IN_NEST:
            return total
        cuts[block] = list(parts.values())
        return _HEAVY * len(parts)

    for function in module.ops:
        weigh_inside(function)
    return cuts


def _is_arithmetic(op: Operation) -> bool:
    return isinstance(op, det.ConstantOp | det.LanewiseOp) and not op.may_fault()
