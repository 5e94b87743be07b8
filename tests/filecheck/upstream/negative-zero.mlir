// REQUIRES: mlir
// RUN: %compare %s | filecheck %s

// CHECK: the same {{[1-9][0-9]*}} bytes
func.func @main(%out: memref<4xf32>)
    -> (tensor<1xf32>, tensor<2x3xf64>, tensor<2xf32>, tensor<0xf32>, f32) {
  %one = det.constant -0.0 : tensor<1xf32>
  %splat = det.constant -0.0 : tensor<2x3xf64>
  %mixed = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %none = arith.constant dense<> : tensor<0xf32>
  %scalar = det.constant -0.0 : f32
  %lanes = det.constant -0.0 : vector<4xf32>
  %first = det.constant 0 : index
  det.store %lanes, %out[%first] : memref<4xf32>, vector<4xf32>
  func.return %one, %splat, %mixed, %none, %scalar
      : tensor<1xf32>, tensor<2x3xf64>, tensor<2xf32>, tensor<0xf32>, f32
}
