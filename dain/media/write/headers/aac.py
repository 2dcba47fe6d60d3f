"""The header of AAC that comes without one, as from MPEG-TS: the AudioSpecificConfig of ISO 14496-3."""

import av

_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
# Any other layout is spelled out inside the stream, and a number in its place would move its channels.
_CONFIGURATION_OF_LAYOUT = {"mono": 1, "stereo": 2, "3.0": 3, "4.0": 4, "5.0": 5, "5.1": 6, "7.1": 7}
_OBJECT_TYPES = {"Main": 1, "LTP": 4}
_LOW_COMPLEXITY = 2


def add_aac_header(copy: av.AudioCodecContext) -> None:
    """In a file, FFmpeg adds it once it has seen a packet. In a pipe, it cannot go back. An encoder replaces it."""
    if copy.codec.canonical_name != "aac" or copy.extradata:
        return
    profile = copy.profile or ""
    # HE-AAC is described by its core, which has half the rate, and in version 2 one channel.
    rate = copy.sample_rate // 2 if profile.startswith("HE-AAC") else copy.sample_rate
    layout = "mono" if profile == "HE-AACv2" else copy.layout.name
    if rate in _RATES and layout in _CONFIGURATION_OF_LAYOUT:
        kind = _OBJECT_TYPES.get(profile, _LOW_COMPLEXITY)
        copy.extradata = (kind << 11 | _RATES.index(rate) << 7 | _CONFIGURATION_OF_LAYOUT[layout] << 3).to_bytes(2)
