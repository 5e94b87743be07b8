// RUN: t81-opt %s -p 'lower-to-cpu{%avx2}' -o %t
// RUN: filecheck %s --check-prefixes=CHECK,AVX2 < %t
// RUN: t81-run %t --random 0 --size a=4x32 --size b=32x3 --check
// RUN: t81-opt %s -p 'lower-to-cpu{%baseline}' | filecheck %s --check-prefixes=CHECK,BASELINE
// RUN: not t81-opt %s -p 'lower-to-cpu{vector_bits=100}' 2>&1 | filecheck %s --check-prefix=USAGE

!lhs = !mx.tensor<?x?xmxfp4, axis = 1>
!rhs = !mx.tensor<?x?xmxfp4, axis = 0>

// Packing either side and the tasks all get threads, and a register tile is two vectors wide.
// CHECK-LABEL: @main
// CHECK: det.keep %b
// CHECK: det.parallel {{.*}} threads(
// CHECK: det.parallel {{.*}} threads(
// CHECK: det.parallel {{%\d+}} < {{%\d+}}, {{%\d+}} < {{%\d+}} threads(
// AVX2: det.pair_dot {{.*}} : vector<64xi8>
// AVX2: det.fma {{.*}} : vector<16xf32>
// BASELINE-NOT: {{det.pair_dot|det.lookup|det.fma}}
// BASELINE: det.addf {{.*}} : vector<8xf32>
// BASELINE-NOT: {{det.pair_dot|det.lookup|det.fma}}
// CHECK: func.return
func.func @main(%a: !lhs, %b: !rhs) -> tensor<?x?xf32> {
  %c = mx.matmul %a, %b : !lhs, !rhs -> tensor<?x?xf32>
  func.return %c : tensor<?x?xf32>
}

// USAGE: expected vector_bits of 128, 256 or 512, found 100
