"""What a source says about itself beyond its picture format. Plain data, with no PyAV."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple


class Projection(NamedTuple):
    """How a 360° picture wraps around the viewer, as Spherical Video V2 defines it for both MP4 and Matroska."""

    kind: Literal["equirectangular", "cubemap"]
    pose: tuple[int, int, int]  # Yaw, pitch and roll, in 65,536ths of a degree.
    details: bytes  # The bounds or the cube's layout: the body of an `equi` or `cbmp` box.


class Chapter(NamedTuple):
    """Times are on the source's clock."""

    start: Fraction
    end: Fraction
    tags: dict[str, str]


@dataclass(frozen=True)
class Metadata:
    """None of it changes a frame, so it is added when the output is muxed and is no part of a job's identity."""

    icc_profile: bytes | None = None
    stereo_mode: str | None = None  # FFmpeg's name for Matroska's mode, such as `left_right`.
    projection: Projection | None = None
    languages: Mapping[int, str] = field(default_factory=dict)  # By stream: BCP 47 tags that say more than ISO 639-2.
    ambisonics: Mapping[int, str] = field(default_factory=dict)  # By stream: layouts such as `ambisonic 1`.
    data_entries: Mapping[int, bytes] = field(default_factory=dict)  # By stream: MP4's description of timed metadata.
    webvtt_streams: frozenset[int] = frozenset()  # Those whose codec FFmpeg does not recognise.
    chapters: tuple[Chapter, ...] = ()  # Each parent comes before its children.
