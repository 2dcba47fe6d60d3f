"""The headers, kernels and reference code that several op families share."""
