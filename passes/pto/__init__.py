"""The lowering of PTO kernels to `det`."""
