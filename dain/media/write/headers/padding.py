"""Reserves bytes in a track's header, by padding one of its tags."""

import av


def pad_tag(stream: av.stream.Stream, name: str, default: str, length: int) -> bytes:
    """Returns the padding, which differs for each stream. So it also finds the track, whichever others were written."""
    key = next((key for key in stream.metadata if key.lower() == name), name)
    padding = f"<{stream.index}>".ljust(length)
    stream.metadata[key] = (stream.metadata.get(key) or default) + padding
    return padding.encode()
