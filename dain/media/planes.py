"""Between FFmpeg's frames and plain planes."""

import dataclasses
import functools
import re
import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction

import av
import av.filter
import av.logging
import numpy as np

from .ffmpeg import captured_log
from .picture import CHROMA_NAMES, FULL_RANGE, LIMITED_RANGE, RGB_MATRIX, UNSPECIFIED, Layout, PictureFormat

Filter = tuple[str, str]

_EXACT_SCALING = "bicubic+accurate_rnd+full_chroma_int+full_chroma_inp"
_SCALER_MATRICES = {1: "bt709", 4: "fcc", 5: "bt601", 6: "bt601", 7: "smpte240m"}
_IDENTITY_MATRIX = (1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)


@functools.cache
def layout_of(name: str) -> Layout:
    """What a pixel format can hold."""
    format = av.VideoFormat(name, 64, 64)
    parts = format.components
    if format.has_palette:
        return Layout("rgb", alpha=True)
    depth, alpha = max(part.bits for part in parts), len(parts) in (2, 4)
    if len(parts) < 3:
        return Layout("gray", depth, alpha=alpha)
    if format.is_rgb or name.startswith("xyz"):
        return Layout("rgb", depth, alpha=alpha)
    across, down = ((64 // side).bit_length() - 1 for side in (format.chroma_width(64), format.chroma_height(64)))
    return Layout("yuv", depth, (across, down), alpha)


@functools.cache
def working_layout(name: str) -> Layout:
    """The planar layout that holds a pixel format without loss, as far as 16 bits go."""
    held = layout_of(name)
    family = "rgb" if held.family == "gray" and held.alpha else held.family
    for shift in (held.chroma_shift, (0, 0)):
        for depth in (8, 9, 10, 12, 14, 16):
            layout = Layout(family, depth, shift, held.alpha)
            if depth >= min(held.depth, 16) and shift in CHROMA_NAMES and layout.name in av.video.format.names:
                return layout
    raise AssertionError(f"no planar layout holds {name}")


def plane_views(frame: av.VideoFrame, layout: Layout) -> list[np.ndarray]:
    """The frame's own memory, without the padding of its rows."""
    views = []
    for plane in frame.planes:
        offset = -plane.line_size * (plane.height - 1) if plane.line_size < 0 else 0
        strides = (plane.line_size, layout.dtype.itemsize)
        views.append(np.ndarray((plane.height, plane.width), layout.dtype, memoryview(plane), offset, strides))
    return views


def empty_frame(picture: PictureFormat) -> av.VideoFrame:
    frame = av.VideoFrame(picture.width, picture.height, picture.layout.name)
    copy_tags(picture, frame)
    return frame


def new_frame(picture: PictureFormat, planes: Sequence[np.ndarray]) -> av.VideoFrame:
    frame = empty_frame(picture)
    for target, source in zip(plane_views(frame, picture.layout), planes, strict=True):
        np.copyto(target, source)
    return frame


def copy_tags(picture: PictureFormat, target: av.VideoFrame | av.VideoCodecContext) -> None:
    target.colorspace, target.color_range = picture.matrix, picture.range
    target.color_primaries, target.color_trc = picture.primaries, picture.transfer


def describe(frame: av.VideoFrame, pixel_aspect: Fraction | None) -> PictureFormat:
    """The working format for a video that starts with this frame."""
    layout = working_layout(frame.format.name)
    location, side_data = _inspect(frame)
    picture = PictureFormat(
        frame.width,
        frame.height,
        layout,
        *colour_coding(frame),
        primaries=frame.color_primaries or UNSPECIFIED,
        transfer=frame.color_trc or UNSPECIFIED,
        chroma_location=location if any(layout.chroma_shift) else "unspecified",
        pixel_aspect=pixel_aspect or None,
    )
    if (content := side_data.get("DISPLAYMATRIX")) and (matrix := struct.unpack("9i", content)) != _IDENTITY_MATRIX:
        picture = dataclasses.replace(picture, display_matrix=matrix)
    if content := side_data.get("MASTERING_DISPLAY_METADATA"):
        numbers = struct.unpack_from("20i", content)
        values = tuple(Fraction(above, below or 1) for above, below in zip(numbers[::2], numbers[1::2], strict=True))
        picture = dataclasses.replace(picture, mastering_display=values)
    if content := side_data.get("CONTENT_LIGHT_LEVEL"):
        picture = dataclasses.replace(picture, light_level=struct.unpack_from("2I", content))
    return picture


def colour_coding(frame: av.VideoFrame) -> tuple[int, int]:
    """The frame's matrix and range, with what its pixel format implies."""
    if working_layout(frame.format.name).family == "rgb":
        return RGB_MATRIX, frame.color_range or FULL_RANGE
    return frame.colorspace or UNSPECIFIED, FULL_RANGE if frame.format.name.startswith("yuvj") else frame.color_range


def side_data_of(frame: av.VideoFrame) -> dict[str, bytes]:
    """By kind. An ICC profile is only listed, with no content."""
    return _inspect(frame)[1]


def _inspect(frame: av.VideoFrame) -> tuple[str, dict[str, bytes]]:
    """The chroma location, for which PyAV has no property, and the side data by kind."""
    # PyAV 18 frees the name of an ICC profile twice, and crashes, so it must never see one.
    filters = [("showinfo", "checksum=0"), ("sidedata", "mode=delete:type=ICC_PROFILE")]
    with captured_log(av.logging.INFO) as log:
        (plain,) = FilterChain(frame, filters).process(frame)
    text = "".join(line[2] for line in log)
    side_data = {kind.name: bytes(plain.side_data[kind]) for kind in plain.side_data}
    location = re.search(r" cl:([a-z]+)", text)
    return location[1] if location else "unspecified", side_data | (
        {"ICC_PROFILE": b""} if "ICC profile" in text else {}
    )


def scaling(source: PictureFormat, target: PictureFormat, format_name: str, by_field: bool = False) -> list[Filter]:
    """Filters that convert with every assumption spelled out. Left to itself, the scaler takes all for BT.601."""
    if (
        source.layout.family == "gray"
        and not source.full_range
        and (target.layout.family != "gray" or target.full_range)
    ):
        # The scaler takes all grey for full range, so the samples first become luma as they are.
        luma = dataclasses.replace(source, layout=Layout("yuv", source.layout.depth, (0, 0)))
        relabelling = [("scale", f"in_range={FULL_RANGE}:out_range={FULL_RANGE}"), ("format", luma.layout.name)]
        return [*relabelling, *scaling(luma, target, format_name, by_field)]
    if not by_field and (rgb := _planar_stopover(source, target, format_name)):
        return [*scaling(source, rgb, rgb.layout.name), *scaling(rgb, target, format_name)]
    settings = [f"w={target.width}", f"h={target.height}", f"flags={_EXACT_SCALING}", *["interl=1"] * by_field]
    for side, picture in (("in", source), ("out", target)):
        settings.append(f"{side}_range={FULL_RANGE if picture.full_range else LIMITED_RANGE}")
        if picture.layout.family != "rgb":
            settings.append(f"{side}_color_matrix={_matrix_name(picture)}")
        if any(picture.layout.chroma_shift):
            settings.append(f"{side}_chroma_loc={picture.chroma_location.replace('unspecified', 'left')}")
    return [("scale", ":".join(settings)), ("format", format_name)]


def _planar_stopover(source: PictureFormat, target: PictureFormat, format_name: str) -> PictureFormat | None:
    """The scaler takes YUV to packed RGB in plain C, also on its way to another matrix. By way of planar RGB, it gives
    the same samples in half the time."""
    layout = target.layout
    is_packed_rgb = layout.family == "rgb" and not av.VideoFormat(format_name).is_planar and layout.depth in (8, 16)
    changes_matrix = layout.family == "yuv" and _matrix_name(source) != _matrix_name(target)
    is_plain_change = changes_matrix and source.layout.depth == layout.depth == 8 and not layout.alpha
    is_same_size = (source.width, source.height) == (target.width, target.height)
    if source.layout.family != "yuv" or not is_same_size or not (is_packed_rgb or is_plain_change):
        return None
    rgb = Layout("rgb", layout.depth, alpha=layout.alpha)
    return dataclasses.replace(target, layout=rgb, matrix=RGB_MATRIX, range=FULL_RANGE)


def _matrix_name(picture: PictureFormat) -> str:
    return _SCALER_MATRICES.get(picture.likely_matrix, "bt2020")


class FilterChain:
    """FFmpeg filters in a row, for frames like `template`. Unless `threads` is given, they use all cores."""

    def __init__(self, template: av.VideoFrame, filters: Sequence[Filter], threads: int = 0) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = threads
        source = graph.add(
            "buffer",
            video_size=f"{template.width}x{template.height}",
            pix_fmt=template.format.name,
            time_base="1/1000",
            pixel_aspect="1/1",
            colorspace=str(template.colorspace),
            range=str(template.color_range),
        )
        nodes = [source, *(graph.add(name, settings or None) for name, settings in filters)]
        graph.link_nodes(*nodes, graph.add("buffersink"))
        graph.configure()

    def process(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """The frames that are ready. None flushes."""
        self._graph.push(frame)
        return drain(self._graph)


def drain(graph: av.filter.Graph) -> Iterator:
    while True:
        try:
            yield graph.pull()
        except (BlockingIOError, EOFError):
            return
