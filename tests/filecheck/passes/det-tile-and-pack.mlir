// RUN: t81-opt %s -p 'convert-mx-to-det,det-tile-and-pack{%avx2}' -o %t
// RUN: filecheck %s < %t
// RUN: t81-run %t --random 0 --size a=4x32 --check --outputs %t.after.npz
// RUN: t81-run %s --random 0 --size a=4x32 --backend oracle --outputs %t.before.npz
// RUN: cmp %t.before.npz %t.after.npz

!lhs = !mx.tensor<?x32xmxint8, axis = 1>
!rhs = !mx.tensor<32x13xmxfp4, axis = 0>
!column = !mx.tensor<32x1xmxfp4, axis = 0>

// CHECK-LABEL: @main

// The weight is packed into panels of 32 columns, which a back end may keep.
// CHECK: det.keep %b : {{.*}} -> memref<{{.*}}x4x32xi32>, memref<{{.*}}x32xi16>

// Each task has its own sums, in strips of 5 rows.
// CHECK: [[SUMS:%\d+]] = det.alloc({{.*}}) : memref<{{.*}}x5x32xf32>

// Few rows read the panel itself. The guard picks between a step in f32 and one in f64.
// CHECK: [[GUARD:%\d+]] = det.cmpi sle, {{.*}} : i32
// CHECK: det.parallel {{%\d+}} < {{%\d+}} {
// CHECK: det.lookup
// CHECK: det.pair_dot {{.*}} : vector<4xi8>
// CHECK: scf.if [[GUARD]] -> (f32) {
// CHECK: det.fma {{.*}} : f32
// CHECK: } else {
// CHECK: det.truncf {{.*}} : f64 to f32
// CHECK: det.store {{%\d+}}, [[SUMS]]

// More rows share a decoded stretch of it, so their register tile decodes nothing.
// CHECK: [[STAGE:%\d+]] = det.alloc() : memref<{{.*}}x16xi32>
// CHECK: det.lookup
// CHECK: det.store {{%\d+}}, [[STAGE]]
// CHECK: det.parallel {{%\d+}} < {{%\d+}}, {{%\d+}} < {{%\d+}} {
// CHECK-NOT: det.lookup
// CHECK: det.load [[STAGE]]
// CHECK-NOT: det.lookup
// CHECK: det.store {{%\d+}}, [[SUMS]]
func.func @main(%a: !lhs, %b: !rhs) -> tensor<?x13xf32> {
  %c = mx.matmul %a, %b : !lhs, !rhs -> tensor<?x13xf32>
  func.return %c : tensor<?x13xf32>
}

// A tall product is computed as its transpose. Its left side is kept only if it cannot change.
// CHECK-LABEL: @tall(
// CHECK-NOT: det.keep
func.func @tall(%a: !lhs, %b: !column) -> tensor<?x1xf32> {
  %c = mx.matmul %a, %b : !lhs, !column -> tensor<?x1xf32>
  func.return %c : tensor<?x1xf32>
}

// CHECK-LABEL: @tall_and_frozen
// CHECK: det.keep %a
func.func @tall_and_frozen(%a: !lhs, %b: !column) -> tensor<?x1xf32>
    attributes {det.keeps_only_frozen} {
  %c = mx.matmul %a, %b : !lhs, !column -> tensor<?x1xf32>
  func.return %c : tensor<?x1xf32>
}

// A buffer may change between calls, so its packed form is not kept. Sums in f64 need no guard.
// CHECK-LABEL: @buffers
// CHECK-NOT: {{det.keep|det.contract}}
// CHECK: det.fma {{.*}} : f64
// CHECK-NOT: {{det.keep|det.contract|scf.if .* -> \(f}}
// CHECK: func.return
func.func @buffers(%a: memref<1x?x2x32xi8>, %s: memref<1x?x2xi8>) -> memref<1x?x?xf32> {
  %c = det.contract round 32 (mxfp8_e4m3, mxfp8_e4m3) in f64 %a, %s, %a, %s
      : memref<1x?x2x32xi8>, memref<1x?x2xi8>, memref<1x?x2x32xi8>, memref<1x?x2xi8> to memref<1x?x?xf32>
  func.return %c : memref<1x?x?xf32>
}
