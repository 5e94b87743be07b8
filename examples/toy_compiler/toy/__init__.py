"""A compiler for networks of dense layers, built on t81-dialects."""
