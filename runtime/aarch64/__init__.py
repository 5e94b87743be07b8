"""The `cpu-aarch64` back end: NEON code from the LLVM emitter, run under qemu-user."""
