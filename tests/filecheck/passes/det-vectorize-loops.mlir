// RUN: t81-opt %s -p 'det-vectorize-loops{%avx2}' -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits
// RUN: t81-opt %s -p 'det-vectorize-loops{%baseline}' | filecheck %s --check-prefix=NARROW

// Columns go across the lanes, and each is still summed in order. A scalar loop takes the rest.
// CHECK-LABEL: @main
// CHECK: det.parallel
// CHECK: det.for {{.*}} carry({{.*}} : vector<8xf32>)
// CHECK: det.load %x{{.*}} vector<8xf32>
// CHECK: det.addf {{.*}} : vector<8xf32>
// CHECK: det.parallel
// CHECK: det.addf %sum, %element : f32
// NARROW-LABEL: @main
// NARROW: det.addf {{.*}} : vector<4xf32>
func.func @main(%x: memref<3x67xf32>, %sums: memref<67xf32>) {
  %rows = det.constant 3 : index
  %columns = det.constant 67 : index
  %zero = det.constant 0.0 : f32
  det.parallel %j < %columns {
    %total = det.for %i < %rows carry(%sum = %zero : f32) {
      %element = det.load %x[%i, %j] : memref<3x67xf32>
      %next = det.addf %sum, %element : f32
      det.yield %next : f32
    }
    det.store %total, %sums[%j] : memref<67xf32>
  }
  func.return
}

// Both rows share one load of %y, and no loop is left.
// CHECK-LABEL: @register_tile
// CHECK-NOT: det.parallel
// CHECK: [[RIGHT:%\w+]] = det.load %y{{.*}} vector<16xf32>
// CHECK-NOT: det.load %y
// CHECK: det.mulf {{%\w+}}, [[RIGHT]] : vector<16xf32>
// CHECK-NOT: det.load %y
// CHECK: det.mulf {{%\w+}}, [[RIGHT]] : vector<16xf32>
func.func @register_tile(%x: memref<2xf32>, %y: memref<16xf32>, %outer: memref<2x16xf32>) {
  %rows = det.constant 2 : index
  %columns = det.constant 16 : index
  det.parallel %i < %rows, %j < %columns {
    %left = det.load %x[%i] : memref<2xf32>
    %right = det.load %y[%j] : memref<16xf32>
    %product = det.mulf %left, %right : f32
    det.store %product, %outer[%i, %j] : memref<2x16xf32>
  }
  func.return
}

// CHECK-LABEL: @strided
// CHECK-NOT: vector<
// CHECK: func.return
func.func @strided(%x: memref<?x?xf32>, %diagonal: memref<?xf32>, %n: index) {
  det.parallel %i < %n {
    %element = det.load %x[%i, %i] : memref<?x?xf32>
    det.store %element, %diagonal[%i] : memref<?xf32>
  }
  func.return
}

// CHECK-LABEL: @dependent
// CHECK-NOT: vector<
// CHECK: func.return
func.func @dependent(%x: memref<?xf32>, %n: index) {
  %one = det.constant 1 : index
  det.parallel %i < %n {
    %next = det.addi %i, %one : index
    %element = det.load %x[%i] : memref<?xf32>
    det.store %element, %x[%next] : memref<?xf32>
  }
  func.return
}

// CHECK-LABEL: @one_lane_may_fault
// CHECK-NOT: vector<
// CHECK: func.return
func.func @one_lane_may_fault(%x: memref<?xi32>, %dividend: i32, %n: index) {
  det.parallel %i < %n {
    %divisor = det.load %x[%i] : memref<?xi32>
    %quotient = det.divsi %dividend, %divisor : i32
    det.store %quotient, %x[%i] : memref<?xi32>
  }
  func.return
}
