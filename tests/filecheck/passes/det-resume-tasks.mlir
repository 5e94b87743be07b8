// RUN: t81-opt %s -p det-resume-tasks -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// Only %first and %offset live across the await, so each type has one slot.
// CHECK-LABEL: @main
// CHECK: [[ONE:%\d+]] = det.constant 1 : index
// CHECK: [[OFFSETS:%\d+]] = det.alloc({{%\d+}}, [[ONE]]) : memref<?x?xindex>
// CHECK: [[ROWS:%\d+]] = det.alloc({{%\d+}}, [[ONE]]) : memref<?x?x2xi32>
// CHECK-NEXT: scf.while ([[PATIENT:%\d+]] =
// CHECK: det.for [[TASK:%\d+]] <
// CHECK: scf.while

// CHECK: %offset = det.muli [[TASK]]
// CHECK-NEXT: det.store %offset, [[OFFSETS]]{{\[}}[[TASK]],
// CHECK: %first = det.load
// CHECK-NEXT: det.store %first, [[ROWS]]{{\[}}[[TASK]],

// CHECK: det.assert hang "{{.*}}" ([[TASK]], %zero) [[PATIENT]]
// CHECK: [[OFFSET:%\d+]] = det.load [[OFFSETS]]
// CHECK-NEXT: det.window %x{{\[}}[[OFFSET]]]()
// CHECK-NOT: det.await
func.func @main(%x: memref<8xi32>) {
  %zero = det.constant 0 : index
  %count = det.constant 4 : index
  %arrivals = det.alloc() : memref<1xi64>
  det.tasks %task < %count {
    %one = det.constant 1 : i64
    %all = det.constant 4 : i64
    %stride = det.constant 8 : index
    %offset = det.muli %task, %stride : index
    %own = det.window %x[%offset]() : memref<8xi32> to memref<2xi32>
    %first = det.load %x[%zero] : memref<8xi32>, vector<2xi32>
    %old = det.load %arrivals[%zero] : memref<1xi64>
    %new = det.addi %old, %one : i64
    det.store %new, %arrivals[%zero] : memref<1xi64>
    det.await %arrivals[%zero] >= %all : memref<1xi64>
    %second = det.load %own[%zero] : memref<2xi32>, vector<2xi32>
    %sum = det.addi %second, %first : vector<2xi32>
    det.store %sum, %own[%zero] : memref<2xi32>, vector<2xi32>
  }
  func.return
}
