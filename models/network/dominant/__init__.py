"""The shifts that move most of a frame, as candidates for each cell's flow."""
