// RUN: t81-opt %s -p convert-trit-to-det -o %t
// RUN: filecheck %s < %t
// RUN: %keeps_bits
// RUN: t81-opt %s -p 'lower-to-cpu{vector_bits=512 registers=32 byte_ops=true quad_dot=none}' -o %t
// RUN: %keeps_bits

!trits = tensor<2x41xi8>
!packed = tensor<2x11xui8>

// CHECK-LABEL: @main(
func.func @main(%x: !trits) -> (!trits, tensor<2xi8>, tensor<2xi64>, tensor<2x2xi32>) {
  %n = det.constant 41 : index
  %two = arith.constant dense<2> : !trits
  %trits = arith.remsi %x, %two : !trits
  %carry = arith.constant dense<[1, -1]> : tensor<2xi8>

  // CHECK: det.parallel
  // CHECK: det.assert value "expected a trit of -1, 0 or 1
  // CHECK: %dense = det.seal
  %dense = trit.pack %trits {packing = "base243"} : !trits -> tensor<2x9xui8>
  // CHECK: det.assert value "expected a number below 243
  // CHECK: %a = det.seal
  %a = trit.repack %dense length %n {from = "base243", to = "canonical"} : tensor<2x9xui8> -> !packed

  // One vector is checked and computed. Only a fault looks at single bytes.
  // CHECK: det.load {{.*}} clip {{.*}} vector<128xi8>
  // CHECK: det.reduce ori
  // CHECK: scf.if
  // CHECK: det.assert value "expected no pair of bits 10
  // CHECK: det.store {{.*}} clip {{.*}} vector<128xi8>
  // CHECK: det.assert value "expected zero trits after the end
  // CHECK: %b = det.seal
  %b = trit.not %a length %n : !packed -> !packed
  %c = trit.xor %a, %b length %n : !packed, !packed -> !packed
  %sum, %out = trit.add_carry %a, %c, %carry length %n
      : !packed, !packed, tensor<2xi8> -> !packed, tensor<2xi8>
  %digits = trit.unpack %sum length %n : !packed -> !trits
  %dot = trit.dot %a, %sum length %n : !packed, !packed -> tensor<2xi64>

  // CHECK-NOT: {{trit\.|det.keep}}
  // CHECK: det.contract wrap 4 (i8, i2) {{.*}} : memref<1x2x41xi8>, memref<1x2x11xi8>
  %y = trit.matmul %x, %sum : !trits, !packed -> tensor<2x2xi32>
  func.return %digits, %out, %dot, %y : !trits, tensor<2xi8>, tensor<2xi64>, tensor<2x2xi32>
}

// A weight that is an argument is checked once.
// CHECK-LABEL: @layer(
// CHECK: det.keep %w
// CHECK: det.assert value "expected no pair of bits 10
// CHECK: det.yield {{.*}} : memref<i8>
// CHECK: det.contract
func.func private @layer(%x: !trits, %w: !packed) -> tensor<2x2xi32> {
  %y = trit.matmul %x, %w : !trits, !packed -> tensor<2x2xi32>
  func.return %y : tensor<2x2xi32>
}
