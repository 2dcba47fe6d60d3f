"""Closed captions are commands to a decoder, sent ahead of time. A part that starts late needs some earlier ones."""

import collections
from fractions import Fraction

from dain.media.captions import FIELD_1, FIELD_2, CaptionLog, is_padding, triplets, type_of

LONGEST_CAPTION = 120  # Seconds.
_MOST_TRIPLETS = 2048  # Several screens full.
# CEA-608's commands, by their second byte.
_START_POP_ON, _START_PAINT_ON, _ERASE_DISPLAYED, _CARRIAGE_RETURN, _END_OF_CAPTION = 0x20, 0x29, 0x2C, 0x2D, 0x2F
_ROLL_UP_ROWS = {0x25: 2, 0x26: 3, 0x27: 4}
_MODES = (_START_POP_ON, _START_PAINT_ON, *_ROLL_UP_ROWS)


def replay(log: CaptionLog, start: Fraction) -> bytes:
    """Of what was sent before `start`, all that a decoder needs to show the caption that is then on screen."""
    sent = [triplet for triplet in triplets(log.between(start - LONGEST_CAPTION, start)) if not is_padding(triplet)]
    starts = {field: _replay_start(sent, field) for field in (FIELD_1, FIELD_2)}
    # CEA-708 carries the same captions at about the same times.
    chosen = (
        triplet for index, triplet in enumerate(sent) if index >= starts.get(type_of(triplet), starts[FIELD_1])[0]
    )
    return b"".join([*(mode for _, mode in starts.values()), *collections.deque(chosen, maxlen=_MOST_TRIPLETS)])


def _replay_start(sent: list[bytes], field: int) -> tuple[int, bytes]:
    """The index of the first triplet that still matters, and the last command before it that set the mode."""
    start, mode, latest_mode, previous = 0, b"", b"", b""
    loading = 0, b""  # The same two for the pop-on caption that is not yet shown.
    rows = collections.deque[int](maxlen=max(_ROLL_UP_ROWS.values()))
    for index, triplet in enumerate(sent):
        if type_of(triplet) != field:
            continue
        command = triplet[2] & 0x7F if triplet[1] & 0x76 == 0x14 else None
        is_repeat, previous = triplet == previous, triplet  # Commands are sent twice, and count once.
        mode_now = latest_mode[2] & 0x7F if latest_mode else _START_POP_ON
        if command in _MODES:
            latest_mode = triplet
        elif command == _END_OF_CAPTION:
            start, mode = (start, mode) if is_repeat else loading
            loading = index + 1, latest_mode
        elif command == _ERASE_DISPLAYED:
            start, mode = loading if mode_now == _START_POP_ON else (index + 1, latest_mode)
        elif command == _CARRIAGE_RETURN and not is_repeat and mode_now in _ROLL_UP_ROWS:
            rows.append(index)
            if len(rows) >= _ROLL_UP_ROWS[mode_now]:
                start, mode = max(start, rows[-_ROLL_UP_ROWS[mode_now]]), latest_mode
    return start, mode
