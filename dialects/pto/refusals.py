"""The parts of PTOAS that this dialect leaves out, so that each is refused by name."""

from fnmatch import fnmatchcase

from ..source.omissions import Omissions

_REASONS = {
    "is not supported, since no source says what it computes": (
        "tpartsel timg2col set_fmatrix set_img2col_* unspecified_value get_l2_cache_offset "
        "comm.build_urma_session comm.tget_async_scatter comm.tput_async_gather"
    ),
    "is internal to ptoas, and is not supported": (
        "fusion_region yield bridge.* tile tile_buf_config materialize_tile slot_marker"
    ),
    "is no longer a part of PTOAS, and is not supported": (
        "tfillpad_inplace tfillpad_expand tstore_fp tmov.fp textract_fp tinsert_fp subset "
        "tput_async tget_async pointer_cast bind_tile declare_tile_memref"
    ),
    "belongs to low-level VPTO code, and only tile-level PTO is supported": (
        "v* uvld ub.* mte_* copy_* load_* mad mad_* raw_fill_l1 create_cbuf_matrix *_addr "
        "strict_vecscope section.simt *simt* syncthreads threadfence* shuffle_* redux_* atomic_* "
        "set_atomic_* set_loop* set_l3d_* set_ctrl set_channel_para set_fix_clip_relu set_fpc "
        "set_mov_pad_val set_mte2_nz_para set_pad* set_quant_pre set_relu_alpha set_store_* "
        "get_*_x get_*_y get_*_z get_clock* get_ctrl get_lane* get_vec* get_vms4_sr ctrl_* "
        "p*_b8 p*_b16 p*_b32 pand por pxor pnot psel pbitcast ppack punpack pld* pst* prmt "
        "spr* sbitset* ?histv2 init_align mem_bar keep resume dcci dsb ld_dev st_dev ldg stg "
        "sdma_* session_init *_extended mul_i32toi64 mulhi remf fma exp log pow sqrt sin cos "
        "ceil floor rint round mask align hif8x2 bf16x2"
    ),
}


class PTOOmissions(Omissions):
    def reason(self, name: str) -> str | None:
        for reason, patterns in _REASONS.items():
            if any(fnmatchcase(name, f"pto.{pattern}") for pattern in patterns.split()):
                return reason
        return None
