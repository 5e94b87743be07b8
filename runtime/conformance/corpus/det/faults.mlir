// Each iteration can fault in three ways. The fault of the lowest iteration is the program's.
func.func @main(%table: memref<?xi32>, %places: memref<?xi32>, %divisors: memref<?xi32>,
                %shifts: memref<?xi32>, %width: index) -> memref<?x?xi32> {
  %count = det.dim %places[0] : memref<?xi32>
  %first = det.constant 0 : index
  %results = det.alloc(%count, %width) : memref<?x?xi32>
  det.parallel %i < %count {
    %place = det.load %places[%i] : memref<?xi32>
    %at = arith.index_cast %place : i32 to index
    %entry = det.load %table[%at] : memref<?xi32>
    %divisor = det.load %divisors[%i] : memref<?xi32>
    %quotient = arith.divsi %entry, %divisor : i32
    %shift = det.load %shifts[%i] : memref<?xi32>
    %shifted = arith.shli %quotient, %shift : i32
    det.store %shifted, %results[%i, %first] : memref<?x?xi32>
  }
  return %results : memref<?x?xi32>
}
