"""The example clip, which the app finds through importlib.resources."""
