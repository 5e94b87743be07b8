// Stock xdsl-opt finds our dialects and passes, and reads the same bits from what we print.
// RUN: xdsl-opt %s -p convert-mx-to-det | filecheck %s --check-prefix LOWERED
// RUN: t81-opt %s | xdsl-opt -p convert-arith-to-det | filecheck %s

// LOWERED-LABEL: @dequantize
// LOWERED-NOT: mx.dequantize
// LOWERED: det.seal
func.func @dequantize(%q: !mx.tensor<32xmxfp4, axis = 0>) -> tensor<32xf32> {
  %x = mx.dequantize %q : !mx.tensor<32xmxfp4, axis = 0> -> tensor<32xf32>
  func.return %x : tensor<32xf32>
}

// CHECK-LABEL: @constants
func.func @constants() -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  // CHECK-NEXT: det.constant [0x7F800001, 1.0]
  %nan = arith.constant dense<[0x7F800001, 1.0]> : tensor<2xf32>
  // CHECK-NEXT: det.constant [0.0, -0.0]
  %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK-NEXT: det.constant [123456790.0, 1.0]
  %whole = arith.constant dense<[123456792.0, 1.0]> : tensor<2xf32>
  func.return %nan, %zeros, %whole : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
