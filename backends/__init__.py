"""Code generation from `det`."""
