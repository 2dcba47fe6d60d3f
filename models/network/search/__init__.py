"""The wide search for fast objects."""
