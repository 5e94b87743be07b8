"""The ops on descriptors and scalars, and those that synchronize. `Row` explains the notation."""

from typing import Any

from ..pto_machine.targets import BUFFER_TOKENS
from .options import Boolean, Choice, Epilogue, Integer, Integers, Symbol, Text
from .spec import Row

_PIPE = Choice("pipe", required=True, bare=True)
_EVENT = Choice("event", required=True, bare=True)
_OP_CLASS = Choice("pipe_event_type sync_op_type", required=True)
_PIPE_OR_CLASS = Choice("pipe_event_type sync_op_type pipe", required=True)
_PATH = Integers(required=True)
_SPACE = Choice("address_space", required=True)
_NAME = Text(required=True)
_ID = Integer(0)
_SPLIT = Integer(among=range(5), width=8, required=True)
_POSITIVE = range(1, 1 << 31)
_ROOT = Integer(required=True)
_WAIT = Choice("wait_cmp", required=True)
_FIFO: dict[str, Any] = {
    "dir_mask": Integer(among=(1, 2, 3), width=8, required=True),
    "slot_size": Integer(among=_POSITIVE, required=True),
    "slot_num": Integer(among=_POSITIVE),
    "local_slot_num": Integer(among=_POSITIVE),
    "nosplit": Boolean(),
    "acc_push_epilogue": Epilogue(),
}

_PLACED = "< addr = %addr>< valid_row = %valid_row>< valid_col = %valid_col>{..} : ^"
_WHICH = " {fields($id $split)}"
_SUBBLOCK = "< aiv_subblockid(%aiv_subblockid)>"
_SLOTS = "$dir_mask $slot_size $slot_num"
# ptoas reads each of these in the braces only after the one before, but always among the rest.
_LOWERED = f" {{fields({_SLOTS})~<fields($local_slot_num $flag_base $nosplit)>}}"
_PEER = "<, %peer_local_addr:i32 : !>){..} -> ^"
_CROSS_CORE = {"": (" $pipe, $event_id{..}", " $pipe, %event_id{..}")}
_BY_BLOCK = {"": (" $pipe, $event_id{..}", " $pipe, %event_id:index|int< : !>{..}")}
_STAGED = "(%ping<, %pong>)"
_COLLECTIVE = f"recv{_STAGED}, group(%group*) : !){{..}}"

# fmt: off
CORE_ROWS = [
    Row("pointer", "addptr", " %ptr, %offset:index|int{..} : !ptr<, !offset> -> ^",
        "Moves a pointer by a number of elements.", results="ptr"),
    Row("pointer", "castptr", " %a:ptr|int{..} : ! -> ^",
        "The same byte address, as another pointer or as an integer.", results="ptr|int"),
    Row("pointer", "load", " %ptr[%offset:index|int]{..} : !ptr<, !offset> -> ^",
        "Reads one element of global memory.", results="scalar"),
    Row("pointer", "store", " %value, %ptr[%offset:index|int]{..} : !ptr<, !offset>, !value",
        "Writes one element of global memory."),
    Row("view", "make_tensor_view", " %ptr, shape = [%shape*], strides = [%strides*]{..} : ^",
        "Gives a pointer a shape, and strides in elements.",
        results="tensor", layout=Choice("layout")),
    Row("view", "partition_view",
        " %view, offsets = [%offsets*], sizes = [%sizes*]{..} : !view< -> ^>",
        "A window with the same strides.", results="part"),
    Row("view", "get_tensor_view_dim get_tensor_view_stride", " %view, %dim : !view -> ^{..}",
        "One size or stride of a view.", results="index"),
    Row("view", "declare_global", "{..} -> ^", "A view that a FIFO binds later.", results="tensor"),

    Row("tile", "alloc_tile", _PLACED,
        "A tile, at a byte address in its memory or wherever there is room. The operands give the "
        "valid extents that the type leaves open.", results="tile"),
    Row("tile", "alloc_multi_tile", _PLACED, "Several equal tiles, likewise.", results="multi"),
    Row("tile", "multi_tile_get", " %tiles:multi[%slot]{..} : !tiles -> ^",
        "One tile of a multi-buffer.", results="tile"),
    Row("tile", "subview",
        " %tile[%row, %col] sizes $sizes< valid [%valid_row, %valid_col]>{..} : !tile -> ^",
        "A window that shares the bytes and the strides of its parent.",
        results="tile", sizes=Integers(required=True)),
    Row("tile", "treshape", " %tile{..} : ! -> ^", "The same bytes under another type.",
        results="tile"),
    Row("tile", "bitcast", {"tile": " %tile{..} : ! -> ^", "scalar": " %a:number{..} : ! -> ^"},
        "The same bits as another type of element.", results="tile|number"),
    Row("tile", "set_validshape", " %tile, %valid_row, %valid_col{..} : !tile",
        "Changes the valid region, for all later uses of this value."),
    Row("tile", "get_validshape", " %tile{..} : !", "The valid rows and columns.",
        results="index index"),
    Row("tile", "tile_valid_rows tile_valid_cols", " %tile{..} : ! -> ^", "One valid extent.",
        results="index"),
    Row("tile", "declare_tile", "{..} -> ^", "A tile that has no storage yet.", results="tile"),
    Row("tile", "tassign", " %tile, %addr{..} : !tile -> ^",
        "Gives a tile an address, and returns it.", results="tile"),
    Row("tile", "copy_tile_descriptor", " %tile{..} : ^",
        "The same bytes, with a valid region that can change on its own.", results="tile"),

    Row("storage", "declare_local_array", "{..} -> ^", "An array of scalars.", results="array"),
    Row("storage", "local_array_get", " %array:array[%indices*]{..} : !array -> ^",
        "Reads an element.", results="scalar"),
    Row("storage", "local_array_set", " %array:array[%indices*], %value{..} : !array, !value",
        "Writes an element."),
    Row("storage", "declare_eventid_array", "{..} -> ^", "An array of flag ids.", results="events"),
    Row("storage", "eventid_array_get", " %array:events[%index]{..} : !array", "Reads an id.",
        results="index"),
    Row("storage", "eventid_array_set", " %array:events[%index], %value:index{..} : !array",
        "Writes an id."),
    Row("storage", "declare_struct", "{..} -> ^", "A record of scalars.", results="struct"),
    Row("storage", "struct_get", " %struct:struct$path{..} : ! -> ^", "Reads a field.",
        results="scalar", path=_PATH),
    Row("storage", "struct_set", " %struct:struct$path, %value{..} : !", "Writes a field.",
        path=_PATH),

    Row("launch", "get_block_idx get_block_num get_subblock_idx get_subblock_num", "{..}",
        "Which block or vector core this is, and how many there are.", results="i64"),
    Row("section", "section.cube section.vector", " body{..}",
        "Code that only one kind of core runs."),
    Row("debug", "print", " ins($format, %s : !){..}", "Prints a scalar.", format=_NAME),
    Row("debug", "trap", "{..}", "Stops the kernel with an error."),
    Row("debug", "assert", " %condition:i1{..} : !", "Stops it unless the condition holds.",
        message=Text()),

    Row("flag", "set_flag wait_flag", "[$src_pipe, $dst_pipe, $event_id]{..}",
        "Raises a flag once `src_pipe` has done its earlier work; holds `dst_pipe` until the flag "
        "is up, and lowers it.", src_pipe=_PIPE, dst_pipe=_PIPE, event_id=_EVENT),
    Row("flag", "set_flag_dyn wait_flag_dyn", "[$src_pipe, $dst_pipe, %event_id]{..}",
        "The same, with a computed id.", src_pipe=_PIPE, dst_pipe=_PIPE),
    Row("flag", "record_event wait_event", "[$src_op, $dst_op, $event_id]{..}",
        "The same, with each pipe named by a class of ops.",
        src_op=_OP_CLASS, dst_op=_OP_CLASS, event_id=_EVENT),
    Row("barrier", "barrier", " $pipe{..}",
        "Later ops of the pipe, or of all pipes, wait for the earlier ones.", pipe=_PIPE),
    Row("barrier", "barrier_sync", "[$op_type]{..}", "The same, by a class of ops.",
        op_type=Choice("sync_op_type", required=True, bare=True)),
    Row("barrier", "tsync", " ins(%events:tile|view* : !){..}",
        "Waits for the events that its operands carry. Tiles and views carry none, and ptoas gives "
        "it no pipe and no effects, so it orders nothing: use a flag or a barrier."),
    Row("buffer_lock", "get_buf rls_buf",
        {"": ("[$op_type, $buf_id<, $mode>]{..}", " $op_type, $buf_id<, $mode>{..}")},
        "Takes or releases a lock, on behalf of a pipe.",
        op_type=_PIPE_OR_CLASS, mode=Integer(0),
        buf_id=Integer(among=range(BUFFER_TOKENS), required=True)),
    Row("buffer_lock", "get_buf_dyn rls_buf_dyn",
        {"": ("[$op_type, %buf_id<, $mode>]{..}", " $op_type, %buf_id<, $mode>{..}")},
        "The same, with a computed id.", op_type=_PIPE_OR_CLASS, mode=Integer(0)),
    Row("cross_core", "sync.set sync.wait", _CROSS_CORE,
        "Signals other cores, or waits for them. The id is an option or an operand.",
        pipe=_PIPE, event_id=Integer(among=range(32)), ffts_mode=Integer(2, range(3))),
    Row("cross_core", "set_cross_block wait_cross_block", _BY_BLOCK, "The same, among blocks.",
        pipe=_PIPE, event_id=Integer(among=range(16)), ffts_mode=Integer(0, range(3))),
    Row("cross_core", "set_intra_block wait_intra_block", _BY_BLOCK, "The same, within a block.",
        pipe=_PIPE, event_id=Integer(among=range(32))),
    Row("cross_core", "syncall",
        "(<%workspace:ptr|view<, %used_cores:i32> : !>) mode = $mode, core_type = $core_type{..}",
        "Waits until every core of the given kinds has arrived.",
        mode=Choice("sync_all_mode", required=True),
        core_type=Choice("sync_core_type", required=True)),
    Row("memory_order", "set_ffts", " %ptr{..} : !", "Names the workspace of cross-core signals."),
    Row("memory_order", "fence.barrier_all", " $scope{..}",
        "Completes earlier accesses to memory before later ones begin.",
        scope=Choice("fence_scope", required=True, bare=True)),
    Row("memory_order", "cmo.cacheinvalid",
        {"all": " all $space{..}", "line": " %a:ptr|view single_cache_line< : !>{..}"},
        "Drops the scalar unit's cache, or one line of it.", space=Choice("address_space", "gm")),

    Row("fifo", "reserve_buffer", " {fields($name $size $location $auto $base)}{..} -> ^",
        "Sets bytes aside for a FIFO's slots, and returns their address.", results="i32",
        name=_NAME, size=Integer(among=_POSITIVE, required=True), location=_SPACE,
        auto=Boolean(required=True), base=Integer()),
    Row("fifo", "import_reserved_buffer", " {fields($name $peer_func)}{..} -> ^",
        "The address that another function reserved.", results="i32",
        name=_NAME, peer_func=Symbol(required=True)),
    Row("fifo", "aic_initialize_pipe aiv_initialize_pipe",
        f" {{fields($id {_SLOTS} $local_slot_num $nosplit $acc_push_epilogue)}}"
        "(fields(%gm_slot_buffer %gm_slot_tensor %c2v_consumer_buf %v2c_consumer_buf)){..}",
        "Opens one end of a FIFO. `dir_mask` is 1 for cube to vector, 2 for the reverse and 3 for "
        "both.", id=_ID, **_FIFO),
    Row("fifo", "talloc_to_aiv talloc_to_aic", _WHICH + "{..} -> ^",
        "Waits for a free slot in global memory, and returns a view of it.",
        results="tensor", id=_ID, split=_SPLIT),
    Row("fifo", "tpush_to_aiv tpush_to_aic", "(%entry : !)" + _WHICH + _SUBBLOCK + "{..}",
        "Sends a tile or a filled slot: whole, or halved by rows (`split = 1`) or columns (2).",
        id=_ID, split=_SPLIT),
    Row("fifo", "tpop_from_aic tpop_from_aiv",
        "<(%valid_row, %valid_col)>" + _WHICH + _SUBBLOCK + "{..} -> ^",
        "Waits for the next entry.", results="tile|tensor", id=_ID, split=_SPLIT),
    Row("fifo", "tfree_from_aic tfree_from_aiv", "<(%entry : !)>" + _WHICH + "{..}",
        "Gives the oldest popped slot back.", id=_ID, split=_SPLIT),
    Row("fifo", "set_quant_scalar", "(%s:f32 : !) {id = $id}{..}",
        "Sets the factor of a FIFO's epilogue.", id=_ID),
    Row("fifo", "set_quant_vector", "(%fp : !) {id = $id}{..}",
        "Sets one such factor for each column.", id=_ID),
    Row("fifo", "initialize_l2l_pipe", _LOWERED + "(%local_addr:i32 : !" + _PEER,
        "A handle on a FIFO whose slots are on chip.",
        results="pipe", flag_base=Integer(), **_FIFO),
    Row("fifo", "initialize_l2g2l_pipe",
        _LOWERED + "(%gm_addr:ptr|view : !<, %local_addr:i32 : !>" + _PEER,
        "A handle on one whose slots are in global memory.",
        results="pipe", flag_base=Integer(), **_FIFO),
    Row("fifo", "talloc tpush tpop", "(%entry, %pipe : !) {split = $split}" + _SUBBLOCK + "{..}",
        "As above, through a handle. `talloc` and `tpop` bind a declared entry.", split=_SPLIT),
    Row("fifo", "tfree", "(<%entry, >%pipe : !) {split = $split}{..}",
        "Gives a slot back, through a handle.", split=_SPLIT),

    Row("comm", "comm.tput comm.tget", f"(%d:view, %a:view, buf{_STAGED} : !){{..}}",
        "Copies to or from another device, through one or two tiles.",
        atomicType=Choice("atomic_type", "atomic_none")),
    Row("comm", "comm.tnotify", "(%signal, %s:int : !){..}", "Sets or adds to a remote signal.",
        notifyOp=Choice("notify_op", required=True)),
    Row("comm", "comm.twait", "(%signal, %s:int : !){..}",
        "Waits until a signal compares true with `s`.", cmp=_WAIT),
    Row("comm", "comm.ttest", "(%signal, %s:int : !){..} -> ^", "Whether it does now.",
        results="i1", cmp=_WAIT),
    Row("comm", "comm.tbroadcast comm.tscatter", "(%a:view, " + _COLLECTIVE,
        "The root sends all of `a`, or a share of it, to each of a group.", root=_ROOT),
    Row("comm", "comm.tgather", "(%d:view, " + _COLLECTIVE,
        "The root collects a share from each of a group.", root=_ROOT),
    Row("comm", "comm.treduce", "(%d:view, %acc, " + _COLLECTIVE,
        "The root combines the views of a group.",
        root=_ROOT, reduceOp=Choice("reduce_op", required=True)),
    Row("comm", "comm.build_async_session", "(%tmp:tile, %ptr : !){..} -> ^",
        "Prepares for transfers in the background.", results="async_session"),
    Row("comm", "comm.tput_async comm.tget_async", "(%d:view, %a:view, %session : !){..} -> ^",
        "Starts such a transfer.", results="async_event"),
    Row("comm", "comm.wait_async_event comm.test_async_event",
        "(%event:async_event, %session : !){..} -> ^",
        "Waits for it, or tells whether it is done.", results="i1"),
    Row("prefetch", "make_prefetch_async_context", "(%ptr : !){..} -> ^",
        "Prepares for prefetching in the background.", results="prefetch_async_context"),
    Row("prefetch", "get_prefetch_async_session", " %context:prefetch_async_context{..} : ! -> ^",
        "The session in which to wait for a prefetch.", results="async_session"),
    Row("prefetch", "tprefetch_async", "(%view, %context:prefetch_async_context : !){..} -> ^",
        "Starts to bring a view into the cache.", results="async_event"),
]
# fmt: on
