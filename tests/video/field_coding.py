"""Writes H.264 whose two fields are pictures of their own, as camcorders do and x264 cannot."""

from fractions import Fraction

import av

WIDTH, HEIGHT = 32, 32


def ue(number):
    """H.264's Exp-Golomb code."""
    digits = f"{number + 1:b}"
    return "0" * (len(digits) - 1) + digits


def unit(header, bits):
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    content = bytearray()
    for byte in int(bits, 2).to_bytes(len(bits) // 8):
        content += b"\3" * (content[-2:] == b"\0\0" and byte <= 3) + bytes([byte])
    return b"\0\0\0\1" + bytes([header]) + content


def parameter_sets(rate):
    timing = "0000" + "1" + f"{1:032b}{2 * rate:032b}" + "1" + "0000"
    size = ue(WIDTH // 16 - 1) + ue(HEIGHT // 32 - 1)
    sequence = f"{77:08b}{0:08b}{30:08b}" + ue(0) + ue(4) + ue(2) + ue(2) + "0" + size + "0010" + "1" + timing
    picture = ue(0) * 2 + "00" + ue(0) * 3 + "000" + ue(0) * 3 + "000"
    return unit(0x67, sequence) + unit(0x68, picture)


def flat_picture(frame, field, level):
    """Raw macroblocks. `field` is 0 for the top one, 1 for the bottom one, and None for a whole frame."""
    is_idr = frame == 0 and not field
    bits = ue(0) + ue(7) + ue(0) + f"{frame:08b}" + ("0" if field is None else f"1{field}")
    bits += (ue(0) + "00" if is_idr else "0") + ue(0)
    for _ in range(WIDTH * HEIGHT // (256 if field is None else 512)):
        bits += ue(25)
        bits += "0" * (-len(bits) % 8) + f"{level:08b}" * 256 + f"{128:08b}" * 128
    return unit(0x65 if is_idr else 0x61, bits)


def write_fields(path, count, whole_frames=(), rate=25):
    """Frame n is flat, at level 40 + 8 n."""
    with av.open(path, "w") as container:
        stream = container.add_mux_stream("h264", rate, width=WIDTH, height=HEIGHT, time_base=Fraction(1, 90000))
        for frame in range(count):
            for field in (None,) if frame in whole_frames else (0, 1):
                header = b"" if frame or field else parameter_sets(rate)
                packet = av.Packet(header + flat_picture(frame, field, 40 + 8 * frame))
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 2 * rate), bool(header)
                packet.pts = packet.dts = 2 * frame + (field or 0)
                packet.duration = 2 if field is None else 1
                container.mux(packet)
    return path
