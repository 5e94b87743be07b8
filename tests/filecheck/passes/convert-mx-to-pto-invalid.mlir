// RUN: t81-opt %s -p convert-mx-to-pto --split-input-file --verify-diagnostics | filecheck %s

!a = !mx.tensor<4x4xmxfp4, axis = 1>
!b = !mx.tensor<4x4xmxfp4, axis = 0>
func.func @main(%a: !a, %b: !b) -> tensor<4x4xf32> {
  // CHECK: :7:3: error: expected the accumulation 'block', whose bits tmatmul.mx gives, found 'ace'
  %c = mx.matmul %a, %b {accumulate = "ace"} : !a, !b -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// -----

!a = !mx.tensor<4x4xnvfp4, axis = 1>
!b = !mx.tensor<4x4xnvfp4, axis = 0>
func.func @main(%a: !a, %b: !b) -> tensor<4x4xf32> {
  // CHECK: error: expected an E8M0 scale for every 32 elements, {{.*}} found nvfp4 and nvfp4
  %c = mx.matmul %a, %b : !a, !b -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// -----

!a = !mx.tensor<4x4xmxfp6_e2m3, axis = 1>
!b = !mx.tensor<4x4xmxint8, axis = 0>
func.func @main(%a: !a, %b: !b) -> tensor<4x4xf32> {
  // CHECK: error: expected MXFP8 or MXFP4, since tmatmul.mx takes no FP6 or INT8, found mxfp6_e2m3 and mxint8
  %c = mx.matmul %a, %b : !a, !b -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// -----

!a = !mx.tensor<4x4xmxfp8_e4m3, axis = 1>
!b = !mx.tensor<4x4xmxfp4, axis = 0>
func.func @main(%a: !a, %b: !b) -> tensor<4x4xf32> {
  // CHECK: error: expected MXFP8 on both sides or MXFP4 on both, {{.*}} found mxfp8_e4m3 and mxfp4
  %c = mx.matmul %a, %b : !a, !b -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// -----

!q = !mx.tensor<4x4xmxfp8_e5m2, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> !q {
  // CHECK: error: expected mxfp8_e4m3 or mxfp4, the formats that tquant.mx writes, found mxfp8_e5m2
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> !q {
  // CHECK: error: expected the rounding 'even', {{.*}} found 'away'
  %q = mx.quantize %x {rounding = "away"} : tensor<4x4xf16> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> !q {
  // CHECK: error: expected the scale rule 'floor' or 'rceil', {{.*}} found 'ceil'
  %q = mx.quantize %x {scale_rule = "ceil"} : tensor<4x4xf16> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf32>) -> !q {
  // CHECK: error: expected f16 or bf16 for mxfp4, {{.*}} would round twice, found f32
  %q = mx.quantize %x : tensor<4x4xf32> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> !q {
  // CHECK: error: expected the scale rule 'floor' for mxfp4, {{.*}} found 'rceil'
  %q = mx.quantize %x {scale_rule = "rceil"} : tensor<4x4xf16> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp8_e4m3, axis = 1>
func.func @main(%x: tensor<4x4xf32>) -> !q {
  // CHECK: error: expected f16 or bf16 for 'rceil', {{.*}} too small a scale, found f32
  %q = mx.quantize %x {scale_rule = "rceil"} : tensor<4x4xf32> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
!b = !mx.tensor<4x4xmxfp4, axis = 0>
func.func @main(%x: tensor<4x4xf16>, %b: !b) -> tensor<4x4xf32> {
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  // CHECK: error: expected mx.quantize and mx.matmul in separate functions, {{.*}} found both
  %c = mx.matmul %q, %b : !q, !b -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> tensor<4x4xf32> {
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  // CHECK: error: expected only mx.matmul, mx.quantize and mx.transpose in a kernel, found 'mx.dequantize'
  %y = mx.dequantize %q : !q -> tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @main(%x: tensor<4x4xf16>) -> (!q, tensor<4x4xf16>) {
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  // CHECK: error: expected a product or a quantized tensor as result 1, found an argument
  func.return %q, %x : !q, tensor<4x4xf16>
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
// CHECK: error: expected a tensor that a5 has a type for as 'unused', found !mx.tensor
func.func @main(%x: tensor<4x4xf16>, %unused: !mx.tensor<4x4xmxint8, axis = 1>) -> !q {
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
func.func @kernel(%x: tensor<4x4xf16>) -> !q {
  %q = mx.quantize %x : tensor<4x4xf16> -> !q
  func.return %q : !q
}
func.func @main(%x: tensor<4x4xf16>) -> !q {
  // CHECK: error: expected no call of a function that becomes a kernel, found one of @kernel
  %q = func.call @kernel(%x) : (tensor<4x4xf16>) -> !q
  func.return %q : !q
}

// -----

!q = !mx.tensor<4x4xmxfp4, axis = 1>
module attributes {pto.target_arch = "a2a3"} {
  // CHECK: error: expected the target a5, which alone has MX instructions, found a2a3
  func.func @main(%x: tensor<4x4xf16>) -> !q {
    %q = mx.quantize %x : tensor<4x4xf16> -> !q
    func.return %q : !q
  }
}
