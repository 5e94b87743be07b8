"""Analyses, lowerings, optimisations and the named pipelines."""
