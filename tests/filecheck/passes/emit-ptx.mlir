// RUN: t81-opt %s -t ptx -o %t.ptx
// RUN: filecheck %s < %t.ptx
// RUN: %if ptxas %{ ptxas -arch=sm_90 %t.ptx -o %t.cubin %}

// CHECK: .target sm_90
// CHECK: cp.async.cg.shared.global
// CHECK: mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32
func.func @main(%x: tensor<?x?xf32>, %w: !mx.tensor<?x?xmxfp4, axis = 0>) -> tensor<?x?xf32> {
  %a = mx.quantize %x : tensor<?x?xf32> -> !mx.tensor<?x?xmxint8, axis = 1>
  %y = mx.matmul %a, %w
      : !mx.tensor<?x?xmxint8, axis = 1>, !mx.tensor<?x?xmxfp4, axis = 0> -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}
