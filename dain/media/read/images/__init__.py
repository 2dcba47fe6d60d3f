"""Image sequences as the input."""
