"""Passes to, on and from the `ace` dialect."""
