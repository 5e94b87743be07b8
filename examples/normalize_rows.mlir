// Scales each row of %x to unit length, in place.
//
//   t81-run examples/normalize_rows.mlir --random 0 --size x=4x100 --check

func.func @main(%x: memref<?x?xf32>) {
  %rows = det.dim %x[0] : memref<?x?xf32>
  %columns = det.dim %x[1] : memref<?x?xf32>
  %zero = det.constant 0.0 : f32
  det.parallel %i < %rows {
    %total = det.for %k < %columns carry(%sum = %zero : f32) {
      %element = det.load %x[%i, %k] : memref<?x?xf32>
      %next = det.fma %element, %element, %sum : f32
      det.yield %next : f32
    }
    %length = det.sqrt %total : f32
    det.parallel %j < %columns {
      %element = det.load %x[%i, %j] : memref<?x?xf32>
      %scaled = det.divf %element, %length : f32
      det.store %scaled, %x[%i, %j] : memref<?x?xf32>
    }
  }
  func.return
}
