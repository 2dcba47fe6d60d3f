"""The profiles of the editors' codecs, and of EXR, so that a clip goes back to the edit as it came."""

from typing import NamedTuple

from dain.media.containers import MATROSKA, MOV, MXF, Container
from dain.media.source import Source
from dain.options import Settings


class Profile(NamedTuple):
    label: str
    encoder: str
    options: dict[str, str]
    pixel_formats: tuple[str, ...]


_HOLDERS = {"prores": (MOV, MXF, MATROSKA), "dnxhd": (MOV, MXF)}
_8_BITS, _10_BITS = ("yuv422p",), ("yuv422p10le",)
_WITH_ALPHA, _WITH_RGB = ("yuv444p10le", "yuva444p10le"), ("yuv444p10le", "gbrp10le")


def _prores(label: str, name: str, pixel_formats: tuple[str, ...] = _10_BITS) -> Profile:
    return Profile(f"ProRes {label}", "prores_ks", {"profile": name}, pixel_formats)


def _dnxhr(name: str, pixel_formats: tuple[str, ...] = _8_BITS) -> Profile:
    return Profile(f"DNxHR {name}", "dnxhd", {"profile": f"dnxhr_{name.lower()}"}, pixel_formats)


# By FFmpeg's names for a source's codec and profile.
_PROFILES = {
    ("prores", "Proxy"): _prores("422 Proxy", "proxy"),
    ("prores", "LT"): _prores("422 LT", "lt"),
    ("prores", "Standard"): _prores("422", "standard"),
    ("prores", "HQ"): _prores("422 HQ", "hq"),
    ("prores", "4444"): _prores("4444", "4444", _WITH_ALPHA),
    ("prores", "XQ"): _prores("4444 XQ", "4444xq", _WITH_ALPHA),
    **{("dnxhd", f"DNXHR {name}"): _dnxhr(name) for name in ("LB", "SQ", "HQ")},
    ("dnxhd", "DNXHR HQX"): _dnxhr("HQX", _10_BITS),
    ("dnxhd", "DNXHR 444"): _dnxhr("444", _WITH_RGB),
    ("exr", "float"): Profile("EXR", "exr", {"format": "float"}, ("grayf32le", "gbrpf32le", "gbrapf32le")),
}


class _Dnxhd(NamedTuple):
    size: tuple[int, int]
    megabits: int  # The encoder picks a profile by any one of its bit rates, whatever the frame rate is.
    dnxhr: str  # The DNxHR of the same quality, which takes any size.


_FULL_HD, _HD = (1920, 1080), (1280, 720)
# By compression ID. Fields come out as whole pictures, so an interlaced profile shares a row with its progressive one.
_DNXHD = {
    **dict.fromkeys((1235, 1241), _Dnxhd(_FULL_HD, 175, "HQX")),
    **dict.fromkeys((1237, 1242), _Dnxhd(_FULL_HD, 115, "SQ")),
    **dict.fromkeys((1238, 1243), _Dnxhd(_FULL_HD, 175, "HQ")),
    1250: _Dnxhd(_HD, 90, "HQX"),
    1251: _Dnxhd(_HD, 90, "HQ"),
    1252: _Dnxhd(_HD, 60, "SQ"),
    1253: _Dnxhd(_FULL_HD, 36, "LB"),
    1256: _Dnxhd((0, 0), 0, "444"),  # FFmpeg cannot write it.
    1258: _Dnxhd((960, 720), 42, "SQ"),
    **dict.fromkeys((1244, 1259, 1260), _Dnxhd((1440, 1080), 63, "SQ")),
}
_DNXHD_BY_NAME = {f"DNXHD {number}": row for number, row in _DNXHD.items()}


def is_for_editing(source: Source) -> bool:
    return source.codec_name in _HOLDERS


def chosen_profile(settings: Settings) -> Profile | None:
    """The one that the user named in an encoder option."""
    name = settings.encoder_options.get("profile")
    return next((profile for profile in _PROFILES.values() if name and profile.options.get("profile") == name), None)


def source_profile(source: Source, container: Container, settings: Settings) -> Profile | None:
    if row := _DNXHD_BY_NAME.get(str(source.profile)):
        dnxhr = _PROFILES["dnxhd", f"DNXHR {row.dnxhr}"]
        is_turned = source.picture.display_matrix and not container.tags_rotation
        fits = row.size == (source.picture.width, source.picture.height) and not is_turned
        if not fits or str(settings.codec).lower() == "dnxhr":
            return dnxhr
        return dnxhr._replace(label="DNxHD", options={"profile": "dnxhd", "b": f"{row.megabits}M"})
    return _PROFILES.get((source.codec_name, str(source.profile)))


def stays_in_its_codec(source: Source, container: Container, settings: Settings) -> bool:
    """A quality setting that only the usual encoders know asks for one of those."""
    if container not in _HOLDERS.get(source.codec_name, ()) or settings.crf is not None:
        return False
    if container == MOV and source.codec_name == "prores":
        return True
    return not settings.encoder_options or bool(chosen_profile(settings))
