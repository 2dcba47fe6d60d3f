"""The model on its device: placement, precision, buffers, and the copies to and from it."""
