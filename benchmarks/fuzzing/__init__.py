"""The inputs that `fuzz.py` makes, and what it does with each."""
