"""What PyAV cannot put into a container's header, added to the bytes that FFmpeg wrote.

A track that gets such additions first has its name padded by their length. They then take the place of the padding, so
nothing else in the file has to move.
"""
