// RUN: t81-opt %s -p convert-arith-to-det -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits

// CHECK-LABEL: @main
func.func @main(%n: i32, %x: f32, %h: bf16, %t: tensor<4xi32>) -> (i32, i32, f32, bf16, tensor<4xi32>) {
  // Flags grant nothing: the product wraps, and the two float ops stay two.
  // CHECK-NEXT: %three = det.constant -3 : i32
  // CHECK-NEXT: %wrapped = det.muli %n, %three : i32
  // CHECK-NEXT: %square = det.mulf %x, %x : f32
  // CHECK-NEXT: %more = det.addf %square, %x : f32
  %three = arith.constant -3 : i32
  %wrapped = arith.muli %n, %three overflow<nsw> : i32
  %square = arith.mulf %x, %x fastmath<fast> : f32
  %more = arith.addf %square, %x fastmath<fast> : f32

  // CHECK-NEXT: [[WIDE:%\d+]] = det.extf %h : bf16 to f32
  // CHECK-NEXT: [[PRODUCT:%\d+]] = det.mulf [[WIDE]], [[WIDE]] : f32
  // CHECK-NEXT: %half = det.truncf [[PRODUCT]] : f32 to bf16
  %half = arith.mulf %h, %h : bf16

  // CHECK-NEXT: [[QUOTIENT:%\d+]] = det.divsi %n, %three
  // CHECK-NEXT: det.remsi %n, %three
  // CHECK: %floor = det.select {{%\d+}}, {{%\d+}}, [[QUOTIENT]]
  %floor = arith.floordivsi %n, %three : i32

  // CHECK: [[BUFFER:%\d+]] = det.alloc() : memref<4xi32>
  // CHECK-NEXT: det.parallel
  // CHECK: det.addi {{.*}} : i32
  // CHECK: %doubled = det.seal() [[BUFFER]]
  %doubled = arith.addi %t, %t : tensor<4xi32>
  func.return %wrapped, %floor, %more, %half, %doubled : i32, i32, f32, bf16, tensor<4xi32>
}
