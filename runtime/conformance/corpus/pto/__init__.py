"""PTO kernels."""
