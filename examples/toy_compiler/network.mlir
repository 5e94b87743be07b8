!matrix = tensor<?x?xf32>

func.func @main(%x: !matrix, %first: !matrix, %second: !matrix) -> !matrix {
  %hidden = toy.dense "mxfp4" %x, %first : !matrix, !matrix -> !matrix
  %y = toy.dense "bf16" %hidden, %second : !matrix, !matrix -> !matrix
  func.return %y : !matrix
}
