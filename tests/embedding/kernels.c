#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aliases.h"
#include "product.h"
#include "status.h"

// The linker sends this file's and the kernels' allocations here.
static _Atomic int live_blocks;
void *__real_malloc(size_t), *__real_calloc(size_t, size_t), __real_free(void *);

void *__wrap_malloc(size_t size) {
  live_blocks++;
  return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
  live_blocks++;
  return __real_calloc(count, size);
}

void __wrap_free(void *block) {
  live_blocks -= block != NULL;
  __real_free(block);
}

static void each_result_is_the_callers_to_free(void) {
  float x[] = {1, 2, 3}, *a = NULL, *b, *c, element;
  int64_t sizes[3];
  bool is_number;
  t81_status status = {0};
#define CALL(size, at, status) \
  t81_aliases(x, size, at, &a, sizes, &b, sizes + 1, &c, sizes + 2, &element, &is_number, status)

  assert(CALL(-1, 0, NULL) == T81_SHAPE);
  assert(CALL(3, 7, &status) == T81_BOUNDS && !a);
  assert(status.site->line == 6 && status.values[0] == 3 && status.values[1] == 7);
  puts(status.site->file);

  assert(CALL(3, 2, NULL) == T81_OK && element == 6 && is_number);
  assert(a != b && a[0] == 2 && b[1] == 4 && c != x && c[2] == 3 && sizes[2] == 3);
  free(a), free(b), free(c);
}

static void threads_overlaps_and_cancelling(void) {
  enum { COUNT = 1 << 22 };
  static int32_t data[2 * COUNT] = {[COUNT - 1] = 5};
  int64_t flag = 0;
  t81_status status = {.cancel = &flag, .threads = 4};
  assert(t81_status_1(data, COUNT, data + COUNT, COUNT, &status) == T81_OK);
  assert(data[2 * COUNT - 1] == 5);

  assert(t81_status_1(data + 4, 4, data, 4, &status) == T81_OK);
  assert(t81_status_1(data + 3, 4, data, 4, &status) == T81_VALUE);
  assert(t81_status_1(data, 4, data + 3, 4, &status) == T81_VALUE);
  assert(!strcmp(status.site->message, "expected arg_to apart from arg_from, found an overlap"));

  flag = 1;
  assert(t81_status_1(data, COUNT, data + COUNT, COUNT, &status) == T81_CANCELLED);
}

// Of a row of ones, or minus the kind of fault.
static int product(const int8_t *weight, int64_t depth, int64_t rows, t81_kept **kept) {
  const int8_t ones[] = {1, 1, 1, 1};
  int32_t *c;
  int fault = t81_product(ones, depth, weight, rows, &c, &(t81_status){.kept = kept});
  if (fault) return -fault;
  int first = c[0];
  free(c);
  return first;
}

static void kept_weights(void) {
  int8_t weight[4 * 64] = {2, [3 * 64] = 10}, other[4 * 64] = {3};
  t81_kept *kept = NULL;
  assert(product(weight, 4, 4, &kept) == 12);
  // A change that goes unseen shows that the copy was used.
  weight[0] = 5;
  assert(product(weight, 4, 4, NULL) == 15);
  assert(product(weight, 3, 4, &kept) == -T81_SHAPE);
  assert(product(weight, 4, 4, &kept) == 12);

  assert(product(weight, 3, 3, &kept) == 5);
  assert(product(other, 3, 3, &kept) == 3);
  assert(t81_status_1(NULL, 0, NULL, 0, &(t81_status){.kept = &kept}) == T81_OK);
  assert(product(weight, 4, 4, &kept) == 15);
  assert(live_blocks > 0);
  kept->release(kept);
}

int main(void) {
  kept_weights();
  each_result_is_the_callers_to_free();
  threads_overlaps_and_cancelling();
  assert(live_blocks == 0);
}
