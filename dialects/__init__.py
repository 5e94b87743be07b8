"""The dialects, and the facts that every layer above them shares."""
