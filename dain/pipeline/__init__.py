"""Turns source frames into output frames: colour conversion, the network and its threads. Nothing here needs PyAV."""
