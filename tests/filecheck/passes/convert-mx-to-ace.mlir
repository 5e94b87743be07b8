// RUN: t81-opt %s -p convert-mx-to-ace -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits
// RUN: t81-opt %s -p 'convert-mx-to-ace{only_profile="sde"}' | filecheck %s --check-prefix=SDE

!rows = !mx.tensor<20x64xmxfp8_e5m2, axis = 1>
!columns = !mx.tensor<64x16xmxfp4, axis = 0>

// CHECK-LABEL: @main
// SDE-LABEL: @main
// SDE-NOT: mx.matmul
// SDE: ace.top4mxbhf8ps
func.func @main(%a: !rows, %b: !columns, %bias: tensor<16xf32>) -> tensor<20x16xf16> {
  // FP8 is packed as it is, and FP4 once it is widened.
  // CHECK: [[RESULT:%\d+]] = det.alloc() : memref<20x16xf16>
  // CHECK: ace.pack {{.*}} tensor<20x64xi8>
  // CHECK: [[FP4:%\d+]] = ace.vunpackb {{%\d+}} {imm8 = 16 : i64}
  // CHECK-NEXT: ace.vpermb [[FP4]]
  // CHECK: ace.pack {{.*}} tensor<16x64xi8>

  // Two panels of rows take two tiles and two groups of scales, written once for each block.
  // CHECK: ace.tilezero
  // CHECK-NEXT: ace.tilezero
  // CHECK-NEXT: [[TOP:%\d+]], [[BOTTOM:%\d+]] = det.for
  // CHECK: [[BSR:%\d+]] = ace.bsrmovf
  // CHECK: det.for
  // CHECK: ace.top4mxbhf8ps {{.*}}, [[BSR]] {a_group = 0 : i64, b_group = 0 : i64, profile = "sde"}
  // CHECK-NEXT: ace.top4mxbhf8ps {{.*}}, [[BSR]] {a_group = 1 : i64, b_group = 0 : i64, profile = "sde"}
  // CHECK-NEXT: det.yield
  %c = mx.matmul %a, %b {accumulate = "ace", profile = "sde"}
      : !rows, !columns -> tensor<20x16xf32>

  // Each row goes from its tile through the steps to the result.
  // CHECK: ace.tilemovrow_read [[TOP]]
  // CHECK: [[SUM:%\d+]] = det.addf {{.*}} vector<16xf32>
  // CHECK-NEXT: [[HALVES:%\d+]] = det.truncf [[SUM]]
  // CHECK-NEXT: det.store [[HALVES]], {{.*}} clip
  // CHECK: ace.tilemovrow_read [[BOTTOM]]
  // CHECK-NOT: ace.epilogue
  // CHECK: %halves = det.seal() [[RESULT]]
  %biased = ace.epilogue "add" %c (%bias : tensor<16xf32>) {along = "columns"}
      : tensor<20x16xf32> -> tensor<20x16xf32>
  %halves = ace.epilogue "store" %biased : tensor<20x16xf32> -> tensor<20x16xf16>
  func.return %halves : tensor<20x16xf16>
}

// Unknown sizes take all eight tiles. Integer products are the same in both profiles.
// CHECK-LABEL: @bytes
// CHECK: det.assert shape "expected a right side
// CHECK: ace.pack %a {axis = 1 : i64}
// CHECK-NEXT: ace.pack %b {axis = 0 : i64}
// CHECK: det.parallel
// CHECK-COUNT-8: ace.tilezero
// CHECK-NEXT: det.for
// CHECK-COUNT-8: ace.top4busd
// CHECK-NEXT: det.yield
// SDE-LABEL: @bytes
// SDE-NEXT: ace.matmul
func.func @bytes(%a: tensor<?x?xui8>, %b: tensor<?x?xi8>) -> tensor<?x?xi32> {
  %c = ace.matmul %a, %b {profile = "sde"} : tensor<?x?xui8>, tensor<?x?xi8> -> tensor<?x?xi32>
  func.return %c : tensor<?x?xi32>
}

// CHECK-LABEL: @bfloats
// CHECK: ace.top2bf16ps {{.*}} {profile = "spec"}
// SDE-LABEL: @bfloats
// SDE-NEXT: ace.matmul
func.func @bfloats(%a: tensor<4x6xbf16>, %b: tensor<6x4xbf16>) -> tensor<4x4xf32> {
  %c = ace.matmul %a, %b : tensor<4x6xbf16>, tensor<6x4xbf16> -> tensor<4x4xf32>
  func.return %c : tensor<4x4xf32>
}

// ACE would give other bits.
// CHECK-LABEL: @block
// CHECK-NEXT: %c = mx.matmul %a, %b :
// CHECK-NEXT: func.return %c
func.func @block(%a: !rows, %b: !columns) -> tensor<20x16xf32> {
  %c = mx.matmul %a, %b {accumulate = "block"} : !rows, !columns -> tensor<20x16xf32>
  func.return %c : tensor<20x16xf32>
}
