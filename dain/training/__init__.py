"""Training on real triplets mixed with generated scenes."""
