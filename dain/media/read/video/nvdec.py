"""NVIDIA's video decoder. FFmpeg lists it on every machine, so only a trial shows whether it works."""

import functools
import itertools
from pathlib import Path

import av
import numpy as np
from av.codec.hwaccel import HWAccel

from dain.errors import InputError
from dain.media.planes import plane_views, working_layout
from dain.media.read.opening import demux, main_video, open_file

from .decoder import decode, has_side_alpha

_TRIAL_FRAMES = 3
# A decoder that fails gives no frame, so the packets are counted too. A recording may start between keyframes.
_TRIAL_PACKETS, _PACKETS_BEFORE_A_KEYFRAME = 8, 600
# Their standards fix every decoded sample, so it does not matter which decoder a segment got.
_EXACT_CODECS = ("h264", "hevc", "vp9", "av1")
_LIGHT_H264_PIXELS = 1920 * 1088


def _first_pictures(path: Path, hardware: HWAccel | None) -> list[np.ndarray]:
    with open_file(path) as container:
        stream = main_video(container, path)
        start = itertools.islice(demux(container, stream), _PACKETS_BEFORE_A_KEYFRAME)
        packets = itertools.islice(itertools.dropwhile(lambda packet: not packet.is_keyframe, start), _TRIAL_PACKETS)
        decoded = decode(container, stream, packets, lambda *_: None, threaded=False, hardware=hardware)
        planes = []
        for _, frame in itertools.islice(decoded, _TRIAL_FRAMES):
            layout = working_layout(frame.format.name)
            planes += plane_views(frame.reformat(format=layout.name), layout)
        return planes


def probe_nvdec(path: Path, gpu: int) -> HWAccel | None:
    """NVDEC, if it decodes the start of this file to the same samples as software does."""
    try:
        hardware = HWAccel("cuda", device=str(gpu), allow_software_fallback=False)
        found, expected = _first_pictures(path, hardware), _first_pictures(path, None)
    except (av.FFmpegError, InputError, RuntimeError, ValueError):
        return None
    return hardware if found and len(found) == len(expected) and all(map(np.array_equal, found, expected)) else None


def working_nvdec(path: Path, gpu: int) -> HWAccel | None:
    """NVDEC, if it works. H.264 up to 1080p stays on the CPU, where it is cheap, to leave the GPU to the network."""
    return _working_nvdec(path, path.stat().st_mtime_ns, gpu)


@functools.lru_cache(maxsize=4)
def _working_nvdec(path: Path, _version: int, gpu: int) -> HWAccel | None:
    with open_file(path) as container:
        stream = main_video(container, path)
        codec, pixels = (
            stream.codec_context.codec.canonical_name,
            stream.codec_context.width * stream.codec_context.height,
        )
        if codec not in _EXACT_CODECS or has_side_alpha(stream) or (codec == "h264" and pixels <= _LIGHT_H264_PIXELS):
            return None
    return probe_nvdec(path, gpu)
