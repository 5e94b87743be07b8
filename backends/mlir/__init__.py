"""The emitter of upstream MLIR: `func`, `scf`, `cf`, `arith`, `math`, `vector` and `memref`."""
