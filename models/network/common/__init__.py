"""What the kernels of all stages share: vectors, sampling, and the frames in memory."""
