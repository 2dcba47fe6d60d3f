"""Decodes a video stream into frames with rising times, and notices damage on the way."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import cast

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer

from dain.errors import InputError
from dain.media.ffmpeg import exact
from dain.media.picture import UNSPECIFIED
from dain.options import MAX_SIDE

from .frame_times import WITHOUT_HEADERS, lacks_display_times, stated_step, time_early_frames

TickedFrame = tuple[int, av.VideoFrame]

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_UNTAGGED = {
    "colorspace": (UNSPECIFIED,),
    "color_range": (0,),
    "color_primaries": (0, UNSPECIFIED),
    "color_trc": (0, UNSPECIFIED),
}
# These codecs cannot state the tags, and their decoders give every frame the same ones.
_ASSUMED_TAGS = {"vp8": ("colorspace", "color_range"), "mjpeg": ("colorspace",), "speedhq": ("colorspace",)}


def has_side_alpha(stream: av.VideoStream) -> bool:
    """WebM keeps alpha beside the picture, where FFmpeg's own decoders do not look."""
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    return tags.get("alpha_mode") == "1" and stream.codec_context.name in _ALPHA_DECODERS


def has_container_tags(container: InputContainer) -> bool:
    """Whether the container stores colour tags. If not, FFmpeg takes them from the last frame that it probed."""
    return container.format.name == "mxf" or container.format.name not in (*WITHOUT_HEADERS, "dv")


def _stated_colour(container: InputContainer, stream: av.VideoStream) -> dict[str, int]:
    """The container's tags. A decoder may wipe them out where the stream has none, or put its own guess there."""
    tags = {tag: getattr(stream.codec_context, tag) for tag in _UNTAGGED if has_container_tags(container)}
    return {tag: value for tag, value in tags.items() if value and value not in _UNTAGGED[tag]}


def _tag(frame: av.VideoFrame, stated_colour: dict[str, int], assumed: tuple[str, ...]) -> None:
    for tag, value in stated_colour.items():
        if tag in assumed or getattr(frame, tag) in _UNTAGGED[tag]:
            setattr(frame, tag, value)


def decode_alone(
    container: InputContainer, stream: av.VideoStream, keyframe: av.Packet
) -> tuple[av.VideoFrame, Fraction | None] | None:
    """A keyframe's picture and pixel aspect, from a decoder that has seen nothing else. None if it does not decode."""
    context = stream.codec_context.codec.create("video")
    context.extradata, context.thread_count = stream.codec_context.extradata, 1
    context.options = {"max_pixels": str(MAX_SIDE**2), "flags2": "+showall"}
    with contextlib.suppress(av.FFmpegError):
        for frame in (*context.decode(keyframe), *context.decode(None)):
            _tag(frame, _stated_colour(container, stream), _ASSUMED_TAGS.get(context.codec.canonical_name, ()))
            return frame, exact(context.sample_aspect_ratio)
    return None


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
) -> Iterator[TickedFrame]:
    """Ignores errors before the first picture, because a recording or a seek may start between keyframes."""
    stated_colour = _stated_colour(container, stream)
    context = _open_decoder(stream, threaded, hardware)
    assumed = _ASSUMED_TAGS.get(context.codec.canonical_name, ())
    if context.codec.canonical_name in ("h264", "hevc") and not has_container_tags(container):
        context.colorspace = context.color_primaries = context.color_trc = UNSPECIFIED
    early_ticks, packets = time_early_frames(container, stream, (packet for packet in packets if packet.size))
    in_decoding_order = lacks_display_times(container, stream)
    step = stated_step(stream)
    first_packet_tick: int | None = None
    delay: int | None = None
    last: int | None = None
    for packet in itertools.chain(packets, [None]):
        if packet is not None and first_packet_tick is None:
            first_packet_tick = packet.dts
        try:
            frames = context.decode(packet)
        except av.FFmpegError as error:
            if context.name == "apng" and isinstance(error, av.PatchWelcomeError):
                raise InputError("FFmpeg cannot decode an APNG of 16 bits whose frames are blended") from error
            if last is not None:
                on_damage(last, f"a frame does not decode ({error.strerror})")
            continue
        for frame in frames:
            tick = frame.pts
            if in_decoding_order and (tick := frame.dts) is not None:
                # Frames leave the decoder in display order, a fixed number of packets late.
                delay = tick - (first_packet_tick or 0) if delay is None else delay
                tick -= delay
            if tick is None and early_ticks:
                tick = early_ticks.pop(0)
            if tick is None:
                tick = (first_packet_tick or 0) if last is None else last + step
            if frame.is_corrupt:
                on_damage(tick, "a frame decodes with errors")
            _tag(frame, stated_colour, assumed)
            last = tick
            yield tick, frame
