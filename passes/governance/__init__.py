"""Passes on the semantic program: whether an accelerator may run it, and what each op gives."""
