// REQUIRES: mlir
// RUN: %compare mx.quantize.6 mx.matmul.0 | filecheck %s

// CHECK: mx.quantize.6: the same {{[1-9][0-9]*}} bytes
// CHECK: mx.matmul.0: the same shape fault
// CHECK: mx.matmul.0: the same {{[1-9][0-9]*}} bytes
