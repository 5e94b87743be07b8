// relu(x @ w.T + bias), in the form that PyTorch's Linear takes on its way through linalg.

#matrix = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (j)>

func.func @main(%x: tensor<?x64xf32>, %w: tensor<16x64xf32>, %bias: tensor<16xf32>)
    -> tensor<?x16xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %room = tensor.empty() : tensor<64x16xf32>
  %wt = linalg.transpose ins(%w : tensor<16x64xf32>) outs(%room : tensor<64x16xf32>)
      permutation = [1, 0]
  %rows = tensor.dim %x, %c0 : tensor<?x64xf32>
  %empty = tensor.empty(%rows) : tensor<?x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x16xf32>) -> tensor<?x16xf32>
  %product = linalg.matmul ins(%x, %wt : tensor<?x64xf32>, tensor<64x16xf32>)
      outs(%zeros : tensor<?x16xf32>) -> tensor<?x16xf32>
  %y = linalg.generic
      {indexing_maps = [#matrix, #row, #matrix], iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<?x16xf32>, tensor<16xf32>) outs(%empty : tensor<?x16xf32>) {
  ^bb0(%p: f32, %b: f32, %unused: f32):
    %sum = arith.addf %p, %b : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<?x16xf32>
  func.return %y : tensor<?x16xf32>
}
