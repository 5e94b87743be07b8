// RUN: %diagnose

func.func @pack_element(%a: tensor<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected rows of i8, found tensor<4xi32>
  %r = trit.pack %a : tensor<4xi32> -> tensor<1xui8>
  func.return
}

// -----

func.func @pack_scalar(%a: tensor<i8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected rows of i8, found tensor<i8>
  %r = trit.pack %a : tensor<i8> -> tensor<1xui8>
  func.return
}

// -----

func.func @pack_width(%a: tensor<5xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected rows of 2 bytes for 5 trits, found tensor<1xui8>
  %r = trit.pack %a : tensor<5xi8> -> tensor<1xui8>
  func.return
}

// -----

func.func @pack_rows(%a: tensor<2x4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected leading sizes [2], found tensor<3x1xui8>
  %r = trit.pack %a : tensor<2x4xi8> -> tensor<3x1xui8>
  func.return
}

// -----

func.func @pack_packing(%a: tensor<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected a packing among canonical, base243, found 'base81'
  %r = trit.pack %a {packing = "base81"} : tensor<4xi8> -> tensor<1xui8>
  func.return
}

// -----

func.func @pack_option(%a: tensor<4xi8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.pack: expected an option among packing, found 'paking'
  %r = trit.pack %a {paking = "base243"} : tensor<4xi8> -> tensor<1xui8>
  func.return
}

// -----

func.func @unpack_width(%a: tensor<1xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.unpack: expected rows of 2 bytes for 6 trits, found tensor<1xui8>
  %r = trit.unpack %a length %n {packing = "base243"} : tensor<1xui8> -> tensor<6xi8>
  func.return
}

// -----

func.func @repack_packing(%a: tensor<1xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.repack: expected a packing among canonical, base243, found 'pt5'
  %r = trit.repack %a length %n {from = "canonical", to = "pt5"} : tensor<1xui8> -> tensor<1xui8>
  func.return
}

// -----

func.func @not_element(%a: tensor<1xf32>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.not: expected rows of ui8 or i8, found tensor<1xf32>
  %r = trit.not %a length %n : tensor<1xf32> -> tensor<1xf32>
  func.return
}

// -----

func.func @not_result(%a: tensor<1xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.not: expected tensor<1xui8>, found tensor<2xui8>
  %r = trit.not %a length %n : tensor<1xui8> -> tensor<2xui8>
  func.return
}

// -----

func.func @and_shapes(%a: tensor<1xui8>, %b: tensor<2xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.and: expected the shape [1], found tensor<2xui8>
  %r = trit.and %a, %b length %n : tensor<1xui8>, tensor<2xui8> -> tensor<1xui8>
  func.return
}

// -----

func.func @add_result(%a: tensor<1xui8>, %b: tensor<1xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.add: expected tensor<1xui8>, found tensor<2xui8>
  %r = trit.add %a, %b length %n : tensor<1xui8>, tensor<1xui8> -> tensor<2xui8>
  func.return
}

// -----

func.func @add_carry_shape(%a: tensor<2x1xui8>, %b: tensor<2x1xui8>, %c: tensor<i8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.add_carry: expected tensor<2xi8>, found tensor<i8>
  %r, %s = trit.add_carry %a, %b, %c length %n : tensor<2x1xui8>, tensor<2x1xui8>, tensor<i8> -> tensor<2x1xui8>, tensor<2xi8>
  func.return
}

// -----

func.func @dot_result(%a: tensor<1xui8>, %b: tensor<1xui8>, %n: index) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.dot: expected tensor<i64>, found tensor<i32>
  %r = trit.dot %a, %b length %n : tensor<1xui8>, tensor<1xui8> -> tensor<i32>
  func.return
}

// -----

func.func @matmul_activations(%a: tensor<2x4xui8>, %b: tensor<3x1xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.matmul: expected rows of i8, found tensor<2x4xui8>
  %r = trit.matmul %a, %b : tensor<2x4xui8>, tensor<3x1xui8> -> tensor<2x3xi32>
  func.return
}

// -----

func.func @matmul_rank(%a: tensor<2x4xi8>, %b: tensor<1xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.matmul: expected weights of rank 2, found tensor<1xui8>
  %r = trit.matmul %a, %b : tensor<2x4xi8>, tensor<1xui8> -> tensor<2x1xi32>
  func.return
}

// -----

func.func @matmul_depth(%a: tensor<2x5xi8>, %b: tensor<3x1xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.matmul: expected rows of 2 bytes for 5 trits, found tensor<3x1xui8>
  %r = trit.matmul %a, %b : tensor<2x5xi8>, tensor<3x1xui8> -> tensor<2x3xi32>
  func.return
}

// -----

func.func @matmul_result(%a: tensor<2x4xi8>, %b: tensor<3x1xui8>) {
  // CHECK: :[[# @LINE + 1]]:3: error: trit.matmul: expected tensor<2x3xi32>, found tensor<2x3xf32>
  %r = trit.matmul %a, %b : tensor<2x4xi8>, tensor<3x1xui8> -> tensor<2x3xf32>
  func.return
}
