"""Filters that prepare the source clip: one pads the end of mpv's film, and one removes combing."""

import functools
import itertools
from collections.abc import Sequence

import vapoursynth as vs

from dain.analysis.cadence import Fields, FrameKind, choose_reading, examine
from dain.notices import Notices

from .frames import describe, new_frame, read_planes, with_properties

PAST_THE_END = "DainPastTheEnd"  # The property that marks padding.

_LENGTH_IN_MPV = (2**31 - 1) // 16  # It does not know the film's length, and states this.
_FRAMES_KEPT = 12  # For requests that come out of order. mpv itself keeps 4.
_TOP_FIELD_FIRST = 2  # A value of _FieldBased.
_MIN_INTERLACED_SIDE = 8
_COMBED = (FrameKind.INTERLACED, FrameKind.BC, FrameKind.CD)


def with_padded_end(clip: vs.VideoNode) -> vs.VideoNode:
    """Pads the clip with copies of its last frame. The last frames need neighbours, and mpv fails past the end."""
    if clip.num_frames != _LENGTH_IN_MPV:
        return clip
    blank = clip.std.BlankClip(keep=True)
    return blank.std.ModifyFrame(blank, _PlayerFrames(clip).frame)


class _PlayerFrames:
    """Fetches frames strictly in order, as mpv drops its older ones. VapourSynth calls it from one thread at a time."""

    def __init__(self, clip: vs.VideoNode) -> None:
        self._clip = clip
        self._frames: dict[int, vs.VideoFrame] = {}
        self._count = 0

    def frame(self, n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        while self._count <= n:
            self._frames[self._count] = self._fetch(self._count)
            self._frames.pop(self._count - _FRAMES_KEPT, None)
            self._count += 1
        return self._frames[n] if n in self._frames else self._clip.get_frame(n)

    def _fetch(self, n: int) -> vs.VideoFrame:
        try:
            return self._clip.get_frame(n)
        except vs.Error as error:
            if n == 0 or "EOF" not in str(error):
                raise
        padding = self._frames[n - 1].copy()
        padding.props[PAST_THE_END] = 1
        return padding


def without_combing(clip: vs.VideoNode, notices: Notices) -> vs.VideoNode:
    """Each frame that is marked as interlaced, and combs, becomes the whole picture of its first field."""
    if min(clip.width, clip.height) < _MIN_INTERLACED_SIDE:
        return clip
    around = [clip[0] + clip[:-1], clip, clip[1:] + clip[-1]] if clip.num_frames > 1 else [clip] * 3
    deinterlaced = clip.std.ModifyFrame(around, functools.partial(_deinterlace, vs.core.core, notices))

    def choose(n: int, f: vs.VideoFrame) -> vs.VideoNode:
        return deinterlaced if f.props.get("_FieldBased") else clip

    return clip.std.FrameEval(choose, prop_src=clip, clip_src=[clip, deinterlaced])


def _deinterlace(core: vs.Core, notices: Notices, n: int, f: Sequence[vs.VideoFrame]) -> vs.VideoFrame:
    from dain.media.deinterlacer import Deinterlacer  # Here, because progressive clips need no PyAV.

    picture, top_first = describe(f[1]), f[1].props["_FieldBased"] == _TOP_FIELD_FIRST
    before, current, after = (read_planes(frame, picture.layout) for frame in f)
    fields = [Fields(planes[0], picture.layout.peak) for planes in (before, current, after)]
    earlier, later = itertools.starmap(examine, itertools.pairwise(fields))
    reading = choose_reading([earlier], [later], top_first)
    if reading.kind in _COMBED:
        notices.add("the clip is interlaced, so each frame's first field was used; deinterlace it first to use both")
        planes = Deinterlacer(picture).fields(before, current, after, top_first)[0]
        result = with_properties(new_frame(core, f[1].format, picture.layout, planes), f[1])
    else:
        result = f[1].copy()
    result.props["_FieldBased"] = 0
    return result
