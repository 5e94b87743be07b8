// REQUIRES: mlir
// RUN: mlir-opt %s --mlir-print-op-generic | t81-opt -p 'convert-linalg-to-mx{format=mxfp4}' -o %t
// RUN: %compare %t | filecheck %s

// CHECK: the same {{[1-9][0-9]*}} bytes
func.func @main(%a: tensor<3x40xf16>, %b: tensor<40x5xf16>, %c: tensor<3x5xf32>,
    %scales: tensor<3x5xf32>) -> (tensor<3x5xf32>, tensor<3x5xf8E4M3FN>) {
  %d = linalg.matmul ins(%a, %b : tensor<3x40xf16>, tensor<40x5xf16>)
      outs(%c : tensor<3x5xf32>) -> tensor<3x5xf32>
  %e = arith.scaling_truncf %d, %scales toward_zero
      : tensor<3x5xf32>, tensor<3x5xf32> to tensor<3x5xf8E4M3FN>
  func.return %d, %e : tensor<3x5xf32>, tensor<3x5xf8E4M3FN>
}
