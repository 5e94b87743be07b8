"""Upstream MLIR's ops that xDSL lacks, added to xDSL's dialects of the same names."""
