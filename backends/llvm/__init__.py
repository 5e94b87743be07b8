"""The LLVM emitter. It is mechanical, and knows no matmul."""
