"""The oracle: what every op means, stated plainly and apart from its lowering."""
