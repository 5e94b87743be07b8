// Sums each row's squares in order, and writes the rows, divided by their lengths, as columns.
func.func @main(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  %rows = det.dim %x[0] : memref<?x?xf32>
  %columns = det.dim %x[1] : memref<?x?xf32>
  %zero = det.constant 0.0 : f32
  det.parallel %i < %rows {
    %total = det.for %k < %columns carry(%sum = %zero : f32) {
      %element = det.load %x[%i, %k] : memref<?x?xf32>
      %square = det.mulf %element, %element : f32
      %next = det.addf %sum, %square : f32
      det.yield %next : f32
    }
    %length = det.sqrt %total : f32
    det.parallel %j < %columns {
      %element = det.load %x[%i, %j] : memref<?x?xf32>
      %scaled = det.divf %element, %length : f32
      det.store %scaled, %y[%j, %i] : memref<?x?xf32>
    }
  }
  return
}
