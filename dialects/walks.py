"""Finds the ops inside an op."""

from xdsl.ir import Operation


def ops_in[Op: Operation](root: Operation, kind: type[Op] = Operation) -> list[Op]:
    """Those of this kind, `root` included, in the order of `Operation.walk`.

    That passes each op up through three generators for each level of nesting, which is slow.
    """
    found: list[Op] = []
    pending, op = list[Operation](), root
    while True:
        # The metaclass of ops makes `isinstance` slow.
        if kind in type(op).__mro__:
            found.append(op)  # pyright: ignore[reportArgumentType]
        if op is not root and (following := op.next_op) is not None:
            pending.append(following)
        for region in op.regions[::-1]:
            block = region.last_block
            while block is not None:
                pending += [] if block.first_op is None else [block.first_op]
                block = block.prev_block
        if not pending:
            return found
        op = pending.pop()
