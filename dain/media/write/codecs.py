"""What each encoder takes, and the options that make it look good."""

from collections.abc import Iterator
from fractions import Fraction

import av

from dain.errors import InputError
from dain.media.containers import Y4M, Container
from dain.media.picture import PictureFormat
from dain.media.planes import layout_of
from dain.options import Settings

ALWAYS_LOSSLESS = {"ffv1", "png", "qtrle", "rawvideo", "tiff", "bmp", "ffvhuff", "huffyuv", "utvideo"}
KEEPS_HDR10 = {"libx265", "libx264", "libsvtav1"}

_ALIASES = {
    **dict.fromkeys(("h264", "x264", "avc"), "libx264"),
    **dict.fromkeys(("hevc", "h265", "x265"), "libx265"),
    "av1": "libsvtav1",
    "vp9": "libvpx-vp9",
    "vp8": "libvpx",
    "prores": "prores_ks",
}
_X264 = ("libx264", "libx264rgb")
_X26X_PRESETS = (
    "ultrafast",
    "superfast",
    "veryfast",
    "faster",
    "fast",
    "medium",
    "slow",
    "slower",
    "veryslow",
    "placebo",
)
_NVENC = ("h264_nvenc", "hevc_nvenc", "av1_nvenc")
_DEFAULT_CRF = {"libx264": 15, "libx264rgb": 15, "libx265": 17, "libvpx-vp9": 18, "libvpx": 6, "libsvtav1": 20}
_DEFAULT_CRF |= dict.fromkeys(_NVENC, 18)
_LOSSLESS_OPTIONS = {"libx264": {"qp": "0"}, "libx264rgb": {"qp": "0"}, "libx265": {}, "libvpx-vp9": {"lossless": "1"}}
_OPTIONS = {
    **{name: {"preset": "fast"} for name in (*_X264, "libx265")},
    **{name: {"preset": "p5", "rc": "constqp"} for name in _NVENC},
    "libvpx-vp9": {"b": "0", "cpu-used": "3", "row-mt": "1"},
    "libvpx": {"b": "200M", "auto-alt-ref": "0"},
    "libsvtav1": {"preset": "8"},
    "ffv1": {"g": "1"},
    "png": {"compression_level": "3", "pred": "paeth"},
    "tiff": {"compression_algo": "deflate"},
    **{name: {"qmin": "1", "qmax": "2"} for name in ("mjpeg", "mpeg4", "mpeg2video")},
}
_Y4M_FORMATS = [
    *(f"yuv{chroma}p{depth}" for chroma in (420, 422, 444) for depth in ("", "9le", "10le", "12le", "14le", "16le")),
    *("yuv411p", "yuva444p", "gray", "gray9le", "gray10le", "gray12le", "gray16le"),
]


def encoder_name(name: str) -> str:
    try:
        codec = av.Codec(_ALIASES.get(name.lower(), name), "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video":
        raise InputError(f"there is no video encoder {name!r}; try h264, hevc, av1, vp9, prores or ffv1")
    return codec.name


def can_be_lossless(codec: str) -> bool:
    return codec in ALWAYS_LOSSLESS or codec in _LOSSLESS_OPTIONS


def pixel_formats(codec: str, container: Container, picture: PictureFormat) -> Iterator[str]:
    """The formats that really work for this size in this container."""
    names = [format.name for format in av.Codec(codec, "w").video_formats or ()] or [picture.layout.name]
    if codec == "gif":
        names = ["pal8"]
    for name in _Y4M_FORMATS if container == Y4M else names:
        format, layout = av.VideoFormat(name), None
        if format.components:
            layout = layout_of(name)
        if (
            layout is None
            or layout.depth not in range(8, 17)
            or "f16" in name
            or (format.has_palette != (codec == "gif"))
        ):
            continue
        if name.startswith("yuvj") != (codec == "mjpeg"):
            continue
        across, down = layout.chroma_shift
        if codec in (*_X264, "libx265", *_NVENC) and (picture.width % (1 << across) or picture.height % (1 << down)):
            continue
        # Few players read HEVC's alpha, and VP9 has a place for it only in Matroska.
        if layout.alpha and (codec == "libx265" or codec in _NVENC):
            continue
        if layout.alpha and codec.startswith("libvpx") and not (container.is_matroska and name == "yuva420p"):
            continue
        # H.264 decoders hand grey back as 4:2:0.
        if layout.family == "gray" and codec == "libx264":
            continue
        yield name


def encoder_options(codec: str, picture: PictureFormat, settings: Settings, constant_rate: bool) -> dict[str, str]:
    """Our defaults for frames of this format, overlaid with the user's."""
    options = dict(_OPTIONS.get(codec, {}))
    chosen = {key: value for key, value in settings.encoder_options.items() if key != "pix_fmt"}
    if settings.crf is not None and codec not in _DEFAULT_CRF:
        raise InputError(f"--crf does not apply to {codec}")
    if settings.crf is not None and settings.crf > 51 and codec in (*_X264, "libx265"):
        raise InputError(f"--crf for {codec} must be from 0 to 51")
    # These two would print their own complaint, or none that reaches us.
    if codec in (*_X264, "libx265") and chosen.get("preset", "fast") not in _X26X_PRESETS:
        raise InputError(f"{codec} has no preset={chosen['preset']}; choose from {', '.join(_X26X_PRESETS)}")
    if settings.lossless:
        options |= _LOSSLESS_OPTIONS.get(codec, {})
    elif codec in _DEFAULT_CRF and (settings.crf is not None or not {"b", "qp"} & set(chosen)):
        options["qp" if codec in _NVENC else "crf"] = (
            f"{_DEFAULT_CRF[codec] if settings.crf is None else settings.crf:g}"
        )
    elif codec in _NVENC and "b" in chosen:
        del options["rc"]
    if codec == "libx264" and not settings.lossless:
        # Interpolated motion is so smooth that x264 would store source frames as B-frames too, which it codes coarsely.
        options["b-bias"] = "-20"
    if codec == "prores_ks":
        options["profile"] = "hq" if any(picture.layout.chroma_shift) else "4444"
    if codec == "ffv1":
        # Version 3 has slices, and so threads and checksums, but a tiny frame cannot be sliced.
        options["level"] = "3" if min(picture.width, picture.height) >= 16 else "1"
    if not constant_rate and codec in (*_X264, "libx265", *_NVENC):
        options["bf"] = "0"  # With reordered frames, MP4 gets the length of a variable-rate video wrong.
    if any(picture.layout.chroma_shift) and picture.chroma_location != "unspecified":
        options["chroma_sample_location"] = picture.chroma_location
    if private := _private_parameters(codec, picture, settings.lossless):
        key = f"{codec.removeprefix('lib')}-params"
        chosen[key] = ":".join([*private, *filter(None, [chosen.get(key)])])
    return options | chosen


def _private_parameters(codec: str, picture: PictureFormat, lossless: bool) -> list[str]:
    # Without info=0, x265 describes the machine in the stream's header, and segments from two machines would differ.
    parameters = ["log-level=none", "info=0", "open-gop=0", *["lossless=1"] * lossless] if codec == "libx265" else []
    if codec not in KEEPS_HDR10:
        return parameters
    if picture.mastering_display:
        *points, darkest, brightest = picture.mastering_display
        colours = [_hdr_number(value, 50_000, codec) for value in points]
        red, green, blue, white = (f"({x},{y})" for x, y in zip(colours[::2], colours[1::2], strict=True))
        light = f"({_hdr_number(brightest, 10_000, codec)},{_hdr_number(darkest, 10_000, codec)})"
        key = "master-display" if codec == "libx265" else "mastering-display"
        parameters.append(f"{key}=G{green}B{blue}R{red}WP{white}L{light}")
    if picture.light_level:
        key = {"libx265": "max-cll", "libx264": "cll", "libsvtav1": "content-light"}[codec]
        parameters.append(f"{key}={picture.light_level[0]},{picture.light_level[1]}")
    return parameters


def _hdr_number(value: Fraction, steps: int, codec: str) -> str:
    return f"{float(value):.5f}" if codec == "libsvtav1" else str(round(value * steps))
