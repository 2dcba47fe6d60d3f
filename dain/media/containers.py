"""The kinds of output, and what each can hold."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal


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

    def longest_frame(self, time_base: Fraction) -> Fraction | None:
        """GIF counts a frame's length in 16 bits, and MP4 in 31."""
        return Fraction(655) if self.muxer == "gif" else 2**30 * time_base if self.is_mp4 else None

    @property
    def is_mp4(self) -> bool:
        return self.muxer in ("mp4", "mov")

    @property
    def is_matroska(self) -> bool:
        return self.muxer in ("matroska", "webm")


_MILLISECOND = Fraction(1, 1000)
_X26X, _EXACT_X26X = ("libx264", "libx265"), ("libx264", "libx264rgb", "libx265")

MP4 = Container("MP4", "mp4", _X26X, (*_EXACT_X26X, "libvpx-vp9", "ffv1"), "aac", "mov_text", "stream")
MOV = Container("MOV", "mov", (*_X26X, "prores_ks"), (*_EXACT_X26X, "png"), "aac", "mov_text")
MATROSKA = Container(
    "Matroska",
    "matroska",
    (*_X26X, "libvpx-vp9", "ffv1"),
    ("ffv1", "libx265"),
    "aac",
    "ass",
    "attachment",
    _MILLISECOND,
)
WEBM = Container("WebM", "webm", ("libvpx-vp9", "libsvtav1"), ("libvpx-vp9",), "libopus", "webvtt", None, _MILLISECOND)
# GIF counts in hundredths of a second, and players slow down any frame that is shorter than two.
GIF = Container("GIF", "gif", ("gif",), (), shortest_frame=Fraction(1, 50), tags_geometry=False)
Y4M = Container("y4m", "yuv4mpegpipe", ("rawvideo",), ("rawvideo",), tags_geometry=False)


def _images(label: str, encoder: str, lossless: bool = True) -> Container:
    return Container(label, None, (encoder,), (encoder,) * lossless, tags_geometry=False)


BY_SUFFIX = {
    **dict.fromkeys((".mp4", ".m4v"), MP4),
    ".mov": MOV,
    ".mkv": MATROSKA,
    ".webm": WEBM,
    ".gif": GIF,
    ".y4m": Y4M,
    ".png": _images("PNG", "png"),
    **dict.fromkeys((".jpg", ".jpeg"), _images("JPEG", "mjpeg", lossless=False)),
    **dict.fromkeys((".tif", ".tiff"), _images("TIFF", "tiff")),
    ".bmp": _images("BMP", "bmp"),
}
