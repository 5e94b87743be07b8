// REQUIRES: mlir
// RUN: %compare pto.launches.0 pto.products.0 pto.random.0 | filecheck %s

// CHECK: pto.launches.0: the same {{[1-9][0-9]*}} bytes
// CHECK: pto.products.0: the same {{[1-9][0-9]*}} bytes
// CHECK: pto.random.0: the same {{[1-9][0-9]*}} bytes
