"""In H.264, two IDR pictures in a row must differ in `idr_pic_id`, but each segment's encoder counts afresh."""

import re

import av

from dain.media.ffmpeg import padded_packet

_IDR_SLICE = re.compile(rb"(?<=\x00\x00\x01[\x25\x45\x65]).+?(?=\x00\x00[\x00\x01]|\Z)", re.DOTALL)
_HEADER_BYTES = 24
_CODES_BEFORE_THE_FRAME_NUMBER = 3  # The first macroblock, the slice's type and the parameter set.


def has_idr(packet: av.Packet) -> bool:
    return packet.is_keyframe and _IDR_SLICE.search(bytes(packet)) is not None


def renumber_idr(packet: av.Packet) -> av.Packet:
    """The same picture, with an `idr_pic_id` of at least 15."""
    renumbered = padded_packet(_IDR_SLICE.sub(lambda found: _renumber_slice(found[0]), bytes(packet)))
    renumbered.pts, renumbered.dts, renumbered.duration = packet.pts, packet.dts, packet.duration
    renumbered.is_keyframe = True
    return renumbered


def _renumber_slice(escaped: bytes) -> bytes:
    """The id's Exp-Golomb code grows by exactly one byte, so all that follows keeps its alignment.

    Between the third code and the id lie the frame's number and its field flag, which are all zeros in an IDR frame.
    So the next 1 is the middle of the id's code, and four more zeros on each side of it make a longer, valid code.
    """
    content = escaped.replace(b"\x00\x00\x03", b"\x00\x00")
    head, rest = content[:_HEADER_BYTES], content[_HEADER_BYTES:]
    bits, position = f"{int.from_bytes(head):0{8 * len(head)}b}", 0
    for _ in range(_CODES_BEFORE_THE_FRAME_NUMBER):
        position += 2 * (bits.index("1", position) - position) + 1
    middle = bits.index("1", position)
    longer = int(f"{bits[:middle]}000010000{bits[middle + 1 :]}", 2).to_bytes(len(head) + 1)
    return re.sub(rb"\x00\x00(?=[\x00-\x03]|\Z)", b"\x00\x00\x03", longer + rest)
