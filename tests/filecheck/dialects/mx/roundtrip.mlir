// RUN: %roundtrip

// CHECK-LABEL: @formats(
// CHECK-NEXT: %e4m3 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp8_e4m3, axis = 0>
// CHECK-NEXT: %e5m2 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp8_e5m2, axis = 1>
// CHECK-NEXT: %e3m2 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp6_e3m2, axis = 2>
// CHECK-NEXT: %e2m3 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp6_e2m3, axis = 2>
// CHECK-NEXT: %e2m1 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp4, axis = 2>
// CHECK-NEXT: %int8 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxint8, axis = 2>
// CHECK-NEXT: %nv = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xnvfp4, axis = 2>
func.func @formats(%x: tensor<2x?x33xf32>) {
  %e4m3 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp8_e4m3, axis = 0>
  %e5m2 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp8_e5m2, axis = 1>
  %e3m2 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp6_e3m2, axis = 2>
  %e2m3 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp6_e2m3, axis = 2>
  %e2m1 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxfp4, axis = 2>
  %int8 = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xmxint8, axis = 2>
  %nv = mx.quantize %x : tensor<2x?x33xf32> -> !mx.tensor<2x?x33xnvfp4, axis = 2>
  func.return
}

// CHECK-LABEL: @quantize(
// CHECK-NEXT: %ruled = mx.quantize %x {scale_rule = "rceil", rounding = "away"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
// CHECK-NEXT: %seeded = mx.quantize %x seed %seed {rounding = "stochastic"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
// CHECK-NEXT: %given = mx.quantize %x random_bits(%bits : tensor<?x32xui16>) {rounding = "stochastic"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
// CHECK-NEXT: %half = mx.dequantize %ruled {my.note = 1 : i32} : !mx.tensor<0x32xmxfp4, axis = 1> -> tensor<0x32xf16>
func.func @quantize(%x: tensor<0x32xbf16>, %seed: i64, %bits: tensor<?x32xui16>) {
  %ruled = mx.quantize %x {scale_rule = "rceil", rounding = "away"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
  %seeded = mx.quantize %x seed %seed {rounding = "stochastic"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
  %given = mx.quantize %x random_bits(%bits : tensor<?x32xui16>) {rounding = "stochastic"} : tensor<0x32xbf16> -> !mx.tensor<0x32xmxfp4, axis = 1>
  %half = mx.dequantize %ruled {my.note = 1 : i32} : !mx.tensor<0x32xmxfp4, axis = 1> -> tensor<0x32xf16>
  func.return
}

// CHECK-LABEL: @tensor_scales(
// CHECK-NEXT: %g = mx.amax_scale %x : tensor<?xf32>
// CHECK-NEXT: %q = mx.quantize %x seed %seed tensor_scale %g {rounding = "stochastic"} : tensor<?xf32> -> !mx.tensor<?xnvfp4, axis = 0>
// CHECK-NEXT: %again = mx.tensor_scale %q : !mx.tensor<?xnvfp4, axis = 0>
func.func @tensor_scales(%x: tensor<?xf32>, %seed: i64) {
  %g = mx.amax_scale %x : tensor<?xf32>
  %q = mx.quantize %x seed %seed tensor_scale %g {rounding = "stochastic"} : tensor<?xf32> -> !mx.tensor<?xnvfp4, axis = 0>
  %again = mx.tensor_scale %q : !mx.tensor<?xnvfp4, axis = 0>
  func.return
}

// CHECK-LABEL: @casts(
// CHECK-NEXT: %fp4 = mx.cast %x : tensor<?xf32> to tensor<?xf4E2M1FN>
// CHECK-NEXT: %int8 = mx.cast %x seed %seed {rounding = "stochastic"} : tensor<?xf32> to tensor<?xi8>
// CHECK-NEXT: %scale = mx.cast %x {rounding = "zero"} : tensor<?xf32> to tensor<?xf8E8M0FNU>
// CHECK-NEXT: %wide = mx.cast %fp4 : tensor<?xf4E2M1FN> to tensor<?xbf16>
func.func @casts(%x: tensor<?xf32>, %seed: i64) {
  %fp4 = mx.cast %x : tensor<?xf32> to tensor<?xf4E2M1FN>
  %int8 = mx.cast %x seed %seed {rounding = "stochastic"} : tensor<?xf32> to tensor<?xi8>
  %scale = mx.cast %x {rounding = "zero"} : tensor<?xf32> to tensor<?xf8E8M0FNU>
  %wide = mx.cast %fp4 : tensor<?xf4E2M1FN> to tensor<?xbf16>
  func.return
}

// CHECK-LABEL: @codes(
// CHECK-NEXT: %q = mx.from_codes %codes, %scales : tensor<4x33xui8>, tensor<4x?xi8> -> !mx.tensor<4x33xmxfp4, axis = 1>
// CHECK-NEXT: %nv = mx.from_codes %codes, %scales tensor_scale %g : tensor<4x33xui8>, tensor<4x?xi8> -> !mx.tensor<4x33xnvfp4, axis = 1>
// CHECK-NEXT: %elements, %exponents = mx.to_codes %q : !mx.tensor<4x33xmxfp4, axis = 1> -> tensor<4x33xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
func.func @codes(%codes: tensor<4x33xui8>, %scales: tensor<4x?xi8>, %g: f32) {
  %q = mx.from_codes %codes, %scales : tensor<4x33xui8>, tensor<4x?xi8> -> !mx.tensor<4x33xmxfp4, axis = 1>
  %nv = mx.from_codes %codes, %scales tensor_scale %g : tensor<4x33xui8>, tensor<4x?xi8> -> !mx.tensor<4x33xnvfp4, axis = 1>
  %elements, %exponents = mx.to_codes %q : !mx.tensor<4x33xmxfp4, axis = 1> -> tensor<4x33xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
  func.return
}

// CHECK-LABEL: @matmul(
// CHECK-NEXT: %b = mx.transpose %w : !mx.tensor<8x64xmxfp4, axis = 1> -> !mx.tensor<64x8xmxfp4, axis = 0>
// CHECK-NEXT: %shared = mx.matmul %a, %b : !mx.tensor<2x?x64xmxint8, axis = 2>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<2x?x8xf32>
// CHECK-NEXT: %t = mx.transpose %a : !mx.tensor<2x?x64xmxint8, axis = 2> -> !mx.tensor<2x64x?xmxint8, axis = 1>
// CHECK-NEXT: %batched = mx.matmul %a, %t : !mx.tensor<2x?x64xmxint8, axis = 2>, !mx.tensor<2x64x?xmxint8, axis = 1> -> tensor<2x?x?xf32>
func.func @matmul(%a: !mx.tensor<2x?x64xmxint8, axis = 2>, %w: !mx.tensor<8x64xmxfp4, axis = 1>) {
  %b = mx.transpose %w : !mx.tensor<8x64xmxfp4, axis = 1> -> !mx.tensor<64x8xmxfp4, axis = 0>
  %shared = mx.matmul %a, %b {accumulate = "block"} : !mx.tensor<2x?x64xmxint8, axis = 2>, !mx.tensor<64x8xmxfp4, axis = 0> -> tensor<2x?x8xf32>
  %t = mx.transpose %a : !mx.tensor<2x?x64xmxint8, axis = 2> -> !mx.tensor<2x64x?xmxint8, axis = 1>
  %batched = mx.matmul %a, %t : !mx.tensor<2x?x64xmxint8, axis = 2>, !mx.tensor<2x64x?xmxint8, axis = 1> -> tensor<2x?x?xf32>
  func.return
}
