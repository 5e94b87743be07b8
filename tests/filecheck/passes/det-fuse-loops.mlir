// RUN: t81-opt %s -p det-fuse-loops -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// CHECK-LABEL: @main
// CHECK-NEXT: det.constant
// CHECK-NEXT: det.parallel %j < %n {
// CHECK-NEXT:   %element = det.load %x[%j]
// CHECK-NEXT:   %square = det.mulf %element, %element
// CHECK-NEXT:   %root = det.sqrt %square
// CHECK-NEXT:   det.store %root, %y[%j]
// CHECK-NEXT: }
// CHECK-NEXT: func.return
func.func @main(%x: memref<8xf32>, %y: memref<8xf32>) {
  %n = det.constant 8 : index
  %squares = det.alloc() : memref<8xf32>
  det.parallel %i < %n {
    %element = det.load %x[%i] : memref<8xf32>
    %square = det.mulf %element, %element : f32
    det.store %square, %squares[%i] : memref<8xf32>
  }
  det.parallel %j < %n {
    %stored = det.load %squares[%j] : memref<8xf32>
    %root = det.sqrt %stored : f32
    det.store %root, %y[%j] : memref<8xf32>
  }
  func.return
}

// CHECK-LABEL: @reads_a_later_iteration
// CHECK: det.parallel %i
// CHECK: det.parallel %j
func.func @reads_a_later_iteration(%x: memref<9xindex>, %y: memref<8xindex>) {
  %n = det.constant 8 : index
  %one = det.constant 1 : index
  det.parallel %i < %n {
    det.store %i, %x[%i] : memref<9xindex>
  }
  det.parallel %j < %n {
    %next = det.addi %j, %one : index
    %element = det.load %x[%next] : memref<9xindex>
    det.store %element, %y[%j] : memref<8xindex>
  }
  func.return
}

// Fused, a fault of the second loop could come before one of the first.
// CHECK-LABEL: @first_loop_may_fault
// CHECK: det.parallel %i
// CHECK: det.parallel %j
func.func @first_loop_may_fault(%x: memref<?xindex>, %y: memref<?xindex>, %n: index) {
  det.parallel %i < %n {
    det.store %i, %x[%i] : memref<?xindex>
  }
  det.parallel %j < %n {
    det.store %j, %y[%j] : memref<?xindex>
  }
  func.return
}

// CHECK-LABEL: @other_grid
// CHECK: det.parallel %i < %eight
// CHECK: det.parallel %j < %nine
func.func @other_grid(%x: memref<8xindex>, %y: memref<9xindex>) {
  %eight = det.constant 8 : index
  %nine = det.constant 9 : index
  det.parallel %i < %eight {
    det.store %i, %x[%i] : memref<8xindex>
  }
  det.parallel %j < %nine {
    det.store %j, %y[%j] : memref<9xindex>
  }
  func.return
}
