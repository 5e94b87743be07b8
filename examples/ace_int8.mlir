// An int8 matrix product written in ACE instructions, with the bits of `ace.matmul`.
//
//   t81-run examples/ace_int8.mlir --random 0 --size a=40x64 --size b=64x50 --check

!panels = memref<?x?xi8>

func.func @main(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>) -> tensor<?x?xi32> {
  %c1 = det.constant 1 : index
  %c2 = det.constant 2 : index
  %c16 = det.constant 16 : index
  %c31 = det.constant 31 : index
  %c32 = det.constant 32 : index
  %c64 = det.constant 64 : index

  %m = det.dim %a[0] : tensor<?x?xi8>
  %k = det.dim %a[1] : tensor<?x?xi8>
  %b_k = det.dim %b[0] : tensor<?x?xi8>
  %n = det.dim %b[1] : tensor<?x?xi8>
  %fits = det.cmpi eq, %k, %b_k : index
  det.assert shape "expected {} rows on the right, found {}" (%k, %b_k) %fits : i1

  // A panel is 16 rows of A or 16 columns of B. Each 64 bytes of it hold four steps of K.
  %a_packed = ace.pack %a {axis = 1} : tensor<?x?xi8> -> tensor<?x?xi8>
  %b_packed = ace.pack %b {axis = 0} : tensor<?x?xi8> -> tensor<?x?xi8>
  %a_panels = det.open %a_packed : tensor<?x?xi8>
  %b_panels = det.open %b_packed : tensor<?x?xi8>
  %bytes = det.dim %a_panels[1] : !panels
  %steps = det.divui %bytes, %c64 : index

  // Each iteration owns 32 x 32 results, which is two panels of each side and four tiles.
  %c = det.alloc(%m, %n) : memref<?x?xi32>
  %m_up = det.addi %m, %c31 : index
  %n_up = det.addi %n, %c31 : index
  %down = det.divui %m_up, %c32 : index
  %across = det.divui %n_up, %c32 : index
  det.parallel %i < %down, %j < %across {
    %i0 = det.muli %i, %c2 : index
    %i1 = det.addi %i0, %c1 : index
    %j0 = det.muli %j, %c2 : index
    %j1 = det.addi %j0, %c1 : index
    %zero00 = ace.tilezero
    %zero01 = ace.tilezero
    %zero10 = ace.tilezero
    %zero11 = ace.tilezero

    // Four loads feed four outer products. With `clip`, a panel past the last reads as zeros.
    %sum00, %sum01, %sum10, %sum11 = det.for %step < %steps carry(
        %t00 = %zero00 : !ace.tile, %t01 = %zero01 : !ace.tile,
        %t10 = %zero10 : !ace.tile, %t11 = %zero11 : !ace.tile) {
      %at = det.muli %step, %c64 : index
      %a0 = det.load %a_panels[%i0, %at] clip : !panels, vector<64xi8>
      %a1 = det.load %a_panels[%i1, %at] clip : !panels, vector<64xi8>
      %b0 = det.load %b_panels[%j0, %at] clip : !panels, vector<64xi8>
      %b1 = det.load %b_panels[%j1, %at] clip : !panels, vector<64xi8>
      %next00 = ace.top4bssd %t00, %a0, %b0
      %next01 = ace.top4bssd %t01, %a0, %b1
      %next10 = ace.top4bssd %t10, %a1, %b0
      %next11 = ace.top4bssd %t11, %a1, %b1
      det.yield %next00, %next01, %next10, %next11 : !ace.tile, !ace.tile, !ace.tile, !ace.tile
    }

    // Tiles leave row by row. `clip` drops what lies outside the result.
    %top = det.muli %i, %c32 : index
    %column0 = det.muli %j, %c32 : index
    %column1 = det.addi %column0, %c16 : index
    det.for %line < %c16 {
      %index = det.index_cast %line : index to i32
      %row0 = det.addi %top, %line : index
      %row1 = det.addi %row0, %c16 : index
      %out00 = ace.tilemovrow_read %sum00, %index : vector<16xi32>
      %out01 = ace.tilemovrow_read %sum01, %index : vector<16xi32>
      %out10 = ace.tilemovrow_read %sum10, %index : vector<16xi32>
      %out11 = ace.tilemovrow_read %sum11, %index : vector<16xi32>
      det.store %out00, %c[%row0, %column0] clip : memref<?x?xi32>, vector<16xi32>
      det.store %out01, %c[%row0, %column1] clip : memref<?x?xi32>, vector<16xi32>
      det.store %out10, %c[%row1, %column0] clip : memref<?x?xi32>, vector<16xi32>
      det.store %out11, %c[%row1, %column1] clip : memref<?x?xi32>, vector<16xi32>
    }
  }
  %result = det.seal(%m, %n) %c : memref<?x?xi32> to tensor<?x?xi32>
  func.return %result : tensor<?x?xi32>
}
