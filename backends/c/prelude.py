"""The fixed text at the top of every file."""

from ...dialects import det
from ...dialects.diagnostics import FAULT_KINDS, MAX_BUFFER_BYTES


def fault_code(kind: str) -> str:
    return f"T81_{kind.upper()}"


_CODES = "\n".join(f"  {fault_code(kind)}," for kind in FAULT_KINDS)

PRAGMAS = """\
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \\
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "This kernel needs IEEE arithmetic. Compile it without -ffast-math or any part of it."
#endif
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>
"""

STATUS = f"""\
#ifndef T81_STATUS_DEFINED
#define T81_STATUS_DEFINED
#include <stdbool.h>
#include <stdint.h>

enum {{
  T81_OK,
{_CODES}
}};

// A check in the program. Each {{}} in the message stands for one of the status's values.
typedef struct {{
  int kind;
  const char *message, *file;
  int line, column;
}} t81_site;

// Weights as a call has repacked them. When done with it, call kept->release(kept).
typedef struct t81_kept {{
  void (*release)(struct t81_kept *);
}} t81_kept;

typedef struct {{
  const int64_t *cancel;  // In: null, or a flag that another thread sets to end the run.
  const t81_site *site;   // Out, after a fault: the check that failed.
  int64_t values[{det.MAX_ASSERT_VALUES}];
  int64_t threads;        // In: the most to use. Zero means one.
  t81_kept **kept;        // In: null, or where to hold repacked weights, itself null at first.
}} t81_status;
#endif
"""

SUPPORT = (
    f"""\
#define T81_MAX_BUFFER_BYTES {MAX_BUFFER_BYTES:#x}u
"""
    + """\
#define T81_BITCAST(To, From, value) (((union { From from; To to; }){.from = (value)}).to)
#define T81_FAULT(number, ...) t81_fault(status, &t81_sites[number], (uint64_t[4]){__VA_ARGS__})
// A reference that is given up on every way out of its scope, faults included.
#define T81_OWNER __attribute__((cleanup(t81_release))) t81_owner

__attribute__((cold)) static int t81_fault(t81_status *status, const t81_site *site,
                                           const uint64_t *values) {
  status->site = site;
  memcpy(status->values, values, sizeof status->values);
  return site->kind;
}

static inline bool t81_is_cancelled(const t81_status *status) {
  return status->cancel && __atomic_load_n(status->cancel, __ATOMIC_RELAXED);
}

// It stands behind the elements, so that the caller can pass a result to free.
typedef struct {
  void *data;
  uint64_t references;
} t81_owner;

// Of sizes. It stops well short of overflow.
static inline uint64_t t81_product(uint64_t a, uint64_t b) {
  uint64_t product, most = UINT64_MAX >> 2;
  return __builtin_mul_overflow(a, b, &product) || product > most ? most : product;
}

static inline t81_owner *t81_allocate(uint64_t bytes) {
  if (bytes > T81_MAX_BUFFER_BYTES) return NULL;
  uint64_t room = (bytes + 63) / 64 * 64;
  // Alignment only saves time. A huge buffer does without, so that unused pages cost nothing.
  bool is_huge = room >> 30;
  char *data = is_huge ? calloc(room + 64, 1) : aligned_alloc(64, room + 64);
  if (!data) return NULL;
  if (!is_huge) memset(data, 0, room);
  t81_owner *owner = (t81_owner *)(data + room);
  *owner = (t81_owner){data, 1};
  return owner;
}

static inline t81_owner *t81_retain(t81_owner *owner) {
  if (owner) owner->references++;
  return owner;
}

__attribute__((noinline)) static void t81_drop(t81_owner *owner) {
  if (--owner->references == 0) free(owner->data);
}

static inline void t81_release(t81_owner **owner) {
  if (*owner) t81_drop(*owner);
  *owner = NULL;
}

// Replaces a buffer that is borrowed, shared or a later part of another by a copy.
static inline bool t81_own_alone(t81_owner **owner, const void *data, uint64_t bytes) {
  if (*owner && (*owner)->references == 1 && (*owner)->data == data) return true;
  t81_owner *copy = t81_allocate(bytes);
  if (copy && bytes) memcpy(copy->data, data, bytes);
  t81_release(owner);
  *owner = copy;
  return copy;
}

static inline void *t81_hand_over(t81_owner **owner) {
  void *data = (*owner)->data;
  *owner = NULL;
  return data;
}

// Whether so many lanes from `at` on lie in a row of `size` elements.
static inline bool t81_fits(uint64_t at, uint64_t lanes, uint64_t size) {
  return lanes <= size && at <= size - lanes;
}

// Gives how many of the lanes lie in the row, and which is the first.
static inline uint64_t t81_clip(uint64_t at, uint64_t lanes, uint64_t size, uint64_t *first) {
  *first = (int64_t)at < 0 ? -at : 0;
  if (*first >= lanes || at + *first >= size) return 0;
  uint64_t wanted = lanes - *first, there = size - (at + *first);
  return wanted < there ? wanted : there;
}

__attribute__((noinline)) static void t81_load_part(
    void *value, const void *row, uint64_t at, uint64_t lanes, uint64_t size, uint64_t width) {
  uint64_t first, count = t81_clip(at, lanes, size, &first);
  if (count)
    memcpy((char *)value + first * width, (char *)row + (at + first) * width, count * width);
}

__attribute__((noinline)) static void t81_store_part(
    const void *value, void *row, uint64_t at, uint64_t lanes, uint64_t size, uint64_t width) {
  uint64_t first, count = t81_clip(at, lanes, size, &first);
  if (count)
    memcpy((char *)row + (at + first) * width, (char *)value + first * width, count * width);
}
"""
)
