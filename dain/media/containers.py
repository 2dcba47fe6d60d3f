"""The kinds of output, and what each can hold."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

# In seconds. GIF counts hundredths in 16 bits. APNG could count longer, but only in coarser steps.
_LONGEST_ANIMATION_FRAMES: dict[str | None, int] = {"gif": 655, "apng": 655, "webp": 16_000}


@dataclass(frozen=True)
class Container:
    """`encoders` and `lossless_encoders` are in order of preference. A `muxer` of None writes one file a frame."""

    label: str
    muxer: str | None
    encoders: tuple[str, ...]
    lossless_encoders: tuple[str, ...]
    audio_encoder: str | None = None
    subtitle_encoder: str | None = None
    covers: Literal["stream", "attachment"] | None = None
    shortest_frame: Fraction = Fraction(0)
    tags_geometry: bool = True  # Whether players will turn and stretch the picture as the file tells them.
    highest_timecode: int = 0  # The most frames in a second that its timecode counts.
    rates: tuple[Fraction, ...] = ()  # If it takes only these.

    def longest_frame(self, time_base: Fraction) -> Fraction | None:
        """MP4 counts a frame's length in 31 bits."""
        if self.is_animation:
            return Fraction(_LONGEST_ANIMATION_FRAMES[self.muxer])
        return 2**30 * time_base if self.is_mp4 else None

    @property
    def is_animation(self) -> bool:
        return self.muxer in _LONGEST_ANIMATION_FRAMES

    @property
    def holds_images(self) -> bool:
        return self.muxer is None or self.is_animation

    @property
    def has_constant_rate(self) -> bool:
        """Whether it has one frame rate in place of each frame's time."""
        return self.muxer in ("yuv4mpegpipe", "mxf")

    @property
    def tags_rotation(self) -> bool:
        return self.is_mp4 or self.is_matroska

    @property
    def is_mp4(self) -> bool:
        return self.muxer in ("mp4", "mov")

    @property
    def is_matroska(self) -> bool:
        return self.muxer in ("matroska", "webm")


_MILLISECOND = Fraction(1, 1000)
_BYTE = 255
_X26X, _EXACT_X26X = ("libx264", "libx265"), ("libx264", "libx264rgb", "libx265")

MP4 = Container(
    "MP4", "mp4", _X26X, (*_EXACT_X26X, "libvpx-vp9", "ffv1"), "aac", "mov_text", "stream", highest_timecode=_BYTE
)
MOV = Container("MOV", "mov", (*_X26X, "prores_ks"), (*_EXACT_X26X, "png"), "aac", "mov_text", highest_timecode=_BYTE)
MATROSKA = Container(
    "Matroska",
    "matroska",
    (*_X26X, "libvpx-vp9", "ffv1"),
    ("ffv1", "libx265"),
    "aac",
    "ass",
    "attachment",
    _MILLISECOND,
    highest_timecode=_BYTE,
)
WEBM = Container(
    "WebM",
    "webm",
    ("libvpx-vp9", "libsvtav1"),
    ("libvpx-vp9",),
    "libopus",
    "webvtt",
    None,
    _MILLISECOND,
    highest_timecode=_BYTE,
)
# GIF counts in hundredths of a second, and players slow down any frame that is shorter than two.
GIF = Container("GIF", "gif", ("gif",), (), shortest_frame=Fraction(1, 50), tags_geometry=False)
# Browsers slow down any frame of these that lasts 10 ms or less.
WEBP = Container("WebP", "webp", ("libwebp",), ("libwebp",), shortest_frame=Fraction(1, 90), tags_geometry=False)
APNG = Container("APNG", "apng", ("png",), ("png",), shortest_frame=Fraction(1, 90), tags_geometry=False)
# Each frame of MXF bears a timecode, which cannot count beyond 60.
MXF = Container(
    "MXF",
    "mxf",
    ("dnxhd", "prores_ks"),
    ("ffv1",),
    "pcm_s24le",
    highest_timecode=60,
    rates=(
        *(Fraction(rate) for rate in (24, 25, 30, 48, 50, 60)),
        *(Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60)),
    ),
)
Y4M = Container("y4m", "yuv4mpegpipe", ("rawvideo",), ("rawvideo",), tags_geometry=False)


def _images(label: str, encoder: str, lossless: bool = True, highest_timecode: int = 0) -> Container:
    return Container(
        label, None, (encoder,), (encoder,) * lossless, tags_geometry=False, highest_timecode=highest_timecode
    )


EXR, DPX = _images("EXR", "exr", highest_timecode=30), _images("DPX", "dpx", highest_timecode=30)
BY_SUFFIX = {
    **dict.fromkeys((".mp4", ".m4v"), MP4),
    ".mov": MOV,
    ".mkv": MATROSKA,
    ".webm": WEBM,
    ".mxf": MXF,
    ".gif": GIF,
    ".webp": WEBP,
    ".apng": APNG,
    ".y4m": Y4M,
    ".png": _images("PNG", "png"),
    **dict.fromkeys((".jpg", ".jpeg"), _images("JPEG", "mjpeg", lossless=False)),
    **dict.fromkeys((".tif", ".tiff"), _images("TIFF", "tiff")),
    ".bmp": _images("BMP", "bmp"),
    ".exr": EXR,
    ".dpx": DPX,
}
WEBP_IMAGES = _images("WebP", "libwebp")
