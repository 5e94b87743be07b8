// RUN: t81-opt %s -p det-mark-overwritten,det-map-to-groups,det-place-buffers,det-simplify \
// RUN:   | t81-opt | filecheck %s

// CHECK-LABEL: func.func @doubled
// CHECK: %[[X:.*]] = det.upload %x
// CHECK: det.alloc{{.*}}det.overwritten
// CHECK: det.launch %{{.*}} items(
// CHECK: det.load %[[X]]
// CHECK: det.download
// CHECK-NOT: det.write_back
func.func @doubled(%x: memref<?xf32>) -> memref<?xf32> {
  %n = det.dim %x[0] : memref<?xf32>
  %y = det.alloc(%n) : memref<?xf32>
  det.parallel %i < %n {
    %v = det.load %x[%i] : memref<?xf32>
    %twice = det.addf %v, %v : f32
    det.store %twice, %y[%i] : memref<?xf32>
  }
  func.return %y : memref<?xf32>
}

// Nothing proves that the places differ, so one item takes them in order.
// CHECK-LABEL: func.func @scattered
// CHECK: det.launch
// CHECK-NEXT: det.parallel
// CHECK: det.write_back
func.func @scattered(%places: memref<8xindex>, %y: memref<?xindex>) {
  %n = det.constant 8 : index
  det.parallel %i < %n {
    %place = det.load %places[%i] : memref<8xindex>
    det.store %i, %y[%place] : memref<?xindex>
  }
  func.return
}
