// RUN: t81-opt %s -p 'convert-linalg-to-mx{format=mxfp4 lhs_format=mxint8}' | filecheck %s

// The transpose moves no data, and an accumulator of zeros is not added.
// CHECK-LABEL: func.func @linear
// CHECK-NEXT: %[[X:.*]] = mx.quantize %x {{.*}}!mx.tensor<4x64xmxint8, axis = 1>
// CHECK-NEXT: %[[W:.*]] = mx.quantize %w {{.*}}!mx.tensor<8x64xmxfp4, axis = 1>
// CHECK-NEXT: %[[T:.*]] = mx.transpose %[[W]]
// CHECK-NEXT: %y = mx.matmul %[[X]], %[[T]]
// CHECK-NEXT: func.return %y
func.func @linear(%x: tensor<4x64xf32>, %w: tensor<8x64xbf16>) -> tensor<4x8xf32> {
  %room = tensor.empty() : tensor<64x8xbf16>
  %t = linalg.transpose ins(%w : tensor<8x64xbf16>) outs(%room : tensor<64x8xbf16>)
      permutation = [1, 0]
  %zeros = tensor.empty() : tensor<4x8xf32>
  %y = linalg.matmul ins(%x, %t : tensor<4x64xf32>, tensor<64x8xbf16>)
      outs(%zeros : tensor<4x8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}
