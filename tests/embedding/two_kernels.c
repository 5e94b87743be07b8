#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aliases.h"
#include "status.h"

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

int main(void) {
  each_result_is_the_callers_to_free();
  threads_overlaps_and_cancelling();
}
