"""Each module has a list `CASES`, and is named in `SUITES` of run.py."""
