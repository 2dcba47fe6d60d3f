"""The draft model, which renders by forward warping."""
