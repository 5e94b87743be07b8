// Quantizes activations to MXINT8 and weights to MXFP4, both in blocks along K, and multiplies.
//
//   t81-run examples/mx_matmul.mlir --random 0 --check

!activations = !mx.tensor<32x128xmxint8, axis = 1>
!weights = !mx.tensor<128x32xmxfp4, axis = 0>

func.func @main(%a: tensor<32x128xf32>, %b: tensor<128x32xf32>) -> tensor<32x32xf32> {
  %qa = mx.quantize %a : tensor<32x128xf32> -> !activations
  %qb = mx.quantize %b : tensor<128x32xf32> -> !weights
  %c = mx.matmul %qa, %qb : !activations, !weights -> tensor<32x32xf32>
  func.return %c : tensor<32x32xf32>
}
