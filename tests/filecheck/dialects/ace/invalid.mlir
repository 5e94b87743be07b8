// RUN: %diagnose

func.func @operand_width(%a: vector<32xi8>) {
  %t = ace.tilezero
  // CHECK: :[[# @LINE + 1]]:25: error: operand is used with type vector<64xi8>, but has been previously used or defined with type vector<32xi8>
  %r = ace.top4bssd %t, %a, %a
  func.return
}

// -----

func.func @scales_for_a_tile(%a: vector<64xi8>) {
  %bsr = ace.bsrinit
  // CHECK: :[[# @LINE + 1]]:21: error: operand is used with type !ace.tile, but has been previously used or defined with type !ace.bsr
  %r = ace.top4bssd %bsr, %a, %a
  func.return
}

// -----

func.func @group(%a: vector<64xi8>) {
  %t = ace.tilezero
  %bsr = ace.bsrinit
  // CHECK: :[[# @LINE + 1]]:3: error: ace.top4mxhf8ps: expected b_group from 0 to 3, found 4
  %r = ace.top4mxhf8ps %t, %a, %a, %bsr {b_group = 4}
  func.return
}

// -----

func.func @profile(%a: vector<32xbf16>) {
  %t = ace.tilezero
  // CHECK: :[[# @LINE + 1]]:3: error: ace.top2bf16ps: expected a profile among spec, sde, found 'intel'
  %r = ace.top2bf16ps %t, %a, %a {profile = "intel"}
  func.return
}

// -----

func.func @profile_where_they_agree(%a: vector<64xi8>) {
  %t = ace.tilezero
  // CHECK: :[[# @LINE + 1]]:3: error: ace.top4buud: expected no option, found 'profile'
  %r = ace.top4buud %t, %a, %a {profile = "sde"}
  func.return
}

// -----

func.func @row_type(%i: i32) {
  %t = ace.tilezero
  // CHECK: :[[# @LINE + 1]]:3: error: ace.tilemovrow_read: expected vector<16xi32> or vector<16xf32>, found vector<64xi8>
  %r = ace.tilemovrow_read %t, %i : vector<64xi8>
  func.return
}

// -----

func.func @no_imm8(%a: vector<64xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.vunpackb: expected an imm8, found none
  %r = ace.vunpackb %a
  func.return
}

// -----

func.func @reserved_imm8_bits(%a: vector<64xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.vunpackb: expected imm8 from 0 to 63, found 64
  %r = ace.vunpackb %a {imm8 = 64}
  func.return
}

// -----

func.func @matmul_f32(%a: tensor<4x4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.matmul: expected elements of i8 or ui8 or bf16, found tensor<4x4xf32>
  %r = ace.matmul %a, %a : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @matmul_mixed(%a: tensor<4x4xbf16>, %b: tensor<4x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.matmul: expected elements of bf16, found tensor<4x4xi8>
  %r = ace.matmul %a, %b : tensor<4x4xbf16>, tensor<4x4xi8> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @matmul_depth(%a: tensor<4x8xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.matmul: expected a right side of shape [8, 8], found tensor<4x8xi8>
  %r = ace.matmul %a, %a : tensor<4x8xi8>, tensor<4x8xi8> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @matmul_result(%a: tensor<4x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.matmul: expected tensor<4x4xi32>, found tensor<4x4xf32>
  %r = ace.matmul %a, %a : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @matmul_profile(%a: tensor<4x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.matmul: expected a profile among spec, sde, found 'intel'
  %r = ace.matmul %a, %a {profile = "intel"} : tensor<4x4xi8>, tensor<4x4xi8> -> tensor<4x4xi32>
  func.return
}

// -----

func.func @integers_against_floats(%a: !mx.tensor<4x32xmxint8, axis = 1>, %b: !mx.tensor<32x4xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a pairing that ACE can express: two of MXFP8, MXFP6 and MXFP4, or MXINT8 twice, found mxint8 and mxfp4
  %r = mx.matmul %a, %b {accumulate = "ace"} : !mx.tensor<4x32xmxint8, axis = 1>, !mx.tensor<32x4xmxfp4, axis = 0> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @nvfp4(%a: !mx.tensor<4x32xnvfp4, axis = 1>, %b: !mx.tensor<32x4xnvfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a pairing that ACE can express: two of MXFP8, MXFP6 and MXFP4, or MXINT8 twice, found nvfp4 and nvfp4
  %r = mx.matmul %a, %b {accumulate = "ace"} : !mx.tensor<4x32xnvfp4, axis = 1>, !mx.tensor<32x4xnvfp4, axis = 0> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @profile_of_block(%a: !mx.tensor<4x32xmxfp4, axis = 1>, %b: !mx.tensor<32x4xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a profile only with 'ace', found "block"
  %r = mx.matmul %a, %b {profile = "sde"} : !mx.tensor<4x32xmxfp4, axis = 1>, !mx.tensor<32x4xmxfp4, axis = 0> -> tensor<4x4xf32>
  func.return
}

// -----

func.func @pack_vector(%a: tensor<8xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.pack: expected a matrix or a batch of them, found tensor<8xi8>
  %r = ace.pack %a {axis = 0} : tensor<8xi8> -> tensor<?x?xi8>
  func.return
}

// -----

func.func @pack_batch_axis(%a: tensor<2x4x8xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.pack: expected one of the last two axes, found 0
  %r = ace.pack %a {axis = 0} : tensor<2x4x8xi8> -> tensor<2x?x?xi8>
  func.return
}

// -----

func.func @pack_fp8_without_scales(%a: tensor<4x8xf8E5M2>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.pack: expected elements of i8 or ui8 or bf16, found tensor<4x8xf8E5M2>
  %r = ace.pack %a {axis = 1} : tensor<4x8xf8E5M2> -> tensor<?x?xi8>
  func.return
}

// -----

func.func @pack_scales_rank(%a: tensor<4x8xi8>, %s: tensor<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.pack: expected 2-D scales, found tensor<4xi8>
  %r = ace.pack %a scales(%s : tensor<4xi8>) {axis = 1} : tensor<4x8xi8> -> tensor<?x?xi8>
  func.return
}

// -----

func.func @pack_result(%a: tensor<4x8xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.pack: expected the shape [?, ?], found tensor<?xi8>
  %r = ace.pack %a {axis = 1} : tensor<4x8xi8> -> tensor<?xi8>
  func.return
}

// -----

func.func @step(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected a step among add, mul, min, max, sub, sub_f, leaky_relu, add_row_col_products, add_unicast, shift_left, rounding_shift_right, q_scale, store, found 'relu'
  %r = ace.epilogue "relu" %c : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @step_for_integers(%c: tensor<4x8xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected elements of i32, found tensor<4x8xf32>
  %r = ace.epilogue "shift_left" %c {shift = 1} : tensor<4x8xf32> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @value_count(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected 1 values, found 0
  %r = ace.epilogue "add" %c : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @scalar_type(%c: tensor<4x8xi32>, %v: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected i32, found f32
  %r = ace.epilogue "mul" %c (%v : f32) : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @vector_length(%c: tensor<4x8xi32>, %v: tensor<8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected the shape [4], found tensor<8xi32>
  %r = ace.epilogue "add" %c (%v : tensor<8xi32>) {along = "rows"} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @direction(%c: tensor<4x8xi32>, %v: tensor<8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected a direction among rows, columns, found 'depth'
  %r = ace.epilogue "add" %c (%v : tensor<8xi32>) {along = "depth"} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @option_of_another_step(%c: tensor<4x8xi32>, %v: i32) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected no 'shift' for step "max", found one
  %r = ace.epilogue "max" %c (%v : i32) {shift = 1} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @shift(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected a shift from 0 to 31, found 32
  %r = ace.epilogue "rounding_shift_right" %c {shift = 32} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @ties(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected a rule for ties among zero, away, minus_inf, plus_inf, even, odd, found 'up'
  %r = ace.epilogue "rounding_shift_right" %c {shift = 1, ties = "up"} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}

// -----

func.func @stored_type(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected elements of i32 or i16 or ui16 or i8 or ui8, found tensor<4x8xf16>
  %r = ace.epilogue "store" %c : tensor<4x8xi32> -> tensor<4x8xf16>
  func.return
}

// -----

func.func @stored_layout(%c: tensor<4x8xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: ace.epilogue: expected the shape [8, 4], found tensor<4x8xi32>
  %r = ace.epilogue "store" %c {transposed} : tensor<4x8xi32> -> tensor<4x8xi32>
  func.return
}
