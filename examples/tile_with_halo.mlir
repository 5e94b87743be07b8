// Adds samples 2i − 1 and 2i + 2 of each column, through a tile that a group fills together.
//
//   t81-run examples/tile_with_halo.mlir --random 0 --check
//   t81-opt examples/tile_with_halo.mlir -p det-group-copies

func.func @main(%image: memref<30x50xi32>, %sums: memref<15x50xi32>) {
  %c1 = det.constant 1 : index
  %c2 = det.constant 2 : index
  %c3 = det.constant 3 : index
  %c8 = det.constant 8 : index
  %c16 = det.constant 16 : index
  %c18 = det.constant 18 : index
  %c32 = det.constant 32 : index
  det.launch %gy < %c2, %gx < %c2 items(%y < %c8, %x < %c32) shared(%tile : memref<18x32xi32>) {
    %start = det.muli %gy, %c16 : index
    %top = det.subi %start, %c1 : index
    %left = det.muli %gx, %c32 : index
    det.group_for %r < %c18, %c < %c32 {
      %row = det.addi %top, %r : index
      %column = det.addi %left, %c : index
      %sample = det.load %image[%row, %column] clip : memref<30x50xi32>
      det.store %sample, %tile[%r, %c] : memref<18x32xi32>
    }
    det.barrier
    %first = det.muli %y, %c2 : index
    %last = det.addi %first, %c3 : index
    %above = det.load %tile[%first, %x] : memref<18x32xi32>
    %below = det.load %tile[%last, %x] : memref<18x32xi32>
    %sum = det.addi %above, %below : i32
    %rows_before = det.muli %gy, %c8 : index
    %i = det.addi %rows_before, %y : index
    %j = det.addi %left, %x : index
    det.store %sum, %sums[%i, %j] clip : memref<15x50xi32>
  }
  func.return
}
