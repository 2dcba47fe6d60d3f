"""The blocks of a GIF, as far as FFmpeg misreads them or does not write them."""

SIGNATURE = b"GIF8"
SCREEN_BYTES = 13  # The signature and the description of the screen.

_HEADER_FLAGS = 10
_EXTENSION, _IMAGE, _TRAILER = b"\x21", b"\x2c", b"\x3b"
_COMMENT = b"\x21\xfe"
_IMAGE_HEADER_BYTES, _SUB_BLOCK_BYTES = 10, 255
_CONTROL, _CONTROL_DELAY = b"\x21\xf9\x04", 4  # A graphic control block, and where its delay lies.
_LOOP_EXTENSION = b"\x21\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"
_SHORTEST_DELAY, _DEFAULT_DELAY = 2, (10).to_bytes(2, "little")  # In hundredths of a second.
_DEFAULT_CONTROL = _CONTROL + b"\0" + _DEFAULT_DELAY + b"\0\0"


def with_browser_delays(content: bytes) -> bytes | None:
    """The GIF with the delays that browsers give its frames, or None if FFmpeg finds those by itself.

    Browsers show a frame for 100 ms if it has a delay of 10 ms or less, or no graphic control block. FFmpeg takes
    10 ms at its word, and loses frames that have no such block. It also takes a comment after the last picture for one
    more frame, so that is moved to the front. Damage is left as it is, for the reader to report.
    """
    pieces, copied, has_control = list[bytes](), 0, False
    comments: list[tuple[int, int]] = []
    position = pictures_end = first_block = header_bytes(content)
    while content.startswith((_EXTENSION, _IMAGE), position):
        if content.startswith(_IMAGE, position):
            if not has_control:
                pieces += [content[copied:position], _DEFAULT_CONTROL]
                copied = position
            has_control, position = False, position + _IMAGE_HEADER_BYTES
            position = _after_sub_blocks(content, position + _palette_bytes(content, position - 1) + 1)
            pictures_end = position
            continue
        if content.startswith(_CONTROL, position):
            has_control, delay = True, position + _CONTROL_DELAY
            if int.from_bytes(content[delay : delay + 2], "little") < _SHORTEST_DELAY:
                pieces += [content[copied:delay], _DEFAULT_DELAY]
                copied = delay + 2
        start, position = position, _after_sub_blocks(content, position + 2)
        if content.startswith(_COMMENT, start):
            comments.append((start, position))
    if first_block < pictures_end < position and content.startswith(_TRAILER, position):
        late = b"".join(content[start:end] for start, end in comments if start >= pictures_end)
        moved = b"".join([content[:first_block], late, content[first_block:pictures_end], _TRAILER])
        return with_browser_delays(moved) or moved
    return b"".join([*pieces, content[copied:]]) if pieces else None


def header_bytes(start: bytes) -> int:
    """Where the first block begins, after the global palette."""
    return SCREEN_BYTES + _palette_bytes(start, _HEADER_FLAGS)


def with_extensions(first_frame: bytes, extensions: bytes) -> bytes:
    """Takes the encoder's first packet, which begins with the file's header.

    FFmpeg's muxer takes the first application extension for a loop count, and replaces it. So one is put there.
    """
    at = header_bytes(first_frame)
    return b"".join([first_frame[:at], _LOOP_EXTENSION, extensions, first_frame[at:]])


def extension(header: bytes, content: bytes) -> bytes:
    blocks = (content[at : at + _SUB_BLOCK_BYTES] for at in range(0, len(content), _SUB_BLOCK_BYTES))
    return b"".join([header, *(bytes([len(block)]) + block for block in blocks), b"\0"])


def comment_extension(text: str) -> bytes:
    return extension(_COMMENT, text.encode(errors="surrogateescape"))


def has_trailer(last_bytes: bytes) -> bool:
    return b"\0" + _TRAILER in last_bytes


def _palette_bytes(content: bytes, flags_at: int) -> int:
    flags = int.from_bytes(content[flags_at : flags_at + 1])
    return 6 << (flags & 7) if flags & 0x80 else 0


def _after_sub_blocks(content: bytes, position: int) -> int:
    while position < len(content) and content[position]:
        position += content[position] + 1
    return position + 1
