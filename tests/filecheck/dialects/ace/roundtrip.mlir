// RUN: %roundtrip

// CHECK-LABEL: @outer_products(
// CHECK-NEXT: %zero = ace.tilezero
// CHECK-NEXT: %bsr = ace.bsrinit
// CHECK-NEXT: %integers = ace.top4bsud %zero, %a, %b
// CHECK-NEXT: %floats = ace.top2bf16ps %zero, %pairs, %pairs
// CHECK-NEXT: %emulated = ace.top2bf16ps %floats, %pairs, %pairs {profile = "sde"}
// CHECK-NEXT: %scaled = ace.top4mxbssps %zero, %a, %b, %bsr
// CHECK-NEXT: %grouped = ace.top4mxbhf8ps %scaled, %a, %b, %bsr {a_group = 3 : i64, b_group = 1 : i64, profile = "sde"}
func.func @outer_products(%a: vector<64xi8>, %b: vector<64xi8>, %pairs: vector<32xbf16>) {
  %zero = ace.tilezero
  %bsr = ace.bsrinit
  %integers = ace.top4bsud %zero, %a, %b
  %floats = ace.top2bf16ps %zero, %pairs, %pairs
  %emulated = ace.top2bf16ps %floats, %pairs, %pairs {profile = "sde"}
  %scaled = ace.top4mxbssps %zero, %a, %b, %bsr
  %grouped = ace.top4mxbhf8ps %scaled, %a, %b, %bsr {a_group = 3 : i64, b_group = 1 : i64, profile = "sde"}
  func.return
}

// CHECK-LABEL: @moves(
// CHECK-NEXT: %zero = ace.tilezero
// CHECK-NEXT: %with_row = ace.tilemovrow_write %zero, %dwords, %index : vector<16xi32>
// CHECK-NEXT: %with_column = ace.tilemovcol %with_row, %floats, %index : vector<16xf32>
// CHECK-NEXT: %row = ace.tilemovrow_read %with_column, %index : vector<16xf32>
// CHECK-NEXT: %converted = ace.tcvtrowd2ps %with_row, %index
// CHECK-NEXT: %halves = ace.tcvtrowps2bf16h %with_column, %index
// CHECK-NEXT: %bsr = ace.bsrmovf %bytes, %bytes
// CHECK-NEXT: %high = ace.bsrmovh_read %bsr
// CHECK-NEXT: %swapped = ace.bsrmovl_write %bsr, %high
func.func @moves(%index: i32, %dwords: vector<16xi32>, %floats: vector<16xf32>, %bytes: vector<64xi8>) {
  %zero = ace.tilezero
  %with_row = ace.tilemovrow_write %zero, %dwords, %index : vector<16xi32>
  %with_column = ace.tilemovcol %with_row, %floats, %index : vector<16xf32>
  %row = ace.tilemovrow_read %with_column, %index : vector<16xf32>
  %converted = ace.tcvtrowd2ps %with_row, %index
  %halves = ace.tcvtrowps2bf16h %with_column, %index
  %bsr = ace.bsrmovf %bytes, %bytes
  %high = ace.bsrmovh_read %bsr
  %swapped = ace.bsrmovl_write %bsr, %high
  func.return
}

// CHECK-LABEL: @carried(
// CHECK-NEXT: %zero = ace.tilezero
// CHECK-NEXT: %unit = ace.bsrinit
// CHECK-NEXT: %sum, %last = det.for %k < %count carry(%acc = %zero : !ace.tile, %bsr = %unit : !ace.bsr) {
// CHECK-NEXT:   %next = ace.top4mxhf8ps %acc, %a, %a, %bsr
// CHECK-NEXT:   det.yield %next, %bsr : !ace.tile, !ace.bsr
// CHECK-NEXT: }
func.func @carried(%count: index, %a: vector<64xi8>) {
  %zero = ace.tilezero
  %unit = ace.bsrinit
  %sum, %last = det.for %k < %count carry(%acc = %zero : !ace.tile, %bsr = %unit : !ace.bsr) {
    %next = ace.top4mxhf8ps %acc, %a, %a, %bsr
    det.yield %next, %bsr : !ace.tile, !ace.bsr
  }
  func.return
}

// CHECK-LABEL: @converts(
// CHECK-NEXT: %fp8 = ace.vcvt2ph2hf8s %halves, %halves
// CHECK-NEXT: %biased = ace.vcvtbiasps2bf8 %bias, %floats {profile = "sde"}
// CHECK-NEXT: %wide = ace.vcvtbf82ps %biased
// CHECK-NEXT: %fp6 = ace.vcvthf82hf6s %fp8
// CHECK-NEXT: %back = ace.vcvthf62hf8 %fp6
// CHECK-NEXT: %fields = ace.vunpackb %back {imm8 = 49 : i64}
// CHECK-NEXT: %found = ace.vpermi2b %fields, %fp8, %back
// CHECK-NEXT: %clamped = ace.vpmovssdb %bias
func.func @converts(%halves: vector<32xf16>, %floats: vector<16xf32>, %bias: vector<16xi32>) {
  %fp8 = ace.vcvt2ph2hf8s %halves, %halves
  %biased = ace.vcvtbiasps2bf8 %bias, %floats {profile = "sde"}
  %wide = ace.vcvtbf82ps %biased
  %fp6 = ace.vcvthf82hf6s %fp8
  %back = ace.vcvthf62hf8 %fp6
  %fields = ace.vunpackb %back {imm8 = 49}
  %found = ace.vpermi2b %fields, %fp8, %back
  %clamped = ace.vpmovssdb %bias
  func.return
}

// CHECK-LABEL: @products(
// CHECK-NEXT: %bytes = ace.matmul %a, %b : tensor<2x?x37xui8>, tensor<?x8xi8> -> tensor<2x?x8xi32>
// CHECK-NEXT: %floats = ace.matmul %h, %h {profile = "sde"} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
// CHECK-NEXT: %blocks = mx.matmul %p, %q {accumulate = "ace", profile = "sde"} : !mx.tensor<?x?xmxfp4, axis = 1>, !mx.tensor<?x?xmxfp8_e5m2, axis = 0> -> tensor<?x?xf32>
func.func @products(%a: tensor<2x?x37xui8>, %b: tensor<?x8xi8>, %h: tensor<?x?xbf16>, %p: !mx.tensor<?x?xmxfp4, axis = 1>, %q: !mx.tensor<?x?xmxfp8_e5m2, axis = 0>) {
  %bytes = ace.matmul %a, %b : tensor<2x?x37xui8>, tensor<?x8xi8> -> tensor<2x?x8xi32>
  %floats = ace.matmul %h, %h {profile = "sde"} : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  %blocks = mx.matmul %p, %q {accumulate = "ace", profile = "sde"} : !mx.tensor<?x?xmxfp4, axis = 1>, !mx.tensor<?x?xmxfp8_e5m2, axis = 0> -> tensor<?x?xf32>
  func.return
}

// CHECK-LABEL: @panels(
// CHECK-NEXT: %pairs = ace.pack %h {axis = 1 : i64} : tensor<2x?x?xbf16> -> tensor<2x?x?xi8>
// CHECK-NEXT: %scaled = ace.pack %codes scales(%scales : tensor<?x?xui8>) {axis = 0 : i64} : tensor<?x?xf8E4M3FN> -> tensor<?x?xi8>
func.func @panels(%h: tensor<2x?x?xbf16>, %codes: tensor<?x?xf8E4M3FN>, %scales: tensor<?x?xui8>) {
  %pairs = ace.pack %h {axis = 1 : i64} : tensor<2x?x?xbf16> -> tensor<2x?x?xi8>
  %scaled = ace.pack %codes scales(%scales : tensor<?x?xui8>) {axis = 0 : i64} : tensor<?x?xf8E4M3FN> -> tensor<?x?xi8>
  func.return
}

// CHECK-LABEL: @epilogues(
// CHECK-NEXT: %biased = ace.epilogue "add" %c(%v : tensor<?xi32>) {along = "columns"} : tensor<4x?xi32> -> tensor<4x?xi32>
// CHECK-NEXT: %updated = ace.epilogue "add_row_col_products" %biased(%v, %v : tensor<?xi32>, tensor<?xi32>) : tensor<4x?xi32> -> tensor<4x?xi32>
// CHECK-NEXT: %scaled = ace.epilogue "q_scale" %updated(%m : i32) {shift = 7 : i64, ties = "odd"} : tensor<4x?xi32> -> tensor<4x?xi32>
// CHECK-NEXT: %stored = ace.epilogue "store" %scaled {transposed} : tensor<4x?xi32> -> tensor<?x4xui8>
func.func @epilogues(%c: tensor<4x?xi32>, %v: tensor<?xi32>, %m: i32) {
  %biased = ace.epilogue "add" %c(%v : tensor<?xi32>) {along = "columns"} : tensor<4x?xi32> -> tensor<4x?xi32>
  %updated = ace.epilogue "add_row_col_products" %biased(%v, %v : tensor<?xi32>, tensor<?xi32>) : tensor<4x?xi32> -> tensor<4x?xi32>
  %scaled = ace.epilogue "q_scale" %updated(%m : i32) {shift = 7 : i64, ties = "odd"} : tensor<4x?xi32> -> tensor<4x?xi32>
  %stored = ace.epilogue "store" %scaled {transposed} : tensor<4x?xi32> -> tensor<?x4xui8>
  func.return
}
