// RUN: t81-opt %s | filecheck %s
// RUN: %roundtrip

// CHECK-LABEL: @scalars
func.func @scalars() {
  // CHECK-NEXT: 0xff800000 : f32
  %infinity = arith.constant 0xFF800000 : f32
  // CHECK-NEXT: 0xffc00123 : f32
  %payload = arith.constant 0xFFC00123 : f32
  // CHECK-NEXT: constant -0.000000e+00 : f32
  %zero = arith.constant -0 : f32
  // CHECK-NEXT: 1.23456792e+08 : f32
  %whole = arith.constant 123456792.0 : f32
  // CHECK-NEXT: 3.0000000000000004e-01 : f64
  %double = arith.constant 0.30000000000000004 : f64
  // CHECK-NEXT: 6.000000e+00 : f4E2M1FN
  %largest = arith.constant 5.5 : f4E2M1FN
  func.return
}

// CHECK-LABEL: @dense
func.func @dense() {
  // CHECK-NEXT: dense<"0x0000807F0000803F"> : tensor<2xf32>
  %infinity = arith.constant dense<[0x7F800000, 1.0]> : tensor<2xf32>
  // CHECK-NEXT: dense<{{\[\[}}1.000000e+00], [1.23456792e+08]]> : tensor<2x1xf32>
  %finite = arith.constant dense<[[0x3F800000], [123456792.0]]> : tensor<2x1xf32>
  // CHECK-NEXT: dense<"0x0000000000000080"> : tensor<2xf32>
  %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK-NEXT: dense<"0x0100807F"> : tensor<200xf32>
  %signalling = arith.constant dense<0x7F800001> : tensor<200xf32>
  // CHECK-NEXT: dense<"0x017CFFFF"> : vector<2xf16>
  %halves = arith.constant dense<[0x7C01, 0xFFFF]> : vector<2xf16>
  // CHECK-NEXT: dense<"0x7DFE"> : tensor<2xf8E5M2>
  %narrow = arith.constant dense<[0x7D, 0xFE]> : tensor<2xf8E5M2>
  // CHECK-NEXT: dense<"0x00000000000000000000000000000080"> : tensor<2xcomplex<f32>>
  %complex = arith.constant dense<[(0.0, 0.0), (0.0, -0.0)]> : tensor<2xcomplex<f32>>
  // CHECK-NEXT: dense<[16, -1]> : tensor<2xi8>
  %integers = arith.constant dense<[0x10, 255]> : tensor<2xi8>
  // CHECK-NEXT: dense<> : tensor<0xf32>
  %empty = arith.constant dense<> : tensor<0xf32>
  func.return
}

// CHECK: attributes {floats = array<f32: 0x7F800001, -0.000000e+00, 1.500000e+00>, none = array<f32>}
func.func private @arrays() attributes {floats = array<f32: 0x7F800001, -0.0, 0x3FC00000>, none = array<f32>}
