"""Planes in, planes out: colour conversion, the network and the threads around it. Nothing here imports PyAV."""
