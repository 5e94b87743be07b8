// RUN: t81-opt %s -p 'det-choose-arithmetic{%avx2}' --split-input-file --verify-diagnostics | filecheck %s

func.func @sums_overflow_16_bits(%a: memref<1x2x1x32xi8>, %s: memref<1x2x1xi8>) {
  // CHECK: invalid.mlir:[[# @LINE + 1]]:{{\d+}}: error: expected an exact arithmetic, i8 or i32 or f64, found i16
  %c = det.contract round 32 (mxint8, mxint8) in i16 %a, %s, %a, %s
      : memref<1x2x1x32xi8>, memref<1x2x1xi8>, memref<1x2x1x32xi8>, memref<1x2x1xi8> to memref<1x2x2xf32>
  func.return
}

// -----

func.func @sums_overflow_a_double(%a: memref<1x2x1x32xi8>, %s: memref<1x2x1xi8>) {
  // CHECK: invalid.mlir:[[# @LINE + 1]]:{{\d+}}: error: expected an exact arithmetic, f64x2, found f64
  %c = det.contract round 32 (mxfp8_e5m2, mxfp8_e5m2) in f64 %a, %s, %a, %s
      : memref<1x2x1x32xi8>, memref<1x2x1xi8>, memref<1x2x1x32xi8>, memref<1x2x1xi8> to memref<1x2x2xf32>
  func.return
}
