// RUN: t81-opt %s -p 'lower-to-det{%avx2}' -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// The round trip is one loop, and its codes and scales never reach memory.
// CHECK-LABEL: @main
// CHECK-NOT: {{memref<.*xi8>|mx\.}}
// CHECK: det.parallel
// CHECK-NOT: {{memref<.*xi8>|mx\.|det.parallel}}
// CHECK: func.return %y
func.func @main(%x: tensor<2x40xf32>) -> tensor<2x40xf32> {
  %q = mx.quantize %x : tensor<2x40xf32> -> !mx.tensor<2x40xmxfp6_e2m3, axis = 1>
  %y = mx.dequantize %q : !mx.tensor<2x40xmxfp6_e2m3, axis = 1> -> tensor<2x40xf32>
  func.return %y : tensor<2x40xf32>
}

// CHECK-LABEL: @scalar_code
// CHECK: det.for %i < %n carry(%power = %x : f32) {
// CHECK-NEXT: det.mulf %power, %x
func.func @scalar_code(%x: f32, %n: index) -> f32 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %result = scf.for %i = %zero to %n step %one iter_args(%power = %x) -> (f32) {
    %next = arith.mulf %power, %x : f32
    scf.yield %next : f32
  }
  func.return %result : f32
}
