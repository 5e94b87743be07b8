// Gives one buffer twice, and an argument back.
func.func @aliases(%x: tensor<?xf32>, %at: index)
    -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, f32, i1) {
  %twice = arith.addf %x, %x : tensor<?xf32>
  %buffer = det.open %twice : tensor<?xf32>
  %element = det.load %buffer[%at] : memref<?xf32>, f32
  %is_number = arith.cmpf ord, %element, %element : f32
  func.return %twice, %twice, %x, %element, %is_number
      : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, f32, i1
}

// Its name is that of a type in the header.
func.func @status(%from: memref<?xi32>, %to: memref<?xi32>) {
  %count = det.dim %to[0] : memref<?xi32>
  det.parallel %i < %count {
    %element = det.load %from[%i] : memref<?xi32>, i32
    det.store %element, %to[%i] : memref<?xi32>, i32
  }
  func.return
}

func.func @product(%a: tensor<1x?xi8>, %b: tensor<?x64xi8>) -> tensor<1x64xi32> {
  %c = ace.matmul %a, %b : tensor<1x?xi8>, tensor<?x64xi8> -> tensor<1x64xi32>
  func.return %c : tensor<1x64xi32>
}
