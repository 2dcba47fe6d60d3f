"""Chooses an encoder's channel layout, and sends each of the source's channels to the speaker that it is named for."""

import collections
import math
from typing import NamedTuple

import av
import numpy as np

from dain.media.containers import MATROSKA, Container

# What players assume of a track that only states how many channels it has.
USUAL_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_AMBIGUOUS_COUNTS = (3, 4)  # Other players assume 2.1 and 4.0.
_MOST_FLAC_CHANNELS = 8

# The layouts that a decoder can name again. FFmpeg's AAC encoder takes more, but they come back as bare numbers.
_LAYOUTS = {
    "aac": ("mono", "stereo", "3.0", "4.0", "quad", "5.0", "5.1", "7.1"),
    "libopus": tuple(USUAL_LAYOUTS.values()),
    "flac": ("mono", "stereo", "3.0", "quad", "5.0(side)", "5.1(side)", "6.1", "7.1"),
}
# The speakers of a WAV channel mask, in its order. FLAC in Matroska can name any eight of them.
_MASK_SPEAKERS = (
    *("FL", "FR", "FC", "LFE", "BL", "BR", "FLC", "FRC", "BC"),
    *("SL", "SR", "TC", "TFL", "TFC", "TFR", "TBL", "TBC", "TBR"),
)
# Other names for the same speaker. A system with one pair of surround speakers calls them either side or back.
_ALIASES = {"SL": "BL", "SR": "BR", "BL": "SL", "BR": "SR", "DL": "FL", "DR": "FR", "BIL": "FL", "BIR": "FR"}
# Where a channel is mixed if the layout has no speaker for it.
_NEAREST = {
    "FC": ("FL", "FR"),
    "BC": ("BL", "BR"),
    **dict.fromkeys(("FLC", "WL", "TFL", "BFL", "DL", "BIL", "SL", "BL"), ("FL",)),
    **dict.fromkeys(("FRC", "WR", "TFR", "BFR", "DR", "BIR", "SR", "BR"), ("FR",)),
    **dict.fromkeys(("FL", "FR", "TC", "TFC", "BFC", "LFE"), ("FC",)),
    **dict.fromkeys(("SDL", "TSL", "SSL", "TTL"), ("SL",)),
    **dict.fromkeys(("SDR", "TSR", "SSR", "TTR"), ("SR",)),
    **{"TBL": ("BL",), "TBR": ("BR",), "TBC": ("BC",), "LFE2": ("LFE",)},
}
_HALF_POWER = math.sqrt(0.5)


class ChannelMap(NamedTuple):
    layout: str
    gains: list[dict[int, float]]  # For each channel of `layout`, the gain of each source channel in it.
    mixed: list[str]  # The source's channels that have no channel of their own.


class ChannelMixer:
    """Applies a channel map. FFmpeg's `pan` filter mixes some layouts again by itself, after it has reordered them."""

    def __init__(self, source: av.AudioLayout, layout: str) -> None:
        self.channels = map_channels(source, layout)
        inputs = range(source.nb_channels)
        self._matrix = np.array([[gains.get(index, 0.0) for gains in self.channels.gains] for index in inputs])
        self._to_doubles = av.AudioResampler("dbl")

    def mix(self, frame: av.AudioFrame) -> av.AudioFrame:
        (doubles,) = self._to_doubles.resample(frame)
        samples = doubles.to_ndarray().reshape(frame.samples, -1) @ self._matrix
        mixed = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "dbl", self.channels.layout)
        mixed.sample_rate, mixed.time_base, mixed.pts = frame.sample_rate, frame.time_base, frame.pts
        return mixed


def is_ambisonic(layout: av.AudioLayout) -> bool:
    return layout.name.startswith("ambisonic")


def names_speakers(layout: av.AudioLayout) -> bool:
    return any(channel.name in _NEAREST for channel in layout.channels)


def _speakers(layout: av.AudioLayout) -> list[str]:
    if not names_speakers(layout) and layout.nb_channels in USUAL_LAYOUTS:
        layout = av.AudioLayout(USUAL_LAYOUTS[layout.nb_channels])
    return [channel.name for channel in layout.channels]


def same_speakers(source: av.AudioLayout, written: av.AudioLayout) -> bool:
    """Whether every channel stays in its place if the samples are labelled `written` and left in their order."""
    if source == written or not (names_speakers(source) or is_ambisonic(source)):
        return True
    if is_ambisonic(source) or (not names_speakers(written) and written.nb_channels in _AMBIGUOUS_COUNTS):
        return False
    places = _own_places(_speakers(source), _speakers(written))
    return all(places.get(index) == index for index in range(source.nb_channels))


def choose_channels(source: av.AudioLayout, encoder: str, container: Container) -> ChannelMap:
    """The smallest layout with a place for every channel, or else the one that mixes the fewest."""
    speakers, has_names = _speakers(source), names_speakers(source)
    if encoder == "libopus" and (is_ambisonic(source) or not (has_names or len(speakers) in USUAL_LAYOUTS)):
        return map_channels(source, source.name)
    if encoder.startswith("pcm_"):
        if container == MATROSKA and has_names:  # It stores no layout, so players assume the usual order.
            usual = map_channels(source, USUAL_LAYOUTS.get(len(speakers), source.name))
            return map_channels(source, source.name) if usual.mixed else usual
        return map_channels(source, source.name if has_names else USUAL_LAYOUTS.get(len(speakers), source.name))
    layouts = list(_LAYOUTS[encoder])
    masked = [speaker for speaker in _MASK_SPEAKERS if speaker in speakers]
    if encoder == "flac" and container == MATROSKA and 0 < len(masked) <= _MOST_FLAC_CHANNELS:
        layouts.insert(0, av.AudioLayout("+".join(masked)).name)
    return min((map_channels(source, layout) for layout in layouts), key=_cost)


def _cost(channels: ChannelMap) -> tuple[bool, int, int, int]:
    shared = sum(len(gains) > 1 for gains in channels.gains)
    return "LFE" in channels.mixed, len(channels.mixed), shared, len(channels.gains)


def map_channels(source: av.AudioLayout, layout: str) -> ChannelMap:
    target = av.AudioLayout(layout)
    sources, targets = _speakers(source), _speakers(target)
    if sources == targets:
        return ChannelMap(layout, [{index: 1.0} for index in range(len(sources))], [])
    places, mixed = _own_places(sources, targets), []
    gains: list[dict[int, float]] = [{} for _ in targets]
    # Encoders keep only the bass of an LFE channel, so a channel with no name must not land there.
    full_range = [index for index, name in enumerate(targets) if name != "LFE"] or [0]
    spare = collections.deque(sorted(full_range, key=lambda index: index in places.values()))
    for index, name in enumerate(sources):
        if index in places:
            gains[places[index]][index] = 1.0
        elif name in _NEAREST and (shares := _nearest(name, targets)):
            mixed.append(name)
            for place, gain in shares.items():
                gains[place][index] = gain
        else:
            is_taken = bool(gains[spare[0]]) or spare[0] in places.values()
            mixed += [f"channel {index + 1}"] * is_taken
            gains[spare[0]][index] = _HALF_POWER if is_taken else 1.0
            spare.rotate(-1)
    return ChannelMap(layout, gains, mixed)


def _own_places(sources: list[str], targets: list[str]) -> dict[int, int]:
    """By source channel, the target channel that it has to itself."""
    places: dict[int, int] = {}
    for names in (sources, [_ALIASES.get(name, name) for name in sources]):
        for index, name in enumerate(names):
            if index not in places and name in _NEAREST and name in targets:
                place = targets.index(name)
                places |= {} if place in places.values() else {index: place}
    return places


def _nearest(name: str, targets: list[str], steps: int = 4) -> dict[int, float]:
    """The target channels that play for this speaker, with their gains. Each step away lowers it by 3 dB."""
    for known in (name, _ALIASES.get(name)):
        if known in targets:
            return {targets.index(known): 1.0}
    neighbours = (_nearest(neighbour, targets, steps - 1) for neighbour in _NEAREST[name] if steps)
    return {place: gain * _HALF_POWER for shares in neighbours for place, gain in shares.items()}


def opus_mapping_family(layout: av.AudioLayout) -> int:
    """As in RFC 7845 and RFC 8486. Left to choose, FFmpeg puts the channels of 5.0 and 6.1 in the wrong order."""
    if is_ambisonic(layout):
        return 2
    return -1 if layout.nb_channels <= 2 else 1 if names_speakers(layout) else 255
