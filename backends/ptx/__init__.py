"""What the LLVM emitter does differently for an NVIDIA GPU, and for the host that drives one."""
