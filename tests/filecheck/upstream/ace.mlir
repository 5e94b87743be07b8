// REQUIRES: mlir
// RUN: %compare ace.matmul.0 ace.random.0 | filecheck %s

// CHECK: ace.matmul.0: the same {{[1-9][0-9]*}} bytes
// CHECK: ace.random.0: the same {{[1-9][0-9]*}} bytes
