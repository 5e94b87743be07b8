// An MXFP8 product for any number of rows, with the weight stored as [outputs, inputs].
// K is nine and a half blocks, so the kernel's second step along K is a short one.
//
//   t81-run examples/mx_kernel.mlir --random 0 --size x=5x304 --check
//
// The same bits, as a kernel for a5:
//
//   t81-opt examples/mx_kernel.mlir -p convert-mx-to-pto -o mx_kernel.pto

!activations = !mx.tensor<?x304xmxfp8_e5m2, axis = 1>
!weight = !mx.tensor<200x304xmxfp8_e4m3, axis = 1>
!transposed = !mx.tensor<304x200xmxfp8_e4m3, axis = 0>

func.func @linear(%x: !activations, %w: !weight) -> tensor<?x200xf32> {
  %b = mx.transpose %w : !weight -> !transposed
  %y = mx.matmul %x, %b : !activations, !transposed -> tensor<?x200xf32>
  func.return %y : tensor<?x200xf32>
}
