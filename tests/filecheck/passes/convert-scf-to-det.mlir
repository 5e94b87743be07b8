// RUN: t81-opt %s -p convert-scf-to-det -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// CHECK-LABEL: @main
// CHECK: det.assert value "expected a positive step, found {}" (%step)
// CHECK: %total = det.for [[TRIP:%\d+]] < {{%\d+}} carry(%sum = %zero : i32) {
// CHECK-NEXT: [[OFFSET:%\d+]] = det.muli [[TRIP]], %step
// CHECK-NEXT: %i = det.addi %start, [[OFFSET]]
// CHECK: %next = scf.if %is_odd
// CHECK: det.yield %next : i32
func.func @main(%x: memref<100xi32>, %start: index, %step: index) -> i32 {
  %stop = det.constant 100 : index
  %zero = det.constant 0 : i32
  %total = scf.for %i = %start to %stop step %step iter_args(%sum = %zero) -> (i32) {
    %element = det.load %x[%i] : memref<100xi32>
    %is_odd = det.trunci %element : i32 to i1
    %next = scf.if %is_odd -> (i32) {
      %more = det.addi %sum, %element : i32
      scf.yield %more : i32
    } else {
      scf.yield %sum : i32
    }
    scf.yield %next : i32
  }
  func.return %total : i32
}

// CHECK-LABEL: @from_zero_by_one
// CHECK-NOT: det.assert
// CHECK: det.for %i < %n {
// CHECK-NEXT: det.store %i, %x[%i]
func.func @from_zero_by_one(%x: memref<?xindex>, %n: index) {
  %zero = det.constant 0 : index
  %one = det.constant 1 : index
  scf.for %i = %zero to %n step %one {
    det.store %i, %x[%i] : memref<?xindex>
  }
  func.return
}
