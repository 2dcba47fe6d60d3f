"""Frames to packets: the choice of encoder, and the encoding."""
