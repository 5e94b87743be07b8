// RUN: t81-opt %s -p det-simplify,det-inline-launches,det-simplify | filecheck %s

// An index is computed again after the barrier, and a loaded value is kept for each item.
// CHECK-LABEL: func.func @reverse
// CHECK: det.parallel %[[G:.*]] < %n {
// CHECK: %[[TILE:.*]] = det.alloc() : memref<32xi32>
// CHECK: %[[KEPT:.*]] = det.alloc({{.*}}) : memref<?x?xi32>
// CHECK: det.parallel %[[I:.*]] < %c32 {
// CHECK: det.store %{{.*}}, %[[KEPT]][%[[I]],
// CHECK: det.parallel %[[J:.*]] < %c32 {
// CHECK-NEXT: det.subi %{{.*}}, %[[J]]
// CHECK: det.load %[[KEPT]][%[[J]],
func.func @reverse(%x: memref<?x32xi32>, %n: index) {
  %c31 = det.constant 31 : index
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) shared(%tile : memref<32xi32>) {
    %opposite = det.subi %c31, %i : index
    %own = det.load %x[%g, %i] : memref<?x32xi32>
    det.store %own, %tile[%i] : memref<32xi32>
    det.barrier
    %other = det.load %tile[%opposite] : memref<32xi32>
    %sum = det.addi %own, %other : i32
    det.store %sum, %x[%g, %i] : memref<?x32xi32>
  }
  func.return
}

// Clean-up neither shares nor drops a dot. The loop around them stays a loop of the group.
// CHECK-LABEL: func.func @dots
// CHECK: det.for %{{.*}} < %n {
// CHECK: det.parallel
// CHECK: func.call @subgroup_dot_32_su(
// CHECK: det.parallel
// CHECK: func.call @subgroup_dot_32_su(
func.func @dots(%a: vector<4xi32>, %b: vector<2xi32>, %n: index) {
  %c32 = det.constant 32 : index
  det.launch %g < %n items(%i < %c32) {
    det.for %k < %n {
      %d = det.subgroup_dot signed %a, unsigned %b, %a
      %e = det.subgroup_dot signed %a, unsigned %b, %a
    }
  }
  func.return
}

// CHECK-LABEL: func.func @transfer
// CHECK: det.alloc
// CHECK: det.parallel
// CHECK-NOT: det.upload
func.func @transfer(%x: memref<?x3xf32>) -> memref<?x3xf32> {
  %copy = det.upload %x : memref<?x3xf32>
  func.return %copy : memref<?x3xf32>
}

// CHECK: func.func private @subgroup_dot_32_su(
// CHECK: det.pair_dot
// CHECK-NOT: func.func
