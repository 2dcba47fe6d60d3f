"""The correlation family. FlowNet's correlation, the spatial sampler and local attention share one set of kernels."""
