"""Ahead-of-time output: an object file that needs only the C library, and its header."""
