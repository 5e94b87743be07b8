// RUN: t81-opt %s -p det-thread-loops -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// The estimate is the count times the body's four ops, with its implicit `det.yield`.
// CHECK-LABEL: @main
// CHECK: [[OPS:%\d+]] = det.constant 4 : index
// CHECK: [[WORK:%\d+]] = det.muli %n, [[OPS]]
// CHECK: det.parallel %i < %n threads([[WORK]]) {
func.func @main(%x: memref<16xf32>, %n: index) {
  det.parallel %i < %n {
    %element = det.load %x[%i] : memref<16xf32>
    %square = det.mulf %element, %element : f32
    det.store %square, %x[%i] : memref<16xf32>
  }
  func.return
}

// CHECK-LABEL: @small
// CHECK: det.parallel %i < %n {
func.func @small(%x: memref<100xindex>) {
  %n = det.constant 100 : index
  det.parallel %i < %n {
    det.store %i, %x[%i] : memref<100xindex>
  }
  func.return
}

// The program's own request does not stand in for a proof.
// CHECK-LABEL: @scatter
// CHECK: det.parallel %i < %n {
func.func @scatter(%places: memref<?xindex>, %x: memref<?xindex>, %n: index) {
  det.parallel %i < %n threads(%n) {
    %place = det.load %places[%i] : memref<?xindex>
    det.store %i, %x[%place] : memref<?xindex>
  }
  func.return
}

// CHECK-LABEL: @distinct_arguments
// CHECK: det.parallel %i < %n threads(
func.func @distinct_arguments(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) {
  det.parallel %i < %n {
    %element = det.load %x[%i] : memref<?xf32>
    det.store %element, %y[%i] : memref<?xf32>
  }
  func.return
}

// CHECK-LABEL: @overlapping_arguments
// CHECK: det.parallel %i < %n {
func.func @overlapping_arguments(%x: memref<?xf32>, %y: memref<?xf32>, %n: index) attributes {det.arguments_may_overlap} {
  det.parallel %i < %n {
    %element = det.load %x[%i] : memref<?xf32>
    det.store %element, %y[%i] : memref<?xf32>
  }
  func.return
}
