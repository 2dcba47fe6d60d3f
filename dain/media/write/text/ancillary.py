"""MXF's track of ancillary data, which holds closed captions beside any codec."""

import collections
from collections.abc import Iterator
from fractions import Fraction

import av
from av.container import OutputContainer

from dain.media.captions import FIELD_2, triplets, type_of
from dain.media.ffmpeg import padded_packet
from dain.media.formats import ancillary
from dain.media.write.tracks import Part, Track

from .captions import MOST_TRIPLETS, CaptionFeed, caption_stream

# The frame rates that SMPTE 334 has a code for. At each, a second holds the same number of triplets.
_RATES = [*map(Fraction, (24, 25, 30, 50, 60)), *(Fraction(rate * 1000, 1001) for rate in (24, 30, 60))]
_TRIPLETS_IN_A_SECOND = 600
_PADDING = b"\xfa\x00\x00"
_MOST_OTHER_PACKETS = 1000  # In one frame.


class AncillaryTrack(Track):
    """It has a packet for each frame. Whatever else the source's track holds goes with the frame of its time."""

    def __init__(self, captions: CaptionFeed | None, output: OutputContainer, part: Part, rate: Fraction) -> None:
        super().__init__(caption_stream(), output, part, output.add_data_stream(ancillary.CODEC))
        self.planned.kind, self.planned.label = "data", "the ancillary data"
        self._captions, self._step = captions, 1 / rate
        self.stream.time_base = self._step
        stated = min(_RATES, key=lambda known: abs(known - rate))
        self._packer = av.BitStreamFilterContext(f"eia608_to_smpte436m=cdp_frame_rate={stated}", caption_stream())
        self._usual_count = _TRIPLETS_IN_A_SECOND // round(stated)
        self._triplets: list[bytes] = []
        self._others: collections.deque[tuple[Fraction, bytes]] = collections.deque()
        self._frames = 0

    def convert(self, packet: av.Packet) -> Iterator[av.Packet]:
        time = (packet.pts or 0) * packet.time_base
        if not self._part.excludes(time, time):
            shown = self._part.time_map.output_time(time)
            self._others += ((shown, other) for other in ancillary.other_packets(bytes(packet)))
        yield from ()

    def advance(self, time: Fraction) -> Iterator[av.Packet]:
        while self._frames < round(self._part.time_map.output_time(time) / self._step):
            packets, end = self._caption_packets(), (self._frames + 1) * self._step
            while self._others and self._others[0][0] < end and len(packets) < _MOST_OTHER_PACKETS:
                packets.append(self._others.popleft()[1])
            packet = padded_packet(ancillary.frame_of(packets))
            packet.pts = packet.dts = self._frames
            packet.duration, packet.time_base, packet.is_keyframe = 1, self._step, True
            self._frames += 1
            yield packet

    def _caption_packets(self) -> list[bytes]:
        if self._captions is None:
            return []
        self._triplets += triplets(self._captions.take(self._frames, 1))
        count = self._usual_count if len(self._triplets) <= MOST_TRIPLETS else MOST_TRIPLETS
        sent, self._triplets = self._triplets[:count], self._triplets[count:]
        sent.sort(key=lambda triplet: type_of(triplet) > FIELD_2)  # CEA-608 must come first.
        (frame,) = self._packer.filter(padded_packet(b"".join(sent) + _PADDING * (count - len(sent))))
        return list(ancillary.packets(bytes(frame)))
