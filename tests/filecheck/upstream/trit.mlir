// REQUIRES: mlir
// RUN: %compare %S/../../../examples/trit_linear.mlir | filecheck %s

// CHECK: trit_linear.mlir: the same {{[1-9][0-9]*}} bytes
