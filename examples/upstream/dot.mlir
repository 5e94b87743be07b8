// A function that mlir-runner can call as it stands. In MXFP4, 0.3 is 0.25 and 5 is 4.

func.func @main() -> f32 {
  %a = arith.constant dense<0.3> : tensor<1x64xf32>
  %b = arith.constant dense<5.0> : tensor<64x1xf32>
  %qa = mx.quantize %a : tensor<1x64xf32> -> !mx.tensor<1x64xmxfp4, axis = 1>
  %qb = mx.quantize %b : tensor<64x1xf32> -> !mx.tensor<64x1xmxfp4, axis = 0>
  %c = mx.matmul %qa, %qb
      : !mx.tensor<1x64xmxfp4, axis = 1>, !mx.tensor<64x1xmxfp4, axis = 0> -> tensor<1x1xf32>
  %buffer = det.open %c : tensor<1x1xf32>
  %first = det.constant 0 : index
  %dot = det.load %buffer[%first, %first] : memref<1x1xf32>, f32
  func.return %dot : f32
}
