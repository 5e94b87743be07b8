"""The facts and the vocabulary of the PTO machine. This package does not import xDSL."""
