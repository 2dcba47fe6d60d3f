"""The shipped weights, found through importlib.resources."""
