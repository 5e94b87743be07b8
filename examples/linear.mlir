// A linear layer whose weight is already MXFP4, stored as [outputs, inputs].
//
//   t81-run examples/linear.mlir --random 0 --size x=2x32 --size w=3x32 --check

!activations = !mx.tensor<?x?xmxint8, axis = 1>
!weight = !mx.tensor<?x?xmxfp4, axis = 1>
!transposed = !mx.tensor<?x?xmxfp4, axis = 0>

func.func @main(%x: tensor<?x?xf32>, %w: !weight) -> tensor<?x?xf32> {
  %a = mx.quantize %x : tensor<?x?xf32> -> !activations
  %b = mx.transpose %w : !weight -> !transposed
  %y = mx.matmul %a, %b : !activations, !transposed -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}
