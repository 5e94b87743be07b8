// RUN: t81-opt %s -p canonicalize,cse,dce,constant-fold-interp,licm,control-flow-hoist | filecheck %s

// CHECK-LABEL: @unused_faults_stay
// CHECK-NEXT: %minus_one = arith.constant -1
// CHECK-NEXT: %width = arith.constant 32
// CHECK-NEXT: arith.divsi %a, %minus_one
// CHECK-NEXT: arith.remsi %a, %b
// CHECK-NEXT: arith.shli %a, %width
// CHECK-NEXT: memref.load
// CHECK-NEXT: scf.for %j = %i to %i step %i
// CHECK-NEXT: }
// CHECK-NEXT: func.return
func.func @unused_faults_stay(%a: i32, %b: i32, %buffer: memref<4xf32>, %i: index) {
  %minus_one = arith.constant -1 : i32
  %width = arith.constant 32 : i32
  %overflow = arith.divsi %a, %minus_one : i32
  %by_zero = arith.remsi %a, %b : i32
  %too_far = arith.shli %a, %width : i32
  %outside = memref.load %buffer[%i] : memref<4xf32>
  scf.for %j = %i to %i step %i {
  }
  func.return
}

// CHECK-LABEL: @unused_safe_ops_go
// CHECK-NEXT: func.return
func.func @unused_safe_ops_go(%a: i32, %x: f32) {
  %most = arith.constant 31 : i32
  %quotient = arith.divsi %a, %most : i32
  %shifted = arith.shli %a, %most : i32
  %square = arith.mulf %x, %x : f32
  func.return
}

// CHECK-LABEL: @faults_stay_under_their_guards
// CHECK: arith.muli
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.remsi
// CHECK: scf.if
// CHECK-NEXT: arith.shrui
func.func @faults_stay_under_their_guards(%a: i32, %b: i32, %n: index, %c: i1) -> i32 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %total = scf.for %i = %zero to %n step %one iter_args(%sum = %a) -> (i32) {
    %product = arith.muli %a, %b : i32
    %rest = arith.remsi %product, %b : i32
    %next = arith.addi %sum, %rest : i32
    scf.yield %next : i32
  }
  %picked = scf.if %c -> (i32) {
    %shifted = arith.shrui %total, %b : i32
    scf.yield %shifted : i32
  } else {
    scf.yield %a : i32
  }
  func.return %picked : i32
}

// CHECK-LABEL: @folds_give_the_one_nan
// CHECK-NEXT: %written = arith.constant 0xffc00123
// CHECK-NEXT: %invalid = arith.constant 0x7fc00000
// CHECK-NEXT: %propagated = arith.addf %written, %written
// CHECK-NEXT: %two = arith.constant 2.000000e+00
func.func @folds_give_the_one_nan() -> (f32, f32, f32) {
  %one = arith.constant 1.0 : f32
  %infinity = arith.constant 0x7F800000 : f32
  %written = arith.constant 0xFFC00123 : f32
  %invalid = arith.subf %infinity, %infinity : f32
  %propagated = arith.addf %written, %written : f32
  %two = arith.addf %one, %one : f32
  func.return %invalid, %propagated, %two : f32, f32, f32
}

// CHECK-LABEL: @fast_math_licenses_nothing
// CHECK: %first = arith.addf %x, %big
// CHECK-NEXT: %second = arith.addf %first, %one
// CHECK-NEXT: arith.cmpf ogt
// CHECK-NEXT: arith.select
func.func @fast_math_licenses_nothing(%x: f32) -> f32 {
  %big = arith.constant 1.0e+08 : f32
  %one = arith.constant 1.0 : f32
  %first = arith.addf %x, %big fastmath<reassoc> : f32
  %second = arith.addf %first, %one fastmath<reassoc> : f32
  %above = arith.cmpf ogt, %second, %x fastmath<nnan, nsz> : f32
  %larger = arith.select %above, %second, %x : f32
  func.return %larger : f32
}

// CHECK-LABEL: @signed_zeros_are_distinct
// CHECK: func.return %plus, %minus, %plus
func.func @signed_zeros_are_distinct() -> (f32, f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %again = arith.constant 0.0 : f32
  func.return %plus, %minus, %again : f32, f32, f32
}
