// RUN: t81-opt %s -p convert-mx-to-pto | t81-opt | filecheck %s

// CHECK: pto.target_arch = "a5"

!rows = !mx.tensor<?x288xmxfp8_e5m2, axis = 1>
!columns = !mx.tensor<288x20xmxfp8_e4m3, axis = 0>

// CHECK-LABEL: @fp8(%a_codes: !pto.ptr<f8E5M2, gm>, %a_scales: !pto.ptr<!pto.f8E8M0, gm>, %a_dim0: index, %b_codes: !pto.ptr<f8E4M3FN, gm>, %b_scales: !pto.ptr<!pto.f8E8M0, gm>, %result0: !pto.ptr<f32, gm>)
// CHECK-SAME: kernel_kind<cube>
func.func @fp8(%a: !rows, %b: !columns) -> tensor<?x20xf32> {
  // Nine blocks take ten scales.
  // CHECK: %a_scales, shape = [%a_dim0, %c10], strides = [%c10, %c1] {layout = #pto.layout<mx_a_nd>}
  // CHECK: %b_scales, shape = [%c10, %c20], strides = [%c1, %c10] {layout = #pto.layout<mx_b_dn>}
  // CHECK: pto.get_block_idx
  // CHECK: pto.get_block_num
  // CHECK: scf.for %tile
  // CHECK: %sums = pto.alloc_tile valid_row = {{%\d+}} : !pto.tile_buf<acc, 128x32xf32, valid=?x20, {{.*}} compact=1>
  // CHECK-NEXT: scf.for %block = %c0 to %c10 step %c8
  // CHECK: scf.if
  // CHECK-NEXT: pto.tfillpad ins(%left_mat
  // CHECK: !pto.tile_buf<scaling, 128x8x!pto.f8E8M0, valid=?x?, slayout=row_major, fractal=32, compact=1>
  // CHECK: scf.if
  // CHECK-NEXT: pto.tfillpad ins(%right_mat
  // CHECK: pto.treshape %right_mat {{.*}} -> !pto.tile_buf<mat, 256x32xf8E4M3FN, slayout=col_major>
  // CHECK: pto.tmatmul.mx ins(%left, %left_scales, %right, %right_scales
  // CHECK: pto.tmatmul.mx.acc ins(%sums, %left, %left_scales, %right, %right_scales
  // CHECK: pto.tstore ins(%sums
  %c = mx.matmul %a, %b : !rows, !columns -> tensor<?x20xf32>
  func.return %c : tensor<?x20xf32>
}

!square = !mx.tensor<16x16xmxfp4, axis = 1>
!transposed = !mx.tensor<16x16xmxfp4, axis = 0>

// CHECK-LABEL: @fp4
func.func @fp4(%a: !square) -> tensor<16x16xf32> {
  // Sizes count numbers and strides count bytes. The load fills up the box, and K is 64.
  // CHECK: %a_codes, shape = [%c16, %c32], strides = [%c16, %c1]
  // CHECK: !pto.tile_buf<mat, 16x64x!pto.f4E2M1x2, valid=16x32,
  // CHECK-NOT: pto.tfillpad
  // CHECK: !pto.tile_buf<left, 16x64x!pto.f4E2M1x2, blayout=col_major, slayout=row_major>
  // CHECK-NOT: scf
  // CHECK: pto.tmatmul.mx ins
  // CHECK-NEXT: pto.partition_view
  // CHECK-NEXT: pto.tstore
  %b = mx.transpose %a : !square -> !transposed
  %c = mx.matmul %a, %b : !square, !transposed -> tensor<16x16xf32>
  func.return %c : tensor<16x16xf32>
}

!weight = !mx.tensor<100x16xmxfp4, axis = 0>

// CHECK-LABEL: @quantize(%x: !pto.ptr<bf16, gm>, %result0_codes: !pto.ptr<!pto.f4E2M1x2, gm>, %result0_scales: !pto.ptr<!pto.f8E8M0, gm>)
// CHECK-SAME: kernel_kind<vector>
func.func @quantize(%x: tensor<100x16xbf16>) -> !weight {
  // CHECK: pto.tload
  // CHECK: pto.tfillpad
  // CHECK: pto.ttrans
  // CHECK: pto.trowexpandmul
  // CHECK: pto.tquant.mx {{.*}}MXFP4_E2M1{{.*}} ocp>
  // CHECK: pto.tor
  // CHECK: pto.tstore {{.*}}16x64x!pto.f4E2M1x2>)
  // CHECK: pto.tstore {{.*}}16x4x!pto.f8E8M0>)
  %q = mx.quantize %x : tensor<100x16xbf16> -> !weight
  func.return %q : !weight
}

// CHECK-LABEL: @untouched
func.func @untouched(%q: !weight) -> tensor<100x16xf32> {
  // CHECK-NEXT: mx.dequantize
  %x = mx.dequantize %q : !weight -> tensor<100x16xf32>
  func.return %x : tensor<100x16xf32>
}
