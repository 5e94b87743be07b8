// REQUIRES: mlir
// RUN: %compare det.kernels.0 det.tasks.0 det.random.0 | filecheck %s

// CHECK: det.kernels.0: the same bounds fault
// CHECK: det.kernels.0: the same {{[1-9][0-9]*}} bytes
// CHECK: det.tasks.0: the same {{[1-9][0-9]*}} bytes
// CHECK: det.random.0: the same {{[1-9][0-9]*}} bytes
