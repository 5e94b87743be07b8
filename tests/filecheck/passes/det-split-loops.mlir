// RUN: t81-opt %s -p det-split-loops -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// CHECK-LABEL: @main
// CHECK: det.parallel
// CHECK-NEXT: [[SUMS:%\d+]] = det.alloc() : memref<32xf32>
// CHECK-NEXT: [[ROOTS:%\d+]] = det.alloc() : memref<32xf32>
// CHECK: det.parallel
// CHECK: [[SUM:%\d+]] = det.reduce addf tree
// CHECK-NEXT: det.store [[SUM]], [[SUMS]]
// CHECK: det.parallel
// CHECK-NEXT: det.load [[SUMS]]
// CHECK-NEXT: [[ROOT:%\d+]] = det.sqrt
// CHECK-NEXT: det.store [[ROOT]], [[ROOTS]]
// CHECK: det.parallel
// CHECK: det.load [[ROOTS]]
// CHECK-NOT: det.reduce
// CHECK: det.divf {{.*}} : vector<4xf32>
func.func @main(%x: memref<33x4xf32>, %y: memref<33x4xf32>) {
  %zero = det.constant 0 : index
  %rows = det.constant 33 : index
  det.parallel %i < %rows {
    %row = det.load %x[%i, %zero] : memref<33x4xf32>, vector<4xf32>
    %squares = det.mulf %row, %row : vector<4xf32>
    %sum = det.reduce addf tree %squares : vector<4xf32>
    %norm = det.sqrt %sum : f32
    %norms = det.broadcast %norm : vector<4xf32>
    %unit = det.divf %row, %norms : vector<4xf32>
    det.store %unit, %y[%i, %zero] : memref<33x4xf32>, vector<4xf32>
  }
  func.return
}

// CHECK-LABEL: @in_place
// CHECK-NOT: det.alloc
// CHECK: det.parallel %i < %rows
func.func @in_place(%x: memref<33x4xf32>) {
  %zero = det.constant 0 : index
  %rows = det.constant 33 : index
  det.parallel %i < %rows {
    %row = det.load %x[%i, %zero] : memref<33x4xf32>, vector<4xf32>
    %sum = det.reduce addf tree %row : vector<4xf32>
    det.store %sum, %x[%i, %zero] : memref<33x4xf32>
  }
  func.return
}

// CHECK-LABEL: @may_fault
// CHECK-NOT: det.alloc
// CHECK: det.parallel %i < %rows
func.func @may_fault(%x: memref<33x4xf32>, %y: memref<33xf32>, %rows: index) {
  %zero = det.constant 0 : index
  det.parallel %i < %rows {
    %row = det.load %x[%i, %zero] : memref<33x4xf32>, vector<4xf32>
    %sum = det.reduce addf tree %row : vector<4xf32>
    det.store %sum, %y[%i] : memref<33xf32>
  }
  func.return
}
