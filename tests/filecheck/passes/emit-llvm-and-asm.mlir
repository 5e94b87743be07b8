// RUN: t81-opt %s -t 'llvm{portable=true}' | filecheck %s --check-prefix=LLVM
// RUN: t81-opt %s -t asm | filecheck %s --check-prefix=ASM

// No fast-math flag reaches LLVM, so the product and the sum stay apart on a host with FMA too.
// LLVM: fmul <4 x float>
// LLVM: fadd <4 x float>
// ASM-NOT: {{fmadd|fmla}}
// ASM: {{mulps|fmul}}
// ASM-NOT: {{fmadd|fmla}}
func.func @main(%x: memref<?xf32>, %a: f32) {
  %n = det.dim %x[0] : memref<?xf32>
  det.parallel %i < %n {
    %element = det.load %x[%i] : memref<?xf32>
    %product = arith.mulf %element, %a fastmath<fast> : f32
    %sum = arith.addf %product, %a fastmath<fast> : f32
    det.store %sum, %x[%i] : memref<?xf32>
  }
  func.return
}
