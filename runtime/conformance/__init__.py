"""Holds back ends against the oracle on a seeded corpus, and shrinks what diverges."""
