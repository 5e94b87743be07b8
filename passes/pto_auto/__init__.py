"""Passes that write PTO kernels, and that give them what Auto style leaves to the compiler."""
