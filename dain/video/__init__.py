"""Containers, codecs and time. Importing this package, `cuts` or `naming` does not import PyAV."""
