// RUN: t81-opt %s -p convert-mx-to-det -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

!rows = !mx.tensor<2x40xmxfp4, axis = 1>
!columns = !mx.tensor<40x2xmxfp4, axis = 0>

// CHECK-LABEL: @main(%x: tensor<2x40xf32>) -> (tensor<2x2xf32>, tensor<2x40xf32>)
func.func @main(%x: tensor<2x40xf32>) -> (tensor<2x2xf32>, tensor<2x40xf32>) {
  // A block is one vector, and `clip` pads the short one with zeros.
  // CHECK: [[CODES:%\d+]] = det.alloc() : memref<2x2x16xi8>
  // CHECK-NEXT: [[SCALES:%\d+]] = det.alloc() : memref<2x2xi8>
  // CHECK: det.parallel
  // CHECK: det.load {{.*}} clip {{.*}} vector<32xf32>
  // CHECK: det.reduce maxsi tree
  // CHECK: det.store {{%\d+}}, [[CODES]]{{.*}} vector<16xi8>
  // CHECK: %a = det.seal() [[CODES]], [[SCALES]]
  %a = mx.quantize %x : tensor<2x40xf32> -> !rows

  // CHECK-NOT: det.alloc
  // CHECK: %b = det.seal() [[CODES]], [[SCALES]]
  %b = mx.transpose %a : !rows -> !columns

  // CHECK-NOT: det.assert
  // CHECK: det.contract round 32 (mxfp4, mxfp4)
  %c = mx.matmul %a, %b : !rows, !columns -> tensor<2x2xf32>

  // CHECK: det.parallel
  // CHECK: det.store {{.*}} clip : memref<2x40xf32>, vector<32xf32>
  // CHECK: %y = det.seal()
  %y = mx.dequantize %a : !rows -> tensor<2x40xf32>
  func.return %c, %y : tensor<2x2xf32>, tensor<2x40xf32>
}

// CHECK-LABEL: @dynamic_nvfp4
// CHECK: det.assert shape "expected a right side
// CHECK: det.contract round 16 (nvfp4, nvfp4)
// CHECK: [[BOTH_SCALES:%\d+]] = det.mulf
// CHECK: det.parallel
// CHECK: det.mulf {{%\d+}}, [[BOTH_SCALES]] : f32
func.func @dynamic_nvfp4(%a: !mx.tensor<?x?xnvfp4, axis = 1>, %b: !mx.tensor<?x?xnvfp4, axis = 0>) -> tensor<?x?xf32> {
  %c = mx.matmul %a, %b : !mx.tensor<?x?xnvfp4, axis = 1>, !mx.tensor<?x?xnvfp4, axis = 0> -> tensor<?x?xf32>
  func.return %c : tensor<?x?xf32>
}
