"""A sequence of OpenEXR images as the input.

OpenEXR's own library decodes them. FFmpeg's decoder gives wrong pixels, and no error, for DWA at some sizes and for a
display window that does not start at 0.
"""

import contextlib
import io
import struct
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dain.errors import InputError
from dain.media.formats import exr
from dain.media.picture import FULL_RANGE, LINEAR_TRANSFER, RGB_MATRIX, UNSPECIFIED, Layout, PictureFormat
from dain.media.timecode import Timecode
from dain.notices import Notices
from dain.options import Settings, check_size

from .image_source import ImageSource, Reader, image_failures

# What a renderer calls its finished picture, where that is one layer among many.
_MAIN_LAYERS = ("rgba", "rgb", "combined", "beauty", "c", "finalimage")
# What holds for every frame of a shot. Anything else may describe one frame, or the old file's bytes.
_KEPT_ATTRIBUTES = (
    *("chromaticities", "whiteLuminance", "adoptedNeutral", "colorInteropID", "oiio:ColorSpace"),
    *("owner", "comments", "pixelAspectRatio"),
)


class _Picture(NamedTuple):
    """Where in a file the picture is."""

    headers: list[exr.Header]
    part: int
    channels: dict[str, str]  # The file's names for R, G, B, Y and A.

    @property
    def header(self) -> exr.Header:
        return self.headers[self.part]

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = exr.window(self.header, "displayWindow")
        return right - left, bottom - top


class ExrSource(ImageSource):
    def __init__(self, name: str, files: list[Path], settings: Settings, notices: Notices) -> None:
        if settings.fields in ("tff", "bff", "telecine"):
            raise InputError(f"--fields {settings.fields} does not work on EXR images, whose highlights it would clip")
        super().__init__(name, files, settings, notices)

    def _stated_rate(self, path: Path) -> float | None:
        value = _value(_find_picture(path).header, "framesPerSecond", "<iI")
        return value[0] / value[1] if value and value[1] else None

    def _survey(self, notices: Notices) -> None:
        first_path = self.files[self._indices[0]]
        first, roles, bits = _find_picture(first_path), set[str](), 16
        for path in (self.files[index] for index in self._indices):
            found = _find_picture(path)
            self._check_same_size(path, found.size, first.size)
            roles |= set(found.channels)
            bits = max(bits, *(exr.channel_bits(found.header)[name] or 0 for name in found.channels.values()))
            _report_losses(found, notices)
        layout = Layout("gray" if roles == {"Y"} else "rgb", 32, alpha="A" in roles)
        (aspect,) = _value(first.header, "pixelAspectRatio", "<f") or (1,)
        self.picture = PictureFormat(
            *first.size,
            layout,
            matrix=UNSPECIFIED if layout.family == "gray" else RGB_MATRIX,
            range=FULL_RANGE,
            transfer=LINEAR_TRANSFER,
            pixel_aspect=Fraction(aspect).limit_denominator(1000) if aspect != 1 and 0.01 < aspect < 100 else None,
        )
        self.codec_name, self.profile = "exr", "half" if bits == 16 else "float"
        self.image_header = {name: first.header[name] for name in _KEPT_ATTRIBUTES if name in first.header}
        if code := _value(first.header, "timeCode", "<2I"):
            self.timecode = Timecode.unpack(code[0], self.clock.rate)
        if reel := first.header.get("reelName"):
            self.reel = reel.value.decode(errors="replace")
        self._planes(self._indices[0])

    @property
    def _reading_threads(self) -> int:
        """Decoding redirects standard output, which two threads cannot do at once."""
        return 1

    def _reader(self, notices: Notices) -> Reader:
        return self._planes

    def _planes(self, index: int) -> list[np.ndarray]:
        path, picture = self.files[index], self.picture
        found = _find_picture(path)
        samples = _decode(path, found)
        left, top, right, bottom = exr.window(found.header, "displayWindow")
        x, y, x_end, y_end = exr.window(found.header, "dataWindow")
        rows, columns = range(max(top, y), min(bottom, y_end)), range(max(left, x), min(right, x_end))
        roles = "Y" if picture.layout.family == "gray" else "GBR" + "A" * picture.layout.alpha
        planes = np.zeros((len(roles), picture.height, picture.width), np.float32)
        for plane, role in zip(planes, roles, strict=True):
            if (channel := samples.get(role, None if role == "A" else samples.get("Y"))) is None:
                plane.fill(1)
            elif rows and columns:
                inside = channel[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
                plane[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left] = inside
        return list(planes)


def _value(header: exr.Header, name: str, form: str) -> tuple | None:
    is_there = name in header and len(header[name].value) == struct.calcsize(form)
    return struct.unpack(form, header[name].value) if is_there else None


def _find_picture(path: Path) -> _Picture:
    with image_failures(path), path.open("rb") as file:
        headers = exr.read_headers(file)
        layers: dict[tuple[int, str], dict[str, str]] = {}
        for part, header in enumerate(headers):
            if "type" in header and header["type"].value.startswith(b"deep"):
                raise ValueError("it is a deep image; flatten it first")
            for edges in (exr.window(header, name) for name in ("displayWindow", "dataWindow")):
                check_size(edges[2] - edges[0], edges[3] - edges[1], path)
            for name, bits in exr.channel_bits(header).items():
                layer, _, role = name.rpartition(".")
                if name in ("RY", "BY"):
                    raise ValueError("it stores luminance and chroma; save it as RGB")
                if bits and (role := {"red": "R", "green": "G", "blue": "B", "alpha": "A"}.get(role, role)) in "RGBAY":
                    layers.setdefault((part, layer), {})[role] = name
        whole = [key for key, roles in layers.items() if set("RGB") <= set(roles) or ("Y" in roles and not key[1])]
        if not whole:
            raise ValueError("it has no R, G and B channels, and no Y")
        part, layer = min(whole, key=lambda key: _rank(key[1] or _part_name(headers[key[0]])))
        roles = "RGBA" if set("RGB") <= set(layers[part, layer]) else "YA"
        found = _Picture(headers, part, {role: name for role, name in layers[part, layer].items() if role in roles})
        if min(found.size) < 1:
            raise ValueError("its display window is empty")
        return found


def _part_name(header: exr.Header) -> str:
    return header["name"].value.decode(errors="replace") if "name" in header else ""


def _rank(layer: str) -> tuple[bool, bool]:
    return bool(layer), layer.rpartition(".")[2].lower() not in _MAIN_LAYERS


def _report_losses(found: _Picture, notices: Notices) -> None:
    others = [
        name
        for part, header in enumerate(found.headers)
        for name in exr.channel_bits(header)
        if part != found.part or name not in found.channels.values()
    ]
    if others:
        more = f" and {len(others) - 4} more" * (len(others) > 4)
        kept = ", ".join(found.channels.values())
        notices.add(f"took the channels {kept}, and dropped {', '.join(others[:4])}{more}", topic="channels")
    shown, stored = (exr.window(found.header, name) for name in ("displayWindow", "dataWindow"))
    if any(stored[axis] < shown[axis] or stored[axis + 2] > shown[axis + 2] for axis in (0, 1)):
        notices.add("dropped the pixels that lie outside the display window")


def _decode(path: Path, found: _Picture) -> dict[str, np.ndarray]:
    import OpenEXR  # Here, so that no other job waits for it.

    # The library prints its complaint on standard output, and then leaves the part out.
    with image_failures(path), path.open("rb") as file, contextlib.redirect_stdout(io.StringIO()):
        parts = OpenEXR.File(file, separate_channels=True).parts
        if len(parts) != len(found.headers):
            raise RuntimeError("its pixels do not decode")
        return {role: parts[found.part].channels[name].pixels for role, name in found.channels.items()}
