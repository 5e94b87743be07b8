"""Programs in `det`, with `arith` and `scf`."""
