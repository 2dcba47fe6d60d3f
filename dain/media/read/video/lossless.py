"""Tells from a stream's headers whether it is coded losslessly."""

import contextlib
import re

import av
import av.logging
from av.bitstream import BitStreamFilterContext

from dain.media.ffmpeg import captured_log, copy_packet

# For codecs that may be either: a field of their headers, and its value in lossless video.
_LOSSLESS_FIELDS = {
    "h264": ("qpprime_y_zero_transform_bypass_flag", "1"),
    "hevc": ("transquant_bypass_enabled_flag", "1"),
    **dict.fromkeys(("vp9", "av1"), ("base_q_idx", "0")),
}
# VP9 and AV1 choose for each frame, and a lossy video may code a plain title losslessly.
_PACKETS_EXAMINED = 250


class LosslessSurvey:
    """Takes the video's packets. It stops looking at the first lossy one."""

    def __init__(self, video: av.VideoStream) -> None:
        codec = video.codec_context.codec
        self.is_lossless = codec.lossless and not codec.lossy
        self._video = video
        self._field = _LOSSLESS_FIELDS.get(codec.canonical_name)
        may_be_lossless = self._field and (codec.canonical_name != "h264" or "4:4:4" in str(video.profile))
        self._packets_left = _PACKETS_EXAMINED if may_be_lossless else 0
        self._parser: BitStreamFilterContext | None = None

    def add(self, packet: av.Packet) -> None:
        if not (self._field and self._packets_left):
            return
        self._packets_left -= 1
        # This filter logs every field that it parses. Damage is for the decoder to report.
        with captured_log(av.logging.INFO) as log, contextlib.suppress(av.FFmpegError):
            self._parser = self._parser or BitStreamFilterContext("trace_headers", self._video)
            self._parser.filter(copy_packet(packet))
        name, lossless_value = self._field
        if values := set(re.findall(rf" {name} +[01]+ = (\d+)", "".join(text for _, _, text in log))):
            self.is_lossless = values == {lossless_value}
            if not self.is_lossless or name != "base_q_idx":
                self._packets_left = 0
