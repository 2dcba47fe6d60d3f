"""The app: a local server, the page that it serves, and the worker processes behind it.

The server imports no torch, so that it starts at once and stays small. Whatever reads a video is in `worker/`.
"""
