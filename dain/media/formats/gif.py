"""The blocks of a GIF, as far as they say how long each frame shows."""

SIGNATURE = b"GIF8"
SCREEN_BYTES = 13  # The signature and the description of the screen.

_HEADER_FLAGS = 10
_EXTENSION, _IMAGE, _TRAILER = b"\x21", b"\x2c", b"\x3b"
_IMAGE_HEADER_BYTES = 10
_CONTROL, _CONTROL_DELAY = b"\x21\xf9\x04", 4  # A graphic control block, and where its delay lies.
_SHORTEST_DELAY, _DEFAULT_DELAY = 2, (10).to_bytes(2, "little")  # In hundredths of a second.
_DEFAULT_CONTROL = _CONTROL + b"\0" + _DEFAULT_DELAY + b"\0\0"


def with_browser_delays(content: bytes) -> bytes | None:
    """The GIF with the delays that browsers give its frames, or None if FFmpeg finds those by itself.

    Browsers show a frame for 100 ms if it has a delay of 10 ms or less, or no graphic control block. FFmpeg takes
    10 ms at its word, and loses frames that have no such block. Damage is left as it is, for the reader to report.
    """
    pieces, copied, has_control = list[bytes](), 0, False
    position = header_bytes(content)
    while content.startswith((_EXTENSION, _IMAGE), position):
        if content.startswith(_IMAGE, position):
            if not has_control:
                pieces += [content[copied:position], _DEFAULT_CONTROL]
                copied = position
            has_control, position = False, position + _IMAGE_HEADER_BYTES
            position = _after_sub_blocks(content, position + _palette_bytes(content, position - 1) + 1)
            continue
        if content.startswith(_CONTROL, position):
            has_control, delay = True, position + _CONTROL_DELAY
            if int.from_bytes(content[delay : delay + 2], "little") < _SHORTEST_DELAY:
                pieces += [content[copied:delay], _DEFAULT_DELAY]
                copied = delay + 2
        position = _after_sub_blocks(content, position + 2)
    return b"".join([*pieces, content[copied:]]) if pieces else None


def header_bytes(start: bytes) -> int:
    """Where the first block begins, after the global palette."""
    return SCREEN_BYTES + _palette_bytes(start, _HEADER_FLAGS)


def has_trailer(last_bytes: bytes) -> bool:
    return b"\0" + _TRAILER in last_bytes


def _palette_bytes(content: bytes, flags_at: int) -> int:
    flags = int.from_bytes(content[flags_at : flags_at + 1])
    return 6 << (flags & 7) if flags & 0x80 else 0


def _after_sub_blocks(content: bytes, position: int) -> int:
    while position < len(content) and content[position]:
        position += content[position] + 1
    return position + 1
