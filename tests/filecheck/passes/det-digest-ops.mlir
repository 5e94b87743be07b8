// RUN: t81-opt %s -p det-digest-ops | filecheck %s

// CHECK: func.func @main(%x: memref<4xi64>, %n: index, %t81.steps: memref<?xi64>)
func.func @main(%x: memref<4xi64>, %n: index) {
  // CHECK-NOT: det.parallel
  // CHECK: det.for
  det.parallel %i < %n {
    // CHECK-NEXT: %a = det.load
    // CHECK: %[[ORDINAL:.*]] = det.constant 2 : i64
    // CHECK-NEXT: func.call @t81.append_step(%t81.steps, %[[ORDINAL]], %a)
    %a = det.load %x[%i] : memref<4xi64>
    // CHECK: det.store
    // CHECK-NEXT: %[[STORED:.*]] = det.load %x[%{{.*}}] clip
    // CHECK: func.call @t81.append_step(%t81.steps, %{{.*}}, %[[STORED]])
    det.store %a, %x[%i] : memref<4xi64>
  }
  %one = det.constant 1 : index
  // CHECK: det.launch
  // CHECK: %[[OWN:.*]] = det.alloc
  // CHECK-NEXT: func.call @nothing(%[[OWN]])
  // CHECK-NEXT: %b = det.load
  // CHECK-NEXT: }
  // CHECK: det.window %x
  det.launch %g < %one items(%item < %one) {
    func.call @nothing() : () -> ()
    %b = det.load %x[%item] : memref<4xi64>
  }
  func.return
}

func.func private @nothing() {
  func.return
}
