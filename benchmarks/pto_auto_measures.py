"""What pto_auto_survey.py counts in a module without running it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from t81.dialects.pto import PTOOp, constant_of, target_of
from t81.dialects.pto.descriptors import allocated_type
from t81.dialects.pto_machine.actions import SetFlag, WaitFlag
from t81.dialects.walks import ops_in
from t81.passes.pto_auto.kernels import kernels_of
from t81.passes.pto_auto.memory_planning import plans_of, rings_of
from t81.passes.pto_sync import Step, Trace, check, walk
from t81.passes.pto_sync.checking import unfold


class SyncCount(NamedTuple):
    ops: int
    early_drains: int
    """`PIPE_ALL` barriers that do not end a function."""


def without_sync(text: str) -> str:
    """Barriers go only with flags: a kernel without flags has its own reasons for them."""
    return re.sub(r".*pto\.(set_flag|wait_flag|barrier).*\n", "", text) if "_flag" in text else text


def without_addresses(text: str) -> str:
    text = re.sub(r" addr = %[\w.$-]+", "", text)
    return re.sub(r"auto = false, base = \d+", "auto = true", text)


def _is_final(op: PTOOp) -> bool:
    return op.next_op is not None and op.next_op.name == "func.return"


def count_sync(module: ModuleOp) -> SyncCount:
    ops = [op for op in ops_in(module, PTOOp) if op.family in ("flag", "barrier")]
    return SyncCount(len(ops), sum(op.option("pipe") == "ALL" and not _is_final(op) for op in ops))


def bytes_taken(module: ModuleOp) -> dict[str, int]:
    """The end of the highest buffer in each memory. That of scales follows from left and right."""
    ends: dict[str, int] = {}
    # ptoas leaves only the address of a FIFO's ring.
    for ring in (each for kernel in kernels_of(module) for each in rings_of(kernel, kernel.ops())):
        ends[ring.memory] = max(ends.get(ring.memory, 0), (ring.place or 0) + ring.size)
    for op in ops_in(module, PTOOp):
        if op.mnemonic == "reserve_buffer":
            memory, end = op.option("location"), op.option("base") + op.option("size")
        elif op.mnemonic.startswith("alloc_") and "addr" in op.roles and op.results[0].first_use:
            tile, count = allocated_type(op)
            memory, end = tile.loc, (constant_of(op.roles["addr"]) or 0) + count * tile.layout.size
        else:
            continue
        if memory != "scaling":
            ends[memory] = max(ends.get(memory, 0), end)
    return ends


def liveness_bound(module: ModuleOp) -> dict[str, int]:
    plans, memories = plans_of(module), target_of(module).capacities
    return {each: max(plan.buffers.peak(each).size for plan in plans) for each in memories}


def _groups(trace: Trace) -> Iterator[set[Operation]]:
    """Each barrier, and each set with the waits that can take it and their other sets."""
    ops = (step.op for step in trace.steps if isinstance(step.op, PTOOp))
    yield from (
        {op} for op in ops if isinstance(op, PTOOp) and op.family == "barrier" and not _is_final(op)
    )
    paths, groups = unfold(trace.body, 0), dict[Operation, set[Operation]]()
    assert paths
    for node in paths.nodes:
        if not (node.step and isinstance(node.action, SetFlag)):
            continue
        group, reached = groups.setdefault(node.step.op, {node.step.op}), list(node.successors)
        for later in (paths.nodes[at] for at in reached):
            if (
                later.step
                and isinstance(later.action, WaitFlag)
                and later.action.flag == node.action.flag
            ):
                group |= groups.get(later.step.op, {later.step.op})
                groups |= dict.fromkeys(group, group)
            else:
                reached += [at for at in later.successors if at not in reached]
    yield from {id(group): group for group in groups.values()}.values()


def removable_sync(module: ModuleOp) -> tuple[int, int]:
    """How many groups `pto-check-sync` can do without, one at a time, and how many there are."""
    removable = total = 0
    for trace in (each for kernel in kernels_of(module) for each in kernel.traces()):
        inner = (each.blocks for each in walk(trace.body) if not isinstance(each, Step))
        blocks = [trace.body, *(block for each in inner for block in each)]
        whole, assumed = [list(block) for block in blocks], len(check(trace).assumed)
        for group in list(_groups(trace)) if trace.has_flags else ():
            for block, statements in zip(blocks, whole, strict=True):
                block[:] = [each for each in statements if each.op not in group]
            verdict, total = check(trace), total + 1
            removable += trace.has_flags and not verdict.errors and len(verdict.assumed) <= assumed
    return removable, total
