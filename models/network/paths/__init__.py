"""Each place's way through time t: projection, curves and refinement."""
