"""Pairs the two ends of each FIFO, and refuses those that do not fit together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation, SSAValue

from ..locations import refuse_at
from . import PTOOp, TileType, ViewType, constant_of, element_bytes, element_name
from .fifos import BY_COLS, BY_ROWS, Fifo, Kind, Transfer
from .program import Program, pto_ops

_KINDS: dict[str, Kind] = {"tpush": "push", "tpop": "pop", "talloc": "alloc", "tfree": "free"}


def require(holds: object, op: Operation, expected: str, found: object) -> None:
    if not holds:
        refuse_at(op, expected, found)


def ops_of(function: func.FuncOp | None) -> Iterator[PTOOp]:
    return pto_ops(function) if function else iter(())


def reserved_address(program: Program, op: PTOOp) -> int:
    """The result of a `reserve_buffer` or an `import_reserved_buffer`."""
    if op.mnemonic == "reserve_buffer":
        return program.private_addresses[op] if op.option("auto") else op.option("base") or 0
    name, peers = op.option("name"), (*ops_of(program.cube), *ops_of(program.vector))
    owners = [
        each for each in peers if each.mnemonic == "reserve_buffer" and each.option("name") == name
    ]
    require(owners, op, f"a peer that reserves '{name}'", "none")
    return reserved_address(program, owners[0])


class _End(NamedTuple):
    """One function's half of a FIFO."""

    opening: PTOOp
    uses: list[PTOOp]


def find_transfers(program: Program) -> dict[PTOOp, Transfer]:
    cube, vector = _ends(program.cube, True), _ends(program.vector, False)
    transfers: dict[PTOOp, Transfer] = {}
    used = sorted({key for ends in (cube, vector) for key, end in ends.items() if end.uses})
    for number, key in enumerate(used):
        id, to_vectors = key
        for own, other, peer in ((cube, vector, "vector"), (vector, cube, "cube")):
            if key not in other:
                refuse_at(own[key].opening, f"a {peer} function that opens pipe {id}", "none")
        producer, consumer = (cube[key], vector[key]) if to_vectors else (vector[key], cube[key])
        transfers |= _connect(program, number, key, producer, consumer)
    return transfers


def _kind(op: PTOOp) -> Kind | None:
    return _KINDS.get(op.mnemonic.partition("_")[0])


def _entry(op: PTOOp) -> SSAValue | None:
    return op.results[0] if op.results else op.roles.get("entry")


def _ends(function: func.FuncOp | None, is_cube: bool) -> dict[tuple[int, bool], _End]:
    """By id, and by whether entries go to the vector cores."""
    ops, ends = list(ops_of(function)), dict[tuple[int, bool], _End]()
    ids = {
        op: _id_of(op, place)
        for place, op in enumerate(op for op in ops if "initialize_" in op.mnemonic)
    }
    for op, id in ids.items():
        for bit, to_vectors in ((1, True), (2, False)):
            if op.option("dir_mask") & bit:
                require((id, to_vectors) not in ends, op, f"one opening of pipe {id}", "two")
                ends[id, to_vectors] = _End(op, [])
    for op in filter(_kind, ops):
        to_vectors = is_cube == (_kind(op) in ("push", "alloc"))
        handle = op.roles.get("pipe")
        opening = handle.owner if handle else None
        id = ids.get(opening) if isinstance(opening, PTOOp) else op.option("id")
        towards = "to the vector cores" if to_vectors else "to the cube core"
        require((id, to_vectors) in ends, op, f"an open pipe {towards}", "none")
        assert id is not None
        ends[id, to_vectors].uses.append(op)
    return ends


def _id_of(opening: PTOOp, place: int) -> int:
    """ptoas notes the id when it lowers an opening. Other handles pair up in their order."""
    if isinstance(noted := opening.attributes.get("__pto.frontend_id"), IntegerAttr):
        return noted.value.data
    return place if opening.results else opening.option("id")


def _depth(opening: PTOOp) -> int:
    return opening.option("slot_num") or (4 if opening.option("dir_mask") == 3 else 8)


def _connect(
    program: Program, number: int, key: tuple[int, bool], producer: _End, consumer: _End
) -> dict[PTOOp, Transfer]:
    depth, slot_size = _depth(consumer.opening), consumer.opening.option("slot_size")
    found = f"{_depth(producer.opening)} slots of {producer.opening.option('slot_size')} bytes"
    expected = f"{depth} slots of {slot_size} bytes"
    require(found == expected, producer.opening, f"{expected}, as the peer has", found)
    uses = producer.uses + consumer.uses
    entries = {op: entry.type for op in uses if (entry := _entry(op)) and _kind(op) != "free"}
    tiles = {op: entry for op, entry in entries.items() if isinstance(entry, TileType)}
    popped = [tile for op, tile in tiles.items() if _kind(op) == "pop"]
    is_split = uses[0].option("split") != 0
    for op in uses:
        split, expected = op.option("split"), "a split" if is_split else "split = 0"
        require((split != 0) == is_split, op, f"{expected}, like the pipe's other ops", split)
    for op, entry in entries.items():
        require(op in tiles or not tiles, op, "a tile, like the pipe's other entries", entry)

    _, quant, relu = producer.opening.option("acc_push_epilogue") or ("", "no_convert", "")
    elements = {op: entry.element for op, entry in entries.items() if isinstance(entry, ViewType)}
    rows = row_bytes = 0
    for op, tile in tiles.items():
        converts = quant != "no_convert" and _kind(op) == "push" and popped
        elements[op] = popped[0].element if converts else tile.element
        size, split = element_bytes(elements[op]), op.option("split")
        height, width = _least_shape(op, tile)
        fitting = f"an entry of at most {slot_size} bytes"
        require(height * width * size <= slot_size, op, fitting, f"one of {height * width * size}")
        (height, width), is_half = tile.shape, key[1] == (_kind(op) == "pop")
        rows = max(rows, 2 * height + 1 if is_half and split in BY_ROWS else height)
        row_bytes = max(
            row_bytes, size * (2 * width + 1 if is_half and split in BY_COLS else width)
        )

    ring_depth = min(consumer.opening.option("local_slot_num") or depth, depth)
    ring = _ring(program, consumer.opening, key[1], ring_depth * slot_size) if popped else 0
    fifo = Fifo(number, *key, depth, slot_size, is_split, rows, row_bytes, ring, ring_depth)

    def transfer(op: PTOOp, opening: PTOOp) -> Transfer:
        kind, element = _kind(op), elements.get(op)
        assert kind
        is_scaled = kind == "push" and op in tiles and quant.endswith(("scalar", "vec"))
        return Transfer(
            op,
            kind,
            fifo,
            op.option("split"),
            counter=number * len(_KINDS) + list(_KINDS.values()).index(kind),
            entry=_entry(op),
            element=element_name(element) if element else "",
            element_bytes=element_bytes(element) if element else 0,
            relu=kind == "push" and relu == "normal_relu",
            factor=_factor(op, fifo.id, quant) if is_scaled else None,
            slots=_global_slots(opening) if entries and not tiles else None,
        )

    return {op: transfer(op, end.opening) for end in (producer, consumer) for op in end.uses}


def _least_shape(op: PTOOp, tile: TileType) -> Sequence[int]:
    """A popped tile lies in a slot whole. A push sends only the valid region."""
    return tile.shape if _kind(op) == "pop" else [size or 0 for size in tile.valid]


def _ring(program: Program, opening: PTOOp, to_vectors: bool, size: int) -> int:
    roles, memory = opening.roles, "vec" if to_vectors else "mat"
    if not opening.results:
        given = roles.get("c2v_consumer_buf" if to_vectors else "v2c_consumer_buf")
    else:
        is_second = opening.option("dir_mask") == 3 and not to_vectors
        given = roles.get("peer_local_addr" if is_second else "local_addr")
    reserve = given.owner if given else None
    if isinstance(reserve, PTOOp) and reserve.mnemonic == "reserve_buffer":
        location, address = reserve.option("location"), reserved_address(program, reserve)
        require(location == memory, reserve, f"a ring in {memory} memory", location)
        if reserve.option("auto"):
            room = reserve.option("size")
            require(size <= room, reserve, f"a size of at least {size}, for the ring", room)
            return address
    else:
        address = constant_of(given) if given else None
        if address is None:
            refuse_at(opening, "a reserved buffer or a constant as the ring", "neither")
    last = program.target.capacities[memory] - size
    expected = f"the address of {size} bytes of {memory} memory from 0 to {last}"
    require(0 <= address <= last and address % 32 == 0, opening, f"{expected}, aligned", address)
    return address


def _global_slots(opening: PTOOp) -> SSAValue:
    roles = opening.roles
    given = [
        roles[role] for role in ("gm_slot_tensor", "gm_addr", "gm_slot_buffer") if role in roles
    ]
    require(given, opening, "slots in global memory, since entries are views", "none")
    return given[0]


def _factor(push: PTOOp, id: int, quant: str) -> SSAValue:
    setter = "set_quant_vector" if quant.endswith("vec") else "set_quant_scalar"
    op: Operation | None = push
    while op := op.prev_op or op.parent_op():
        if isinstance(op, PTOOp) and op.mnemonic == setter and op.option("id") == id:
            return op.operands[0]
    refuse_at(push, f"a pto.{setter} before this push", "none")
