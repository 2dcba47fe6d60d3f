"""The parts that a job cannot do without, each alone and with none of the pipeline around it."""

import collections
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import torch
from torch import Tensor

from dain.media.write.video.encoding import Encoding
from dain.models import FrameStream

from .clips import forth_and_back
from .costs import Cost, cost_of

_GPU_RENDERS, _CPU_RENDERS = 96, 20  # After so many, the network's rate is known.


def drain(items: Iterable[object]) -> None:
    collections.deque(items, maxlen=0)


def decoding(files: Sequence[Path]) -> Cost:
    """FFmpeg's decoders, on all cores."""

    def decode(path: Path) -> None:
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_type = "AUTO" if len(files) == 1 else "NONE"
            drain(container.decode(video=0))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return cost_of(lambda: drain(pool.map(decode, files)))


def network_per_frame(stream: FrameStream, frames: list[Tensor], per_pair: int, curves: bool) -> Cost:
    """For each new frame, with `per_pair` of them in a pair. The frames lie on the device, in the network's format."""
    supply, times = itertools.cycle(frames + frames[-2:0:-1]), [(n + 1) / (per_pair + 1) for n in range(per_pair)]

    def run(pairs: int, times: list[float]) -> None:
        for frame in itertools.islice(supply, pairs):
            stream.push(frame)
            drain(stream.render_curved(t, 1, 1) if curves else stream.render(t) for t in times)

    on_gpu = frames[0].is_cuda
    run(3, [])
    run(8 if on_gpu else 1, times[:2])
    pairs = math.ceil((_GPU_RENDERS if on_gpu else _CPU_RENDERS) / per_pair)
    return cost_of(lambda: run(pairs, times)) * (1 / (pairs * per_pair))


def encoding(plan: Encoding, frames: list[av.VideoFrame], count: int, file: Path) -> Cost:
    """FFmpeg's encoder with the job's options, from frames in its own pixel format to one file on disk."""
    step = round(1 / (plan.pacing.rate * plan.pacing.time_base))

    def encode() -> None:
        context = plan.opened_context()
        with file.open("wb") as output:
            for index, frame in enumerate(forth_and_back(frames, count)):
                frame.pts, frame.time_base = index * step, plan.pacing.time_base
                output.writelines(context.encode(frame))
            output.writelines(context.encode(None))
            os.fsync(output)

    return cost_of(encode)
