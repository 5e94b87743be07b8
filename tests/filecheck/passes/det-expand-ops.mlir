// RUN: t81-opt %s -p 'det-expand-ops{%baseline}' -o %t
// RUN: filecheck %s --check-prefixes=CHECK,BASELINE < %t
// RUN: %keeps_bits
// RUN: t81-opt %s -p 'det-expand-ops{%avx2}' | filecheck %s --check-prefixes=CHECK,AVX2

// CHECK-LABEL: @main
func.func @main(%x: memref<4xf32>, %codes: memref<8xi8>) -> (f32, bf16, f16, i16) {
  %zero = det.constant 0 : index
  %floats = det.load %x[%zero] : memref<4xf32>, vector<4xf32>
  %bytes = det.load %codes[%zero] : memref<8xi8>, vector<8xi8>

  // CHECK: det.shuffle %floats, %floats [0, 2]
  // CHECK-NEXT: det.shuffle %floats, %floats [1, 3]
  // CHECK-NEXT: det.addf {{.*}} : vector<2xf32>
  // CHECK: det.addf {{.*}} : vector<1xf32>
  %sum = det.reduce addf tree %floats : vector<4xf32>

  // CHECK: %brain = det.bitcast {{%\d+}} : i16 to bf16
  %brain = det.truncf %sum : f32 to bf16

  // BASELINE: %half = det.bitcast {{%\d+}} : i16 to f16
  // AVX2-NEXT: %half = det.truncf %sum
  %half = det.truncf %sum : f32 to f16

  // BASELINE: %ones = det.select {{.*}} : vector<8xi8>
  // AVX2-NEXT: %ones = det.lookup %bytes
  %ones = det.lookup %bytes [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4] : vector<8xi8>

  // BASELINE: det.muli {{.*}} : vector<8xi32>
  // BASELINE: %pairs = det.trunci {{.*}} to vector<4xi16>
  // AVX2-NEXT: %pairs = det.pair_dot %ones, %bytes
  %pairs = det.pair_dot %ones, %bytes : vector<8xi8>

  // Integers give the same bits in any order, so the back end may pick one.
  // CHECK-NEXT: %total = det.reduce addi tree %pairs
  %total = det.reduce addi tree %pairs : vector<4xi16>
  func.return %sum, %brain, %half, %total : f32, bf16, f16, i16
}

// CHECK-LABEL: @seal
// CHECK: det.assert shape "expected a size of 0 or more
// CHECK: det.assert shape "expected a buffer
// CHECK: det.seal(%n)
func.func @seal(%m: index, %n: index) -> tensor<?xf32> {
  %buffer = det.alloc(%m) : memref<?xf32>
  %tensor = det.seal(%n) %buffer : memref<?xf32> to tensor<?xf32>
  func.return %tensor : tensor<?xf32>
}
