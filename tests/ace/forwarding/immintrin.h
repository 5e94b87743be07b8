// Stands in for the compiler's header. Each ACE intrinsic has the types that GCC gives it, and
// passes its instruction's mnemonic and operands, in Intel's order, to the function at FORWARD.
#pragma once

typedef long long __m128i __attribute__((vector_size(16)));
typedef long long __m256i __attribute__((vector_size(32)));
typedef long long __m512i __attribute__((vector_size(64)));
typedef float __m512 __attribute__((vector_size(64)));
// Any lanes will do that make these two types distinct.
typedef short __m512h __attribute__((vector_size(64)));
typedef int __m512bh __attribute__((vector_size(64)));

#define _mm_getcsr __builtin_ia32_stmxcsr
#define _mm_setcsr __builtin_ia32_ldmxcsr

#define forward(mnemonic, tile, immediate, result, ...)                    \
  ((void (*)(const char *, int, int, void *, const void *const *))FORWARD)( \
      #mnemonic, tile, immediate, result, (const void *const[3]){__VA_ARGS__})

#define DEFINE(Result, name, parameters, mnemonic, tile, immediate, ...) \
  static Result name parameters {                                        \
    Result result;                                                       \
    forward(mnemonic, tile, immediate, &result, __VA_ARGS__);            \
    return result;                                                       \
  }
#define EFFECT(name, parameters, mnemonic, tile, immediate, ...) \
  static void name parameters { forward(mnemonic, tile, immediate, 0, __VA_ARGS__); }

EFFECT(_tile_ace_loadconfig, (const void *config), ldtilecfg, -1, 0, config)
EFFECT(_tile_ace_release, (void), tilerelease, -1, 0, 0)
EFFECT(_tile_ace_zero, (int t), tilezero, t, 0, 0)
EFFECT(_tile_insertrow, (int t, __m512i v, int row), tilemovrow_write, t, row, &v)
EFFECT(_tile_insertcol, (int t, __m512i v, int column), tilemovcol, t, column, &v)

#define ROW(Result, name, mnemonic) DEFINE(Result, name, (int t, int row), mnemonic, t, row, 0)
ROW(__m512i, _tile_extractrow, tilemovrow_read)
ROW(__m512, _tile_cvtrow_epi32_ps, tcvtrowd2ps)
ROW(__m512bh, _tile_cvtrowh_ps_pbh, tcvtrowps2bf16h)
ROW(__m512bh, _tile_cvtrowl_ps_pbh, tcvtrowps2bf16l)
ROW(__m512h, _tile_cvtrowh_ps_ph, tcvtrowps2phh)
ROW(__m512h, _tile_cvtrowl_ps_ph, tcvtrowps2phl)

EFFECT(_bsr0_init, (void), bsrinit, -1, 0, 0)
EFFECT(_bsr0_insertfull, (__m512i a, __m512i b), bsrmovf, -1, 0, &a, &b)
EFFECT(_bsr0_inserth, (__m512i a), bsrmovh_write, -1, 0, &a)
EFFECT(_bsr0_insertl, (__m512i a), bsrmovl_write, -1, 0, &a)
DEFINE(__m512i, _bsr0_extracth, (void), bsrmovh_read, -1, 0, 0)
DEFINE(__m512i, _bsr0_extractl, (void), bsrmovl_read, -1, 0, 0)

#define PRODUCT(name, mnemonic, T) EFFECT(name, (int t, T a, T b), mnemonic, t, 0, &a, &b)
PRODUCT(_tile_op4bssd_epi32, top4bssd, __m512i)
PRODUCT(_tile_op4bsud_epi32, top4bsud, __m512i)
PRODUCT(_tile_op4busd_epi32, top4busd, __m512i)
PRODUCT(_tile_op4buud_epi32, top4buud, __m512i)
PRODUCT(_tile_op2bf16_ps, top2bf16ps, __m512bh)

#define SCALED(name, mnemonic) \
  EFFECT(name, (int t, __m512i a, __m512i b, int imm8), mnemonic, t, imm8, &a, &b)
SCALED(_tile_op4mxbf8_ps, top4mxbf8ps)
SCALED(_tile_op4mxbhf8_ps, top4mxbhf8ps)
SCALED(_tile_op4mxhbf8_ps, top4mxhbf8ps)
SCALED(_tile_op4mxhf8_ps, top4mxhf8ps)
SCALED(_tile_op4mxbss_ps, top4mxbssps)

#define ONE(Result, name, mnemonic, A) DEFINE(Result, name, (A a), mnemonic, -1, 0, &a)
#define TWO(Result, name, mnemonic, A, B) DEFINE(Result, name, (A a, B b), mnemonic, -1, 0, &a, &b)
#define FP8(f)                                                                \
  ONE(__m256i, _mm512_cvtph_##f, vcvtph2##f, __m512h)                         \
  ONE(__m256i, _mm512_cvts_ph_##f, vcvtph2##f##s, __m512h)                    \
  TWO(__m512i, _mm512_cvt2ph_##f, vcvt2ph2##f, __m512h, __m512h)              \
  TWO(__m512i, _mm512_cvts_2ph_##f, vcvt2ph2##f##s, __m512h, __m512h)         \
  TWO(__m256i, _mm512_cvtbiasph_##f, vcvtbiasph2##f, __m512i, __m512h)        \
  TWO(__m256i, _mm512_cvts_biasph_##f, vcvtbiasph2##f##s, __m512i, __m512h)   \
  ONE(__m128i, _mm512_cvtps_##f, vcvtps2##f, __m512)                          \
  ONE(__m128i, _mm512_cvts_ps_##f, vcvtps2##f##s, __m512)                     \
  TWO(__m128i, _mm512_cvtbiasps_##f, vcvtbiasps2##f, __m512i, __m512)         \
  TWO(__m128i, _mm512_cvts_biasps_##f, vcvtbiasps2##f##s, __m512i, __m512)    \
  ONE(__m512, _mm512_cvt##f##_ps, vcvt##f##2ps, __m128i)                      \
  ONE(__m256i, _mm512_cvts_##f##_bf4, vcvt##f##2bf4s, __m512i)
FP8(bf8)
FP8(hf8)
ONE(__m128i, _mm512_cvtrops_hf8, vcvtrops2hf8, __m512)
ONE(__m128i, _mm512_cvts_rops_hf8, vcvtrops2hf8s, __m512)
ONE(__m512h, _mm512_cvthf8_ph, vcvthf82ph, __m256i)
TWO(__m512h, _mm512_cvtx2ps_ph, vcvt2ps2phx, __m512, __m512)
ONE(__m512i, _mm512_cvts_bf8_bf6, vcvtbf82bf6s, __m512i)
ONE(__m512i, _mm512_cvts_hf8_hf6, vcvthf82hf6s, __m512i)
ONE(__m512i, _mm512_cvtbf4_hf8, vcvtbf42hf8, __m256i)
ONE(__m512i, _mm512_cvtbf6_hf8, vcvtbf62hf8, __m512i)
ONE(__m512i, _mm512_cvthf6_hf8, vcvthf62hf8, __m512i)

ONE(__m128i, _mm512_cvtss_epi32_epi8, vpmovssdb, __m512i)
TWO(__m512i, _mm512_permutexvar_epi8, vpermb, __m512i, __m512i)
DEFINE(__m512i, _mm512_permutex2var_epi8, (__m512i lo, __m512i idx, __m512i hi), vpermi2b, -1, 0,
       &idx, &lo, &hi)
DEFINE(__m512i, _mm512_unpack_epi8, (__m512i a, int imm8), vunpackb, -1, imm8, &a)
