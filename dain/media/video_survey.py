"""What must be known of a further video track before the output is begun, gathered from its packets."""

from fractions import Fraction

import av


class VideoSurvey:
    def __init__(self, is_enhancement_layer: bool) -> None:
        self.is_enhancement_layer = is_enhancement_layer  # Of Dolby Vision. It holds no pictures of its own.
        self.packets = 0
        self.has_only_keyframes = True
        self.has_all_times = True  # False too if an edit list hides frames. A copy would get either wrong.
        self._start = self._last = Fraction(0)

    def add(self, packet: av.Packet) -> None:
        self.has_only_keyframes &= packet.is_keyframe
        self.has_all_times &= packet.pts is not None and not packet.is_discard
        if (tick := packet.dts if packet.pts is None else packet.pts) is not None:
            self._start = self._start if self.packets else tick * packet.time_base
            self._last = tick * packet.time_base
        self.packets += 1

    def is_slower_than(self, rate: Fraction) -> bool:
        return self.packets - 1 <= rate * abs(self._last - self._start)
