"""Decodes a video stream into frames with rising times, and notices damage on the way."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from dain.media.picture import UNSPECIFIED
from dain.options import MAX_SIDE

from .frame_times import lacks_display_times, stated_step

Ticked = tuple[int, av.VideoFrame]

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_UNTAGGED = {
    "colorspace": (UNSPECIFIED,),
    "color_range": (0,),
    "color_primaries": (0, UNSPECIFIED),
    "color_trc": (0, UNSPECIFIED),
}


def has_side_alpha(stream: av.VideoStream) -> bool:
    """WebM keeps alpha beside the picture, where FFmpeg's own decoders do not look."""
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    return tags.get("alpha_mode") == "1" and stream.codec_context.name in _ALPHA_DECODERS


def _stated_colour(stream: av.VideoStream) -> dict[str, int]:
    """The container's tags. Some decoders wipe them out with the silence of their own headers."""
    tags = {tag: getattr(stream.codec_context, tag) for tag in _UNTAGGED}
    return {tag: value for tag, value in tags.items() if value and value not in _UNTAGGED[tag]}


def _open_decoder(stream: av.VideoStream, threaded: bool, hardware: HWAccel | None) -> av.VideoCodecContext:
    context = stream.codec_context
    if has_side_alpha(stream):
        context = av.Codec(_ALPHA_DECODERS[context.name], "r").create("video")
    elif hardware:
        # By the codec's own name, because the decoder that FFmpeg prefers for AV1 is dav1d, which knows no hardware.
        context = cast(av.VideoCodecContext, av.CodecContext.create(context.codec.canonical_name, "r", hardware))
        context.extradata = stream.codec_context.extradata
    if threaded and not hardware:
        context.thread_type = av.codec.context.ThreadType.AUTO
    else:
        context.thread_count = 1
    context.options = {"max_pixels": str(MAX_SIDE**2), "err_detect": "crccheck"}
    return context


def decode(
    container: InputContainer,
    stream: av.VideoStream,
    packets: Iterable[av.Packet],
    on_damage: Callable[[int, str], None],
    threaded: bool = True,
    hardware: HWAccel | None = None,
) -> Iterator[Ticked]:
    """Errors before the first picture are no damage: a recording, or a seek, may start between keyframes."""
    stated_colour = _stated_colour(stream)
    context = _open_decoder(stream, threaded, hardware)
    in_decoding_order = lacks_display_times(container, stream)
    step = stated_step(stream)
    first_packet_tick: int | None = None
    delay: int | None = None
    last: int | None = None
    for packet in _then_flush(packets):
        if packet is not None and first_packet_tick is None:
            first_packet_tick = packet.dts
        try:
            frames = context.decode(packet)
        except av.FFmpegError as error:
            if last is not None:
                on_damage(last, f"a frame does not decode ({error.strerror})")
            continue
        for frame in frames:
            tick = frame.pts
            if in_decoding_order and (tick := frame.dts) is not None:
                # Frames leave the decoder in display order, a fixed number of packets late.
                delay = tick - (first_packet_tick or 0) if delay is None else delay
                tick -= delay
            if tick is None:
                tick = (first_packet_tick or 0) if last is None else last + step
            if frame.is_corrupt:
                on_damage(tick, "a frame decodes with errors")
            for tag, value in stated_colour.items():
                if getattr(frame, tag) in _UNTAGGED[tag]:
                    setattr(frame, tag, value)
            last = tick
            yield tick, frame


def _then_flush(packets: Iterable[av.Packet]) -> Iterator[av.Packet | None]:
    yield from (packet for packet in packets if packet.size)
    yield None
