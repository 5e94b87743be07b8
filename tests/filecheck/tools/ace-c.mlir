// RUN: t81-opt %s -t ace-c | filecheck %s
// RUN: t81-opt %s -t 'ace-c{entry=plain}' | filecheck %s --check-prefix PLAIN

// CHECK: #include <immintrin.h>
// CHECK: int ace_main(
// CHECK-NEXT: const int8_t *arg_a, int64_t arg_a_size0,  // memref<?x64xi8>
// CHECK-NEXT: float *arg_c,  // memref<16xf32>
// CHECK-NEXT: int32_t arg_row,  // i32
// CHECK-NEXT: t81_status *status);

// CHECK: _tile_ace_zero(0);
// CHECK-NEXT: for (
// CHECK-NOT: T81_FAULT(1
// CHECK: _bsr0_insertfull((__m512i)x_1, (__m512i)x_1);
// CHECK-NEXT: _tile_op4mxhf8_ps(0, (__m512i)x_1, (__m512i)x_1, 17);
// CHECK-NEXT: }
// CHECK-NEXT: f32x16 out_1 = (f32x16)_tile_extractrow(0, row_1 % 16);

// CHECK: _tile_ace_loadconfig(palette);
// CHECK-NEXT: int fault = main_1(
// CHECK: _tile_ace_release();
// CHECK-NEXT: _mm_setcsr(callers_mode);
// CHECK-NEXT: if (fault) return fault;
func.func @main(%a: memref<?x64xi8>, %c: memref<16xf32>, %row: i32) {
  %c0 = det.constant 0 : index
  %steps = det.dim %a[0] : memref<?x64xi8>
  %zero = ace.tilezero
  %sum = det.for %k < %steps carry(%acc = %zero : !ace.tile) {
    %x = det.load %a[%k, %c0] : memref<?x64xi8>, vector<64xi8>
    %bsr = ace.bsrmovf %x, %x
    %next = ace.top4mxhf8ps %acc, %x, %x, %bsr {a_group = 1, b_group = 2}
    det.yield %next : !ace.tile
  }
  %out = ace.tilemovrow_read %sum, %row : vector<16xf32>
  det.store %out, %c[%c0] : memref<16xf32>, vector<16xf32>
  func.return
}

// PLAIN: int ace_plain(
// PLAIN-NEXT: const float *arg_x, int64_t arg_x_size0,  // tensor<?xf32>
// PLAIN-NEXT: float **result0, int64_t *result0_size0,  // tensor<?xf32>
// PLAIN-NOT: _tile_
func.func @plain(%x: tensor<?xf32>) -> tensor<?xf32> {
  func.return %x : tensor<?xf32>
}
