"""Sets a stream's own pixel aspect, which is the only one that Matroska and y4m write. PyAV 18 has no setter for it."""

import ctypes
from fractions import Fraction

import av


class _StreamObject(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("references", "type", "methods", "stream", "container")]


class _AVStream(ctypes.Structure):
    _fields_ = [
        ("av_class", ctypes.c_void_p),
        ("index", ctypes.c_int),
        ("id", ctypes.c_int),
        ("codecpar", ctypes.c_void_p),
        ("priv_data", ctypes.c_void_p),
        ("time_base", ctypes.c_int * 2),
        ("start_time", ctypes.c_int64),
        ("duration", ctypes.c_int64),
        ("nb_frames", ctypes.c_int64),
        ("disposition", ctypes.c_int),
        ("discard", ctypes.c_int),
        ("sample_aspect_ratio", ctypes.c_int * 2),
    ]


def set_pixel_aspect(stream: av.VideoStream, aspect: Fraction) -> bool:
    """Writes the field in FFmpeg's struct. Returns False, and writes nothing, if the layout is not the known one."""
    wrapper = _StreamObject.from_address(id(stream))
    if av.library_versions["libavformat"][0] != 62 or wrapper.container != id(stream.container) or not wrapper.stream:
        return False
    fields = _AVStream.from_address(wrapper.stream)
    time_base = stream.time_base or Fraction(0)
    expected = (stream.index, [time_base.numerator, time_base.denominator], stream.disposition, [0, 1])
    if (fields.index, list(fields.time_base), fields.disposition, list(fields.sample_aspect_ratio)) != expected:
        return False
    fields.sample_aspect_ratio[:] = [aspect.numerator, aspect.denominator]
    return True
