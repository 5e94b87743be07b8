// RUN: t81-opt %s -p det-simplify -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// The second sum, the way through a tensor and the buffer that nothing reads all go.
// CHECK-LABEL: @main
// CHECK-NEXT: %zero = det.constant 0 : index
// CHECK-NEXT: %sum = det.addf %x, %x : f32
// CHECK-NEXT: %buffer = det.alloc() : memref<1xf32>
// CHECK-NEXT: det.store %sum, %buffer[%zero]
// CHECK-NEXT: %element = det.load %buffer[%zero]
// CHECK-NEXT: %product = det.mulf %element, %sum : f32
// CHECK-NEXT: func.return %product
func.func @main(%x: f32) -> f32 {
  %zero = det.constant 0 : index
  %sum = det.addf %x, %x : f32
  %same_sum = det.addf %x, %x : f32
  %buffer = det.alloc() : memref<1xf32>
  det.store %sum, %buffer[%zero] : memref<1xf32>
  %tensor = det.seal() %buffer : memref<1xf32> to tensor<1xf32>
  %opened = det.open %tensor : tensor<1xf32>
  %element = det.load %opened[%zero] : memref<1xf32>
  %unread = det.alloc() : memref<1xf32>
  det.store %x, %unread[%zero] : memref<1xf32>
  %product = det.mulf %element, %same_sum : f32
  func.return %product : f32
}

// CHECK-LABEL: @what_may_fault_stays
// CHECK-NEXT: det.divsi %n, %n
// CHECK-NEXT: det.load %x[%n]
// CHECK-NEXT: det.alloc()
// CHECK-NEXT: det.store %n, %unread[%n]
func.func @what_may_fault_stays(%x: memref<4xf32>, %n: index) {
  %quotient = det.divsi %n, %n : index
  %element = det.load %x[%n] : memref<4xf32>
  %unread = det.alloc() : memref<4xindex>
  det.store %n, %unread[%n] : memref<4xindex>
  func.return
}

// CHECK-LABEL: @loads_across_a_store
// CHECK: func.return %before, %after
func.func @loads_across_a_store(%cell: memref<f32>, %x: f32) -> (f32, f32) {
  %before = det.load %cell[] : memref<f32>
  det.store %x, %cell[] : memref<f32>
  %after = det.load %cell[] : memref<f32>
  func.return %before, %after : f32, f32
}
