// RUN: %diagnose

// CHECK: :[[# @LINE + 1]]:32: error: expected a format among mxfp8_e4m3, mxfp8_e5m2, mxfp6_e3m2, mxfp6_e2m3, mxfp4, mxint8, nvfp4, found 'mxfp5'
func.func private @type_format(!mx.tensor<32xmxfp5, axis = 0>)

// -----

// CHECK: :[[# @LINE + 1]]:30: error: expected an axis from 0 to 1, found 2
func.func private @type_axis(!mx.tensor<4x32xmxfp4, axis = 2>)

// -----

// CHECK: :[[# @LINE + 1]]:39: error: expected an axis from 0 to 1, found -1
func.func private @type_negative_axis(!mx.tensor<4x32xmxfp4, axis = -1>)

// -----

// CHECK: :[[# @LINE + 1]]:52: error: Expected ','
func.func private @type_no_axis(!mx.tensor<32xmxfp4>)

// -----

func.func @quantize_f64(%x: tensor<4x64xf64>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected elements of f32, bf16 or f16, found tensor<4x64xf64>
  %q = mx.quantize %x : tensor<4x64xf64> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_shape(%x: tensor<4x32xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected the shape [4, 32], found !mx.tensor<4x64xmxfp4, axis = 1>
  %q = mx.quantize %x : tensor<4x32xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_rule(%x: tensor<4x64xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected a scale rule among floor, ceil, even, rceil, found 'nearest'
  %q = mx.quantize %x {scale_rule = "nearest"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_rounding(%x: tensor<4x64xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected a rounding among even, away, ties_zero, zero, stochastic, found 'up'
  %q = mx.quantize %x {rounding = "up"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_misspelt_option(%x: tensor<4x64xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected an option among rounding, scale_rule, found 'scale_rul'
  %q = mx.quantize %x {scale_rul = "ceil"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_no_randomness(%x: tensor<4x64xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected either a seed or random bits, found neither
  %q = mx.quantize %x {rounding = "stochastic"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_idle_seed(%x: tensor<4x64xf32>, %s: i64) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected rounding = "stochastic" with a seed or random bits, found "even"
  %q = mx.quantize %x seed %s : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_seed_and_bits(%x: tensor<4x64xf32>, %s: i64, %r: tensor<4x64xi16>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected either a seed or random bits, found both
  %q = mx.quantize %x seed %s random_bits(%r : tensor<4x64xi16>) {rounding = "stochastic"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_narrow_bits(%x: tensor<4x64xf32>, %r: tensor<4x64xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected 16-bit integers, found tensor<4x64xi8>
  %q = mx.quantize %x random_bits(%r : tensor<4x64xi8>) {rounding = "stochastic"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_few_bits(%x: tensor<4x64xf32>, %r: tensor<4xi16>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected random bits of shape [4, 64], found tensor<4xi16>
  %q = mx.quantize %x random_bits(%r : tensor<4xi16>) {rounding = "stochastic"} : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_tensor_scale(%x: tensor<4x64xf32>, %g: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected no tensor scale for mxfp4, found one
  %q = mx.quantize %x tensor_scale %g : tensor<4x64xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @quantize_nvfp4_rule(%x: tensor<4x64xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.quantize: expected no scale rule for nvfp4, found "ceil"
  %q = mx.quantize %x {scale_rule = "ceil"} : tensor<4x64xf32> -> !mx.tensor<4x64xnvfp4, axis = 1>
  func.return
}

// -----

func.func @dequantize_type(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.dequantize: expected elements of f32, bf16 or f16, found tensor<4x64xi32>
  %b = mx.dequantize %a : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<4x64xi32>
  func.return
}

// -----

func.func @dequantize_shape(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.dequantize: expected the shape [4, 64], found tensor<64x4xf32>
  %b = mx.dequantize %a : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<64x4xf32>
  func.return
}

// -----

func.func @dequantize_option(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.dequantize: expected no option, found 'rounding'
  %b = mx.dequantize %a {rounding = "zero"} : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<4x64xf32>
  func.return
}

// -----

func.func @cast_both_wide(%x: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.cast: expected an MX element or scale type, found tensor<4xf16>
  %y = mx.cast %x : tensor<4xf32> to tensor<4xf16>
  func.return
}

// -----

func.func @cast_both_narrow(%x: tensor<4xf8E5M2>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.cast: expected elements of f32, bf16 or f16, found tensor<4xf4E2M1FN>
  %y = mx.cast %x : tensor<4xf8E5M2> to tensor<4xf4E2M1FN>
  func.return
}

// -----

func.func @cast_shape(%x: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.cast: expected the shape [4], found tensor<?xi8>
  %y = mx.cast %x : tensor<4xf32> to tensor<?xi8>
  func.return
}

// -----

func.func @cast_scale_rounding(%x: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.cast: expected a rounding to E8M0 among even, zero, found 'away'
  %y = mx.cast %x {rounding = "away"} : tensor<4xf32> to tensor<4xf8E8M0FNU>
  func.return
}

// -----

func.func @cast_widening_rounding(%x: tensor<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.cast: expected a rounding when widening among even, found 'zero'
  %y = mx.cast %x {rounding = "zero"} : tensor<4xi8> to tensor<4xf32>
  func.return
}

// -----

func.func @from_codes_element(%codes: tensor<4x64xf8E5M2>, %scales: tensor<4x2xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.from_codes: expected elements of i8 or ui8 or f4E2M1FN, found tensor<4x64xf8E5M2>
  %q = mx.from_codes %codes, %scales : tensor<4x64xf8E5M2>, tensor<4x2xui8> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @from_codes_scale(%codes: tensor<4x64xui8>, %scales: tensor<4x2xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.from_codes: expected elements of i8 or ui8 or f8E8M0FNU, found tensor<4x2xf32>
  %q = mx.from_codes %codes, %scales : tensor<4x64xui8>, tensor<4x2xf32> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @from_codes_shape(%codes: tensor<4x32xui8>, %scales: tensor<4x2xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.from_codes: expected the shape [4, 32], found !mx.tensor<4x64xmxfp4, axis = 1>
  %q = mx.from_codes %codes, %scales : tensor<4x32xui8>, tensor<4x2xui8> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @from_codes_scales_shape(%codes: tensor<4x64xui8>, %scales: tensor<4x3xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.from_codes: expected scales of shape [4, 2], found tensor<4x3xui8>
  %q = mx.from_codes %codes, %scales : tensor<4x64xui8>, tensor<4x3xui8> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @from_codes_tensor_scale(%codes: tensor<4x64xui8>, %scales: tensor<4x2xui8>, %g: f32) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.from_codes: expected no tensor scale for mxfp4, found one
  %q = mx.from_codes %codes, %scales tensor_scale %g : tensor<4x64xui8>, tensor<4x2xui8> -> !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @to_codes_element(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.to_codes: expected elements of i8 or ui8 or f4E2M1FN, found tensor<4x64xi16>
  %b:2 = mx.to_codes %a : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<4x64xi16>, tensor<4x2xui8>
  func.return
}

// -----

func.func @to_codes_scales_shape(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.to_codes: expected the shape [4, 2], found tensor<4x64xui8>
  %b:2 = mx.to_codes %a : !mx.tensor<4x64xmxfp4, axis = 1> -> tensor<4x64xui8>, tensor<4x64xui8>
  func.return
}

// -----

func.func @tensor_scale_format(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.tensor_scale: expected a format with a tensor scale, found !mx.tensor<4x64xmxfp4, axis = 1>
  %b = mx.tensor_scale %a : !mx.tensor<4x64xmxfp4, axis = 1>
  func.return
}

// -----

func.func @amax_scale_integers(%a: tensor<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.amax_scale: expected elements of f32, bf16 or f16, found tensor<4xi32>
  %b = mx.amax_scale %a : tensor<4xi32>
  func.return
}

// -----

func.func @transpose_rank(%a: !mx.tensor<4xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.transpose: expected blocks along one of the last two axes, found !mx.tensor<4xmxfp4, axis = 0>
  %b = mx.transpose %a : !mx.tensor<4xmxfp4, axis = 0> -> !mx.tensor<4xmxfp4, axis = 0>
  func.return
}

// -----

func.func @transpose_batch_axis(%a: !mx.tensor<4x4x4xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.transpose: expected blocks along one of the last two axes, found !mx.tensor<4x4x4xmxfp4, axis = 0>
  %b = mx.transpose %a : !mx.tensor<4x4x4xmxfp4, axis = 0> -> !mx.tensor<4x4x4xmxfp4, axis = 0>
  func.return
}

// -----

func.func @transpose_result(%a: !mx.tensor<4x64xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.transpose: expected !mx.tensor<64x4xmxfp4, axis = 0>, found !mx.tensor<64x4xmxfp4, axis = 1>
  %b = mx.transpose %a : !mx.tensor<4x64xmxfp4, axis = 1> -> !mx.tensor<64x4xmxfp4, axis = 1>
  func.return
}

// -----

func.func @matmul_accumulation(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<64x8xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected an accumulation among block, ace, found 'any'
  %c = mx.matmul %a, %b {accumulate = "any"} : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_vector(%a: !mx.tensor<64xmxfp4, axis = 0>, %b: !mx.tensor<64x8xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a left side of rank 2 or more, found !mx.tensor<64xmxfp4, axis = 0>
  %c = mx.matmul %a, %b : !mx.tensor<64xmxfp4, axis = 0>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_ranks(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<2x64x8xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a right side of rank 2 or of the left side's rank, found !mx.tensor<2x64x8xmxfp4, axis = 1>
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<2x64x8xmxfp4, axis = 1> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_left_axis(%a: !mx.tensor<4x64xmxfp4, axis = 0>, %b: !mx.tensor<64x8xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a left side blocked along K, axis 1, found !mx.tensor<4x64xmxfp4, axis = 0>
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 0>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_right_axis(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<64x8xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a right side blocked along K, axis 0, found !mx.tensor<64x8xmxfp4, axis = 1>
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<64x8xmxfp4, axis = 1> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_block_sizes(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<64x8xnvfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected blocks of 32 on both sides, found mxfp4 and nvfp4
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<64x8xnvfp4, axis = 0> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_depth(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<32x8xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a right side of shape [64, 8], found !mx.tensor<32x8xmxfp4, axis = 0>
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<32x8xmxfp4, axis = 0> -> tensor<4x8xf32>
  func.return
}

// -----

func.func @matmul_batch(%a: !mx.tensor<2x4x64xmxfp4, axis = 2>, %b: !mx.tensor<3x64x8xmxfp4, axis = 1>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected a right side of shape [2, 64, 8], found !mx.tensor<3x64x8xmxfp4, axis = 1>
  %c = mx.matmul %a, %b : !mx.tensor<2x4x64xmxfp4, axis = 2>, !mx.tensor<3x64x8xmxfp4, axis = 1> -> tensor<2x4x8xf32>
  func.return
}

// -----

func.func @matmul_result(%a: !mx.tensor<4x64xmxfp4, axis = 1>, %b: !mx.tensor<64x8xmxfp4, axis = 0>) {
  // CHECK: :[[# @LINE + 1]]:3: error: mx.matmul: expected tensor<4x8xf32>, found tensor<4x8xf16>
  %c = mx.matmul %a, %b : !mx.tensor<4x64xmxfp4, axis = 1>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<4x8xf16>
  func.return
}
