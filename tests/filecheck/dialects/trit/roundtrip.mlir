// RUN: %roundtrip

// CHECK-LABEL: @every_op
func.func @every_op(%x: tensor<4x10xi8>, %in: tensor<4xi8>, %n: index) {
  // CHECK-NEXT: %p = trit.pack %x : tensor<4x10xi8> -> tensor<4x3xui8>
  %p = trit.pack %x : tensor<4x10xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %q = trit.pack %x {packing = "base243"} : tensor<4x10xi8> -> tensor<4x2xui8>
  %q = trit.pack %x {packing = "base243"} : tensor<4x10xi8> -> tensor<4x2xui8>
  // CHECK-NEXT: %y = trit.unpack %q length %n {packing = "base243"} : tensor<4x2xui8> -> tensor<4x?xi8>
  %y = trit.unpack %q length %n {packing = "base243"} : tensor<4x2xui8> -> tensor<4x?xi8>
  // CHECK-NEXT: %r = trit.repack %q length %n {from = "base243", to = "canonical"} : tensor<4x2xui8> -> tensor<4x?xi8>
  %r = trit.repack %q length %n {from = "base243", to = "canonical"} : tensor<4x2xui8> -> tensor<4x?xi8>
  // CHECK-NEXT: %not = trit.not %p length %n : tensor<4x3xui8> -> tensor<4x3xui8>
  %not = trit.not %p length %n : tensor<4x3xui8> -> tensor<4x3xui8>
  // CHECK-NEXT: %and = trit.and %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  %and = trit.and %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %or = trit.or %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  %or = trit.or %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %xor = trit.xor %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  %xor = trit.xor %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %mul = trit.mul %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  %mul = trit.mul %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %add = trit.add %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  %add = trit.add %p, %r length %n : tensor<4x3xui8>, tensor<4x?xi8> -> tensor<4x3xui8>
  // CHECK-NEXT: %sum, %out = trit.add_carry %p, %p, %in length %n : tensor<4x3xui8>, tensor<4x3xui8>, tensor<4xi8> -> tensor<4x3xui8>, tensor<4xi8>
  %sum, %out = trit.add_carry %p, %p, %in length %n : tensor<4x3xui8>, tensor<4x3xui8>, tensor<4xi8> -> tensor<4x3xui8>, tensor<4xi8>
  // CHECK-NEXT: %dot = trit.dot %p, %p length %n : tensor<4x3xui8>, tensor<4x3xui8> -> tensor<4xi64>
  %dot = trit.dot %p, %p length %n : tensor<4x3xui8>, tensor<4x3xui8> -> tensor<4xi64>
  // CHECK-NEXT: %product = trit.matmul %x, %p : tensor<4x10xi8>, tensor<4x3xui8> -> tensor<4x4xi32>
  %product = trit.matmul %x, %p : tensor<4x10xi8>, tensor<4x3xui8> -> tensor<4x4xi32>
  func.return
}
