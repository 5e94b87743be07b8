// Calls linear_relu.mlir, compiled ahead of time. docs/embedding.md has the commands.

#include <stdio.h>
#include <stdlib.h>

#include "layer.h"

int main(void) {
  float x[2][64], w[16][64], bias[16], *y;
  for (int n = 0; n < 16; n++) {
    bias[n] = 0.5f;
    for (int k = 0; k < 64; k++) w[n][k] = n, x[n % 2][k] = n % 2 + 1;
  }

  int64_t rows;
  t81_status status = {.threads = 2};
  if (t81_main(&x[0][0], 2, &w[0][0], bias, &y, &rows, &status) != T81_OK) {
    fprintf(stderr, "%s:%d: %s\n", status.site->file, status.site->line, status.site->message);
    return 1;
  }
  for (int64_t row = 0; row < rows; row++) printf("%g %g\n", y[16 * row], y[16 * row + 1]);
  free(y);
}
