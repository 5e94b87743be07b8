// An MXINT8 matrix product written in ACE instructions, with the bits of `mx.matmul` under `ace`.
// The arguments are codes, A [M, K] and B [K, N], with E8M0 scales [M, K/32] and [K/32, N].
//
//   t81-run examples/ace_mxint8.mlir --random 0 --check \
//     --size a=40x64 --size a_scales=40x2 --size b=64x50 --size b_scales=2x50

!bytes = tensor<?x?xui8>
!panels = memref<?x?xi8>

func.func @main(%a: !bytes, %a_scales: !bytes, %b: !bytes, %b_scales: !bytes) -> tensor<?x?xf32> {
  %c1 = det.constant 1 : index
  %c2 = det.constant 2 : index
  %c8 = det.constant 8 : index
  %c16 = det.constant 16 : index
  %c31 = det.constant 31 : index
  %c32 = det.constant 32 : index
  %c64 = det.constant 64 : index
  %c512 = det.constant 512 : index
  %one_byte = det.constant 8 : vector<16xi32>

  %m = det.dim %a[0] : !bytes
  %k = det.dim %a[1] : !bytes
  %b_k = det.dim %b[0] : !bytes
  %n = det.dim %b[1] : !bytes
  %fits = det.cmpi eq, %k, %b_k : index
  det.assert shape "expected {} rows on the right, found {}" (%k, %b_k) %fits : i1

  // A panel is 16 rows of A or 16 columns of B: 512 bytes for each block of 32 along K, and then
  // a strip of 16 scales for each block.
  %a_packed = ace.pack %a scales(%a_scales : !bytes) {axis = 1} : !bytes -> tensor<?x?xi8>
  %b_packed = ace.pack %b scales(%b_scales : !bytes) {axis = 0} : !bytes -> tensor<?x?xi8>
  %a_panels = det.open %a_packed : tensor<?x?xi8>
  %b_panels = det.open %b_packed : tensor<?x?xi8>
  %blocks = det.dim %a_scales[1] : !bytes
  %strips = det.muli %blocks, %c512 : index

  // Each iteration owns 32 x 32 results, which is two panels of each side and four tiles.
  %c = det.alloc(%m, %n) : memref<?x?xf32>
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

    %sum00, %sum01, %sum10, %sum11 = det.for %block < %blocks carry(
        %s00 = %zero00 : !ace.tile, %s01 = %zero01 : !ace.tile,
        %s10 = %zero10 : !ace.tile, %s11 = %zero11 : !ace.tile) {
      // The BSR has a dword for each row and column, whose byte g belongs to group g. Panel 0
      // of each side takes group 0, and panel 1 group 1. A panel past the last reads as zeros.
      %into_strips = det.muli %block, %c16 : index
      %strip = det.addi %strips, %into_strips : index
      %a0_strip = det.load %a_panels[%i0, %strip] clip : !panels, vector<16xi8>
      %a1_strip = det.load %a_panels[%i1, %strip] clip : !panels, vector<16xi8>
      %b0_strip = det.load %b_panels[%j0, %strip] clip : !panels, vector<16xi8>
      %b1_strip = det.load %b_panels[%j1, %strip] clip : !panels, vector<16xi8>
      %a0_group = det.extui %a0_strip : vector<16xi8> to vector<16xi32>
      %a1_wide = det.extui %a1_strip : vector<16xi8> to vector<16xi32>
      %a1_group = det.shli %a1_wide, %one_byte : vector<16xi32>
      %a_groups = det.ori %a0_group, %a1_group : vector<16xi32>
      %a_half = det.bitcast %a_groups : vector<16xi32> to vector<64xi8>
      %b0_group = det.extui %b0_strip : vector<16xi8> to vector<16xi32>
      %b1_wide = det.extui %b1_strip : vector<16xi8> to vector<16xi32>
      %b1_group = det.shli %b1_wide, %one_byte : vector<16xi32>
      %b_groups = det.ori %b0_group, %b1_group : vector<16xi32>
      %b_half = det.bitcast %b_groups : vector<16xi32> to vector<64xi8>
      %bsr = ace.bsrmovf %a_half, %b_half

      // Eight steps of four elements share those scales.
      %start = det.muli %block, %c512 : index
      %done00, %done01, %done10, %done11 = det.for %step < %c8 carry(
          %t00 = %s00 : !ace.tile, %t01 = %s01 : !ace.tile,
          %t10 = %s10 : !ace.tile, %t11 = %s11 : !ace.tile) {
        %into_block = det.muli %step, %c64 : index
        %at = det.addi %start, %into_block : index
        %a0 = det.load %a_panels[%i0, %at] clip : !panels, vector<64xi8>
        %a1 = det.load %a_panels[%i1, %at] clip : !panels, vector<64xi8>
        %b0 = det.load %b_panels[%j0, %at] clip : !panels, vector<64xi8>
        %b1 = det.load %b_panels[%j1, %at] clip : !panels, vector<64xi8>
        %next00 = ace.top4mxbssps %t00, %a0, %b0, %bsr {a_group = 0, b_group = 0}
        %next01 = ace.top4mxbssps %t01, %a0, %b1, %bsr {a_group = 0, b_group = 1}
        %next10 = ace.top4mxbssps %t10, %a1, %b0, %bsr {a_group = 1, b_group = 0}
        %next11 = ace.top4mxbssps %t11, %a1, %b1, %bsr {a_group = 1, b_group = 1}
        det.yield %next00, %next01, %next10, %next11 : !ace.tile, !ace.tile, !ace.tile, !ace.tile
      }
      det.yield %done00, %done01, %done10, %done11 : !ace.tile, !ace.tile, !ace.tile, !ace.tile
    }

    // Tiles leave row by row. `clip` drops what lies outside the result.
    %top = det.muli %i, %c32 : index
    %column0 = det.muli %j, %c32 : index
    %column1 = det.addi %column0, %c16 : index
    det.for %line < %c16 {
      %index = det.index_cast %line : index to i32
      %row0 = det.addi %top, %line : index
      %row1 = det.addi %row0, %c16 : index
      %out00 = ace.tilemovrow_read %sum00, %index : vector<16xf32>
      %out01 = ace.tilemovrow_read %sum01, %index : vector<16xf32>
      %out10 = ace.tilemovrow_read %sum10, %index : vector<16xf32>
      %out11 = ace.tilemovrow_read %sum11, %index : vector<16xf32>
      det.store %out00, %c[%row0, %column0] clip : memref<?x?xf32>, vector<16xf32>
      det.store %out01, %c[%row0, %column1] clip : memref<?x?xf32>, vector<16xf32>
      det.store %out10, %c[%row1, %column0] clip : memref<?x?xf32>, vector<16xf32>
      det.store %out11, %c[%row1, %column1] clip : memref<?x?xf32>, vector<16xf32>
    }
  }
  %result = det.seal(%m, %n) %c : memref<?x?xf32> to tensor<?x?xf32>
  func.return %result : tensor<?x?xf32>
}
