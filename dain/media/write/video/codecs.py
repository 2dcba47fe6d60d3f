"""What each encoder takes, and the options that make it look good."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import av

from dain.errors import InputError
from dain.media.containers import Y4M, Container
from dain.media.picture import BT709, BT2020, PictureFormat
from dain.media.planes import layout_of
from dain.options import Settings

EncoderOptions = dict[str, str]


class Crf(NamedTuple):
    """The encoder's option that --crf sets."""

    default: int
    highest: int = 63
    option: str = "crf"
    scale: int = 1  # The option's steps for each of --crf.


class Hdr10(NamedTuple):
    """How an encoder's own parameter string takes the mastering display and the light level."""

    display_key: str
    light_key: str
    in_steps: bool = True  # Whole steps of the standard's units, not decimals.


@dataclass(frozen=True)
class EncoderRules:
    """One encoder's row in the table. An encoder with no row gets these defaults."""

    options: EncoderOptions = field(default_factory=dict)
    lossy_options: EncoderOptions = field(default_factory=dict)
    lossless_options: EncoderOptions | None = None  # None if it has no lossless mode.
    live_options: EncoderOptions = field(default_factory=dict)  # With these, each frame's packet comes at once.
    always_lossless: bool = False
    crf: Crf | None = None
    presets: tuple[str, ...] = ()  # Checked here, where the encoder's own complaint would not reach us.
    options_for: Callable[[PictureFormat], EncoderOptions] = lambda picture: {}
    parameters: tuple[str, ...] = ()  # For its own parameter string, such as x265-params.
    lossless_parameters: tuple[str, ...] = ()
    live_parameters: tuple[str, ...] = ()
    hdr10: Hdr10 | None = None
    needs_even_size: bool = False  # Where chroma is subsampled.
    reorders_frames: bool = False
    is_nvenc: bool = False
    deepest: int = 16  # It may take deeper samples, but would cut them to this.
    matrices: tuple[int, ...] = ()  # If it can state only these. Others are converted to the first.
    takes_grey: bool = True
    takes_alpha: Callable[[Container, str], bool] = lambda container, pixel_format: True

    @property
    def can_be_lossless(self) -> bool:
        return self.always_lossless or self.lossless_options is not None


def _never(container: Container, pixel_format: str) -> bool:
    return False


def _beside_the_picture(container: Container, pixel_format: str) -> bool:
    """Only Matroska has a place for the alpha of VP8 and VP9."""
    return container.is_matroska and pixel_format == "yuva420p"


def _prores_profile(picture: PictureFormat) -> EncoderOptions:
    return {"profile": "hq" if any(picture.layout.chroma_shift) else "4444"}


def _dnxhr_profile(picture: PictureFormat) -> EncoderOptions:
    """DNxHR takes any size and rate. DNxHD, which is the encoder's default, takes only a few."""
    layout = picture.layout
    return {"profile": "dnxhr_444" if not any(layout.chroma_shift) else "dnxhr_hqx" if layout.depth > 8 else "dnxhr_hq"}


def _ffv1_version(picture: PictureFormat) -> EncoderOptions:
    """Version 3 has slices, and so threads and checksums, but a tiny frame cannot be sliced."""
    return {"level": "3" if min(picture.width, picture.height) >= 16 else "1"}


_X26X = EncoderRules(
    {"preset": "fast"},
    live_options={"preset": "superfast", "tune": "zerolatency"},
    presets=("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow", "placebo"),
    needs_even_size=True,
    reorders_frames=True,
)
_X264 = replace(_X26X, crf=Crf(15, highest=51), lossless_options={"qp": "0"})
_NVENC = EncoderRules(
    # FFmpeg would make B-frames a quarter coarser, and some of them are source frames.
    {"preset": "p5", "rc": "constqp", "b_qfactor": "1", "b_qoffset": "0"},
    live_options={"preset": "p3", "tune": "ll", "bf": "0", "rc-lookahead": "0", "zerolatency": "1", "delay": "0"},
    crf=Crf(18, highest=51, option="qp"),
    is_nvenc=True,
    deepest=10,
    needs_even_size=True,
    reorders_frames=True,
    takes_alpha=_never,
)
_VPX_LIVE = {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0"}
_RULES = {
    "libx264": replace(
        _X264,
        # Interpolated motion is so smooth that x264 would store source frames as B-frames too, which it codes coarsely.
        lossy_options={"b-bias": "-20"},
        hdr10=Hdr10("mastering-display", "cll"),
        takes_grey=False,  # H.264 decoders hand grey back as 4:2:0.
    ),
    "libx264rgb": _X264,
    "libx265": replace(
        _X26X,
        crf=Crf(17, highest=51),
        lossless_options={},
        # Without info=0, x265 describes the machine in the header, and segments from two machines would differ.
        parameters=("log-level=none", "info=0", "open-gop=0"),
        lossless_parameters=("lossless=1",),
        hdr10=Hdr10("master-display", "max-cll"),
        takes_alpha=_never,  # Few players read HEVC's alpha.
    ),
    **dict.fromkeys(("h264_nvenc", "hevc_nvenc"), _NVENC),
    "av1_nvenc": replace(_NVENC, crf=Crf(20, option="qp", scale=4)),  # Its quantiser counts to 255.
    "libvpx-vp9": EncoderRules(
        {"b": "0", "cpu-used": "3", "row-mt": "1"},
        live_options=_VPX_LIVE,
        crf=Crf(18),
        lossless_options={"lossless": "1"},
        takes_alpha=_beside_the_picture,
    ),
    "libvpx": EncoderRules(
        {"b": "200M", "auto-alt-ref": "0"}, live_options=_VPX_LIVE, crf=Crf(6), takes_alpha=_beside_the_picture
    ),
    "libsvtav1": EncoderRules(
        {"preset": "8"},
        live_options={"preset": "11"},
        live_parameters=("pred-struct=1",),
        crf=Crf(20),
        hdr10=Hdr10("mastering-display", "content-light", in_steps=False),
    ),
    "prores_ks": EncoderRules(options_for=_prores_profile),
    "dnxhd": EncoderRules(options_for=_dnxhr_profile, matrices=(BT709, BT2020)),
    "libwebp": EncoderRules(lossy_options={"quality": "90"}, lossless_options={"lossless": "1"}),
    "ffv1": EncoderRules({"g": "1"}, always_lossless=True, options_for=_ffv1_version),
    "exr": EncoderRules({"compression": "zip16", "format": "half"}, always_lossless=True, deepest=32),
    "png": EncoderRules({"compression_level": "3", "pred": "paeth"}, always_lossless=True),
    "tiff": EncoderRules({"compression_algo": "deflate"}, always_lossless=True),
    **dict.fromkeys(
        ("qtrle", "rawvideo", "bmp", "dpx", "ffvhuff", "huffyuv", "utvideo", "v210", "r210", "r10k"),
        EncoderRules(always_lossless=True),
    ),
    **dict.fromkeys(("mjpeg", "mpeg4", "mpeg2video"), EncoderRules({"qmin": "1", "qmax": "2"})),
}
_ALIASES = {
    **dict.fromkeys(("h264", "x264", "avc"), "libx264"),
    **dict.fromkeys(("hevc", "h265", "x265"), "libx265"),
    "av1": "libsvtav1",
    "vp9": "libvpx-vp9",
    "vp8": "libvpx",
    "prores": "prores_ks",
    "dnxhr": "dnxhd",
}
_ONLY_FORMATS = {
    "gif": ["pal8"],
    "libwebp": ["bgra"],  # It makes its own YUV.
    "dpx": ["gray", "gray16be", "rgb24", "gbrp10be", "gbrp12be", "rgb48be", "rgba", "rgba64be"],  # Big-endian is usual.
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


def rules(codec: str) -> EncoderRules:
    return _RULES.get(codec, EncoderRules())


def pixel_formats(codec: str, container: Container, picture: PictureFormat) -> Iterator[str]:
    """The formats that really work for this size in this container."""
    rule = rules(codec)
    for name in _offered_formats(codec, container, picture):
        layout = layout_of(name)
        across, down = layout.chroma_shift
        if rule.needs_even_size and (picture.width % (1 << across) or picture.height % (1 << down)):
            continue
        if layout.alpha and not rule.takes_alpha(container, name):
            continue
        if (layout.family == "gray" and not rule.takes_grey) or layout.depth > rule.deepest:
            continue
        yield name


def _offered_formats(codec: str, container: Container, picture: PictureFormat) -> Iterator[str]:
    """Those with whole samples of 8 to 16 bits, and EXR's floats. Only GIF gets a palette, and JPEG its own YUV."""
    names = [format.name for format in av.Codec(codec, "w").video_formats or ()] or [picture.layout.name]
    for name in _Y4M_FORMATS if container == Y4M else _ONLY_FORMATS.get(codec, names):
        format = av.VideoFormat(name)
        has_whole_samples = format.components and layout_of(name).depth in range(8, 17) and "f16" not in name
        if (
            (has_whole_samples or codec == "exr")
            and format.has_palette == (codec == "gif")
            and name.startswith("yuvj") == (codec == "mjpeg")
        ):
            yield name


def encoder_options(codec: str, picture: PictureFormat, settings: Settings, constant_rate: bool) -> EncoderOptions:
    """Our defaults for frames of this format, overlaid with the user's."""
    rule = rules(codec)
    chosen = {key: value for key, value in settings.encoder_options.items() if key != "pix_fmt"}
    _check_choices(codec, settings.crf, chosen)
    options = rule.options | rule.options_for(picture)
    if settings.live:  # Threads that take a frame each would each hold one back.
        options |= {"thread_type": "slice"} | rule.live_options
    if settings.lossless:
        options |= rule.lossless_options or {}
    else:
        options |= rule.lossy_options
        if rule.is_nvenc and "cq" in chosen:
            options["rc"] = "vbr"  # NVENC aims at a quality only in this mode.
        elif rule.crf and (settings.crf is not None or not {"b", "qp"} & set(chosen)):
            options[rule.crf.option] = (
                f"{(rule.crf.default if settings.crf is None else settings.crf) * rule.crf.scale:g}"
            )
        elif "b" in chosen:
            options.pop("rc", None)  # A constant quantiser would overrule the bit rate.
    if rule.reorders_frames and not constant_rate:
        options["bf"] = "0"  # With reordered frames, MP4 gets the length of a variable-rate video wrong.
    if any(picture.layout.chroma_shift) and picture.chroma_location != "unspecified":
        options["chroma_sample_location"] = picture.chroma_location
    parameters = [*rule.parameters, *(rule.lossless_parameters if settings.lossless else ())]
    parameters += rule.live_parameters if settings.live else ()
    parameters += _hdr10_parameters(rule.hdr10, picture) if rule.hdr10 else []
    if parameters:
        key = f"{codec.removeprefix('lib')}-params"
        chosen[key] = ":".join([*parameters, *filter(None, [chosen.get(key)])])
    return options | chosen


def _check_choices(codec: str, crf: float | None, chosen: EncoderOptions) -> None:
    rule = rules(codec)
    if crf is not None:
        if rule.crf is None:
            raise InputError(f"--crf does not apply to {codec}")
        if crf > rule.crf.highest:
            raise InputError(f"--crf for {codec} must be from 0 to {rule.crf.highest}")
        if rule.is_nvenc and (overruled := sorted({"b", "cq"} & set(chosen))):
            raise InputError(
                f"--crf sets a constant quantiser for {codec}, which overrules {overruled[0]}; give only one"
            )
    if rule.presets and "preset" in chosen and chosen["preset"] not in rule.presets:
        raise InputError(f"{codec} has no preset={chosen['preset']}; choose from {', '.join(rule.presets)}")


def _hdr10_parameters(form: Hdr10, picture: PictureFormat) -> Iterator[str]:
    def number(value: Fraction, steps: int) -> str:
        return str(round(value * steps)) if form.in_steps else f"{float(value):.5f}"

    if picture.mastering_display:
        *points, darkest, brightest = picture.mastering_display
        colours = [number(value, 50_000) for value in points]
        red, green, blue, white = (f"({x},{y})" for x, y in zip(colours[::2], colours[1::2], strict=True))
        light = f"({number(brightest, 10_000)},{number(darkest, 10_000)})"
        yield f"{form.display_key}=G{green}B{blue}R{red}WP{white}L{light}"
    if picture.light_level:
        yield f"{form.light_key}={picture.light_level[0]},{picture.light_level[1]}"
