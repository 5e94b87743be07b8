// This one needs no MLIR tools.
// RUN: t81-opt %s -t 'mlir-upstream{entry=widen}' -o %t
// RUN: filecheck %s < %t
// RUN: not grep -E '(det|mx)\.[a-z_]+ ' %t

// CHECK: func.func @"widen"(%q_1: memref<?x2x16xi8>, %q_2: memref<?x2xi8>, %q_size_1: index)
// CHECK-SAME: -> (memref<?x64xf32>)
// CHECK: cf.assert {{.*}}interface.mlir:9:1: error: expected codes and scales of the given sizes
func.func @widen(%q: !mx.tensor<?x64xmxfp4, axis = 1>) -> tensor<?x64xf32> {
  %y = mx.dequantize %q : !mx.tensor<?x64xmxfp4, axis = 1> -> tensor<?x64xf32>
  func.return %y : tensor<?x64xf32>
}

func.func @main() {
  func.return
}
