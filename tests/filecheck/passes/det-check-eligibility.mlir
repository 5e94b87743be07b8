// RUN: t81-opt %s -p det-check-eligibility --split-input-file --verify-diagnostics | filecheck %s

// CHECK: func.func @ordered_and_seeded
func.func @ordered_and_seeded(%x: memref<4x8xf32>, %sums: memref<4xf32>, %t: tensor<32xf32>, %seed: i64) {
  %c4 = det.constant 4 : index
  %c8 = det.constant 8 : index
  det.parallel %i < %c4 {
    det.for %k < %c8 {
      %element = det.load %x[%i, %k] : memref<4x8xf32>
      %sum = det.load %sums[%i] : memref<4xf32>
      %next = arith.addf %sum, %element : f32
      det.store %next, %sums[%i] : memref<4xf32>
    }
  }
  %q = mx.quantize %t seed %seed {rounding = "stochastic"} : tensor<32xf32> -> !mx.tensor<32xmxfp4, axis = 0>
  func.return
}

func.func private @never_called(%a: f32) {
  %b = arith.addf %a, %a fastmath<fast> : f32
  func.return
}

// -----

func.func private @callee(%a: f32) {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: expected an op that is eligible for an accelerator, found fast-math flags in arith.addf
  %b = arith.addf %a, %a fastmath<reassoc> : f32
  func.return
}

func.func @fast_math_in_a_callee(%a: f32) {
  func.call @callee(%a) : (f32) -> ()
  func.return
}

// -----

func.func @iterations_share_a_sum(%x: memref<4x8xf32>, %sums: memref<4xf32>) {
  %c4 = det.constant 4 : index
  %c8 = det.constant 8 : index
  det.parallel %i < %c4, %k < %c8 {
    %element = det.load %x[%i, %k] : memref<4x8xf32>
    %sum = det.load %sums[%i] : memref<4xf32>
    %next = det.addf %sum, %element : f32
    // CHECK: eligibility.mlir:[[# @LINE + 1]]:5: error: {{.*}} found a reduction with no stated order in det.store
    det.store %next, %sums[%i] : memref<4xf32>
  }
  func.return
}

// -----

func.func @upstream_reduction(%v: vector<8xf32>) -> f32 {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}} found a reduction with no stated order in vector.reduction
  %sum = vector.reduction <add>, %v : vector<8xf32> into f32
  func.return %sum : f32
}

// -----

func.func @upstream_atomic(%m: memref<4xf32>, %i: index, %a: f32) {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}} found an unordered atomic in memref.atomic_rmw
  %old = "memref.atomic_rmw"(%a, %m, %i) <{kind = 0 : i64}> : (f32, memref<4xf32>, index) -> f32
  func.return
}

// -----

func.func @atomic_tile_store(%p: !pto.ptr<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %view = pto.make_tensor_view %p, shape = [%c1, %c8], strides = [%c8, %c1] : !pto.tensor_view<?x?xf32>
  %part = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c1, %c8] : !pto.tensor_view<?x?xf32> -> !pto.partition_tensor_view<1x8xf32>
  %tile = pto.alloc_tile : !pto.tile_buf<vec, 1x8xf32>
  pto.tstore ins(%tile : !pto.tile_buf<vec, 1x8xf32>) outs(%part : !pto.partition_tensor_view<1x8xf32>)
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}} found an unordered atomic in pto.tstore
  pto.tstore ins(%tile : !pto.tile_buf<vec, 1x8xf32>) outs(%part : !pto.partition_tensor_view<1x8xf32>) {atomicType = #pto<atomic_type atomic_add>}
  func.return
}

// -----

func.func private @rand() -> i64

func.func @seed_from_outside() -> i64 {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}} found randomness without a seed in func.call
  %seed = func.call @rand() : () -> i64
  func.return %seed : i64
}

// -----

func.func @no_seed(%t: tensor<32xf32>) {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}}expected either a seed or random bits, found neither
  %q = mx.quantize %t {rounding = "stochastic"} : tensor<32xf32> -> !mx.tensor<32xmxfp4, axis = 0>
  func.return
}

// -----

func.func @vendor_math(%a: f32) -> f32 {
  // CHECK: eligibility.mlir:[[# @LINE + 1]]:3: error: {{.*}} found no allowed class in math.sin
  %b = math.sin %a : f32
  func.return %b : f32
}
