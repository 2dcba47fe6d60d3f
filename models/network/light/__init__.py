"""Evens out the light of a pair, so that a flash, a strobe or a fade leaves no blotches."""
