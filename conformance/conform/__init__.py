"""Checks that the reference implementation does only what the specs allow, and all that they describe."""
