// A linear layer with ternary weights, which are stored five to a byte.
//
//   t81-run examples/trit_linear.mlir --random 0 --check

func.func @main(%x: tensor<2x40xi8>, %raw: tensor<3x40xi8>) -> tensor<2x3xi32> {
  %n = arith.constant 40 : index
  // A remainder by two has its dividend's sign, so it is a trit.
  %two = arith.constant dense<2> : tensor<3x40xi8>
  %trits = arith.remsi %raw, %two : tensor<3x40xi8>
  %stored = trit.pack %trits {packing = "base243"} : tensor<3x40xi8> -> tensor<3x8xui8>

  %w = trit.repack %stored length %n {from = "base243", to = "canonical"}
      : tensor<3x8xui8> -> tensor<3x10xui8>
  %y = trit.matmul %x, %w : tensor<2x40xi8>, tensor<3x10xui8> -> tensor<2x3xi32>
  func.return %y : tensor<2x3xi32>
}
