// RUN: t81-opt %s -p det-group-copies,det-simplify 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix REMARK < %t

// CHECK-LABEL: func.func @proved
// CHECK: det.launch
// CHECK-NOT: scf.if
// CHECK: det.group_load %rows[%g, %{{.*}}] to %tile[] : memref<?x512xi32>, memref<512xi32>
// CHECK-NOT: det.load
func.func @proved(%rows: memref<?x512xi32>) {
  %c256 = det.constant 256 : index
  %c512 = det.constant 512 : index
  %n = det.dim %rows[0] : memref<?x512xi32>
  det.launch %g < %n items(%i < %c256) shared(%tile : memref<512xi32>) {
    det.group_for %k < %c512 {
      %v = det.load %rows[%g, %k] : memref<?x512xi32>
      det.store %v, %tile[%k] : memref<512xi32>
    }
  }
  func.return
}

// CHECK-LABEL: func.func @clipped_at_the_end
// CHECK: scf.if
// CHECK-NEXT: det.group_store %row[%{{.*}}] from %tile[] : memref<?xi32>, memref<512xi32>
// CHECK-NEXT: else
// CHECK: det.for {{.*}} unroll
// CHECK: det.store {{.*}} clip
func.func @clipped_at_the_end(%row: memref<?xi32>, %n: index) {
  %c256 = det.constant 256 : index
  %c512 = det.constant 512 : index
  det.launch %g < %n items(%i < %c256) shared(%tile : memref<512xi32>) {
    %start = det.muli %g, %c512 : index
    det.group_for %k < %c512 {
      %at = det.addi %start, %k : index
      %v = det.load %tile[%k] : memref<512xi32>
      det.store %v, %row[%at] clip : memref<?xi32>
    }
  }
  func.return
}

// Two whole rounds, and a third for the first two rows of items, with no division.
// CHECK-LABEL: func.func @halo
// CHECK-NOT: det.divui
// CHECK: det.for {{.*}} unroll
// CHECK: det.load %image[%{{.*}}, %{{.*}}] clip
// CHECK: det.cmpi slt, %y,
// CHECK: scf.if
// CHECK-NOT: det.group_
func.func @halo(%image: memref<?x?xi32>, %n: index) {
  %c8 = det.constant 8 : index
  %c16 = det.constant 16 : index
  %c18 = det.constant 18 : index
  %c32 = det.constant 32 : index
  det.launch %gy < %n, %gx < %n items(%y < %c8, %x < %c32) shared(%tile : memref<18x32xi32>) {
    %top = det.muli %gy, %c16 : index
    %left = det.muli %gx, %c32 : index
    // REMARK: det-group-copies.mlir:[[# @LINE + 3]]:5: remark: kept a loop in each item: 18×32 over 8×32 items: 576/256 = 2.25; rows strided;
    // REMARK-SAME: it would divide over 2×32 items (6×32: 192/64 = 3, 4 times the groups)
    // REMARK-SAME: or 1×32 items (4×32: 128/32 = 4, 8 times the groups)
    det.group_for %r < %c18, %c < %c32 {
      %row = det.addi %top, %r : index
      %column = det.addi %left, %c : index
      %v = det.load %image[%row, %column] clip : memref<?x?xi32>
      det.store %v, %tile[%r, %c] : memref<18x32xi32>
    }
  }
  func.return
}

// CHECK-LABEL: func.func @other_obstacles
// CHECK-NOT: det.group_
func.func @other_obstacles(%row: memref<?xi32>, %n: index) {
  %c1 = det.constant 1 : index
  %c32 = det.constant 32 : index
  %c48 = det.constant 48 : index
  %c64 = det.constant 64 : index
  det.launch %g < %n items(%i < %c32) shared(%tile : memref<64xi32>, %table : memref<48xi32>) {
    // REMARK-NEXT: 48/32 = 1.5; it would divide over 24 items (48: 48/24 = 2, as many groups) or 48 items
    det.group_for %k < %c48 {
      %v = det.load %row[%k] : memref<?xi32>
      det.store %v, %table[%k] : memref<48xi32>
    }
    // REMARK-NEXT: 64/32 = 2; the indices do not walk a box
    det.group_for %k < %c64 {
      %back = det.subi %n, %k : index
      %v = det.load %row[%back] : memref<?xi32>
      det.store %v, %tile[%k] : memref<64xi32>
    }
    det.barrier
    // REMARK-NEXT: 32/32 = 1; not a whole tile
    det.group_for %k < %c32 {
      %v = det.load %row[%k] : memref<?xi32>
      det.store %v, %tile[%k] : memref<64xi32>
    }
    det.barrier
    // REMARK-NEXT: 64/32 = 2; not a whole tile
    det.group_for %k < %c64 {
      %next = det.addi %k, %c1 : index
      %v = det.load %row[%k] : memref<?xi32>
      det.store %v, %tile[%next] clip : memref<64xi32>
    }
    det.barrier
    // REMARK-NEXT: 64/32 = 2; the body is not a plain copy
    det.group_for %k < %c64 {
      %v = det.load %row[%k] : memref<?xi32>
      %twice = det.addi %v, %v : i32
      det.store %twice, %tile[%k] : memref<64xi32>
    }
  }
  func.return
}
