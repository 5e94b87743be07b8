// What xDSL would misread, accept, hang on, or report without a position.
// RUN: %diagnose

func.func @scalar_nan_payload() {
  // CHECK: :[[# @LINE + 1]]:23: error: a float attribute cannot hold the NaN 0x7D of f8E5M2; det.constant and dense<...> keep every bit
  %c = arith.constant 0x7D : f8E5M2
  func.return
}

// -----

func.func @scalar_signalling_nan() {
  // CHECK: :[[# @LINE + 1]]:23: error: a float attribute cannot hold the NaN 0x7F81 of bf16; det.constant and dense<...> keep every bit
  %c = arith.constant 0x7F81 : bf16
  func.return
}

// -----

func.func @scalar_signed_pattern() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a pattern of 32 bits with no sign, found -0x3F800000
  %c = arith.constant -0x3F800000 : f32
  func.return
}

// -----

func.func @scalar_overflow() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a number in the range of f32, found 1.0e+39
  %c = arith.constant 1.0e+39 : f32
  func.return
}

// -----

func.func @scalar_overflow_to_nan() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a number in the range of f8E4M3FN, found 500.0
  %c = arith.constant 500.0 : f8E4M3FN
  func.return
}

// -----

func.func @scalar_clamped() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a number in the range of f4E2M1FN, found 100.0
  %c = arith.constant 100.0 : f4E2M1FN
  func.return
}

// -----

func.func @scalar_wider_than_f64() {
  // CHECK: :[[# @LINE + 1]]:23: error: expected a float of at most 64 bits, found f128
  %c = arith.constant 0.1 : f128
  func.return
}

// -----

func.func @integer_overflow() {
  // CHECK: :[[# @LINE + 1]]:23: error: Integer value 256 is out of range for type i8 which supports values in the range [-128, 256)
  %c = arith.constant 256 : i8
  func.return
}

// -----

func.func @dense_long_pattern() {
  // CHECK: :[[# @LINE + 1]]:35: error: expected a pattern of 16 bits with no sign, found 0x10000
  %c = arith.constant dense<[1.0, 0x10000]> : tensor<2xf16>
  func.return
}

// -----

func.func @dense_overflow() {
  // CHECK: :[[# @LINE + 1]]:29: error: expected a number in the range of f64, found 1.0e+999
  %c = arith.constant dense<1.0e+999> : tensor<2xf64>
  func.return
}

// -----

func.func @dense_boolean() {
  // CHECK: :[[# @LINE + 1]]:29: error: expected a number, found true
  %c = arith.constant dense<true> : tensor<2xf32>
  func.return
}

// -----

func.func @dense_shape() {
  // CHECK: :[[# @LINE + 1]]:28: error: expected elements of shape [3], found [2]
  %c = arith.constant dense<[1.0, 2.0]> : tensor<3xf32>
  func.return
}

// -----

func.func @dense_complex_pattern() {
  // CHECK: :[[# @LINE + 1]]:29: error: expected a complex number in decimal
  %c = arith.constant dense<(0x7F800000, 0)> : tensor<1xcomplex<f32>>
  func.return
}

// -----

func.func @dense_string_prefix() {
  // CHECK: :[[# @LINE + 1]]:29: error: expected a string of bytes that starts with 0x
  %c = arith.constant dense<"FF0000803F"> : tensor<1xf32>
  func.return
}

// -----

func.func @dense_odd_bytes() {
  // CHECK: :[[# @LINE + 1]]:29: error: expected 4 bytes, found 5
  %c = arith.constant dense<"0x0000803F00"> : tensor<1xf32>
  func.return
}

// -----

func.func @dense_huge() {
  // CHECK: :[[# @LINE + 1]]:36: error: expected at most 4194304 dense elements, found 1000000000000; det.constant fills any shape with one number
  %c = arith.constant dense<0.0> : tensor<1000000x1000000xf32>
  func.return
}

// -----

func.func @unclosed_string(%ok: i1) {
  // CHECK: :[[# @LINE + 1]]:20: error: End of file reached before closing string literal.
  det.assert value "a message long enough to take years of backtracking () %ok : i1
  func.return
}

// -----

func.func @unknown_op() {
  // CHECK: :[[# @LINE + 1]]:3: error: expected the name of an op, found det.nothing
  det.nothing
  func.return
}

// -----

func.func @undefined(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:23: error: %missing is not defined
  %b = arith.addi %a, %missing : i32
  func.return
}

// -----

func.func @before_definition(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: arith.addi: %c is used before its definition
  %b = arith.addi %a, %c : i32
  %c = arith.addi %a, %a : i32
  func.return
}

// -----

func.func @own_result() {
  // CHECK: :[[# @LINE + 1]]:3: error: det.view: %v is used before its definition
  %v = det.view %v() : memref<4xf32> to memref<4xf32>
  %t = det.seal() %v : memref<4xf32> to tensor<4xf32>
  func.return
}

// -----

func.func @loop_result_inside(%n: index) {
  %r = det.for %i < %n carry(%x = %n : index) {
    // CHECK: :[[# @LINE + 1]]:5: error: det.yield: %r is used before its definition
    det.yield %r : index
  }
  func.return
}

// -----

func.func @own_loop_variable() {
  // CHECK: :[[# @LINE + 1]]:16: error: %i is used before its definition
  det.for %i < %i {
  }
  func.return
}

// -----

func.func @sibling_region(%c: i1, %a: i32) {
  scf.if %c {
    // CHECK: :[[# @LINE + 1]]:5: error: arith.addi: %d is defined in a region that does not enclose this use
    %b = arith.addi %a, %d : i32
  } else {
    %d = arith.addi %a, %a : i32
  }
  func.return
}

// -----

%outside = arith.constant 1 : i32
func.func @isolated() -> i32 {
  // CHECK: :[[# @LINE + 1]]:3: error: func.return: %outside is defined outside the function or other isolated op that uses it
  func.return %outside : i32
}

// -----

func.func @one_path(%c: i1) -> i32 {
  cf.cond_br %c, ^define, ^use
^define:
  %one = arith.constant 1 : i32
  cf.br ^use
^use:
  // CHECK: :[[# @LINE + 1]]:3: error: func.return: %one is not defined on every path to this use
  func.return %one : i32
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error: func.func: expected func.return at the end of a block, found arith.addi
func.func @no_return(%a: i32) {
  %b = arith.addi %a, %a : i32
}

// -----

func.func @wrong_return(%a: i32) -> i32 {
  // CHECK: :[[# @LINE + 1]]:3: error: func.return: Expected arguments to have the same types as the function output types: expected [i32], got []
  func.return
}

// -----

func.func @call_nobody() {
  // CHECK: :[[# @LINE + 1]]:3: error: func.call: expected the name of a function in this module, found @nobody
  func.call @nobody() : () -> ()
  func.return
}

// -----

func.func @call_type(%a: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: func.call: expected the type of @call_type, (i32) -> (), found (i32) -> f32
  func.call @call_type(%a) : (i32) -> f32
  func.return
}

// -----

func.func private @twice()
// CHECK: :[[# @LINE + 1]]:1: error: func.func: the name "twice" is already taken
func.func private @twice()
