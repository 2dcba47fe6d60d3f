"""Times a whole job at 1080p against each of its stages alone: `python benchmarks/pipeline.py CLIP`.

CLIP is enlarged and repeated to make the input. Every rate is in output frames a second at 2x, with default settings.
The file-to-file time runs from opening the input to the finished output, with the model loaded and its kernels cached.
An encoder's speed drifts on a shared machine, so the stages and the job take turns, and the figures are medians.
"""

import argparse
import collections
import functools
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import dain
from dain.jobs.engines.local import cards_of
from dain.jobs.inputs import find_inputs
from dain.jobs.plan import Job, open_source, plan_job
from dain.jobs.worker import job_pipeline
from dain.loading import resolve_device
from dain.media.containers import MP4
from dain.media.read.hardware import probe_nvdec
from dain.media.write.encoder import Encoder
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.placement import PlacedModel
from dain.timing.timeline import Slot

RATE = 24
CLIP_FRAMES = 125
WHOLE = "file to file"


def make_input(clip: Path, path: Path, count: int, size: tuple[int, int]) -> int:
    """Encodes the clip once, and repeats its packets. Returns the number of frames that repeat."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", RATE, {"preset": "veryfast", "crf": "20"}, width=size[0], height=size[1])
        stream.thread_type = "AUTO"
        packets = []
        for index, frame in enumerate(itertools.islice(source.decode(video=0), min(count, CLIP_FRAMES))):
            frame = frame.reformat(*size, "yuv420p", interpolation="BICUBIC")
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
            packets += stream.encode(frame)
        packets += stream.encode(None)
        ticks = [(packet.pts or 0, packet.dts or 0) for packet in packets]
        for offset in range(0, count, len(packets)):
            for packet, (shown, decoded) in zip(packets, ticks, strict=True):
                packet.time_base = Fraction(1, RATE)
                packet.pts, packet.dts, packet.duration = shown + offset, decoded + offset, 1
                output.mux(packet)
        return len(packets)


class Cost(NamedTuple):
    seconds: float
    core_seconds: float  # What the other stages use here is lost to an encoder that could fill every core.

    @classmethod
    def so_far(cls) -> "Cost":
        return cls(time.perf_counter(), time.process_time())

    def since(self, started: "Cost", scale: float = 1) -> "Cost":
        return Cost(scale * (self.seconds - started.seconds), scale * (self.core_seconds - started.core_seconds))


def cost_of(work: Callable[[], Iterable[object]], scale: float = 1) -> Cost:
    started = Cost.so_far()
    collections.deque(work(), maxlen=0)
    return Cost.so_far().since(started, scale)


def time_stages(job: Job, model: dain.Interpolator, device: torch.device, period: int) -> dict[str, Cost]:
    """The cost of the whole input. Each stage is fed from memory with the clip, over and over."""
    notices, picture, count = Notices(), job.source.picture, job.source.frame_count or 0
    pipeline = job_pipeline(job, PlacedModel(model, device), notices)
    render, decode = pipeline.render, functools.partial(pipeline.source_frames, job.source.first)
    costs = {"decode": cost_of(decode)}
    frames, steps = list(itertools.islice(decode(), period + 1)), []
    planned = pipeline.steps(pipeline.spans(frames), job.source.first, None)
    costs["cuts"] = cost_of(lambda: map(steps.append, planned), count / len(frames))
    steps = steps[: 2 * period]
    rendered = [frame for _, frame in render(steps)]
    costs["network"] = cost_of(lambda: render(itertools.islice(itertools.cycle(steps), 2 * count)))

    def encode() -> Iterable[av.Packet]:
        encoder, step = Encoder(job.encoding, picture, job.encoding.new_context(), notices), 1 / job.timeline.rate
        for index, frame in zip(range(2 * count), itertools.cycle(rendered), strict=False):
            yield from encoder.encode(frame, Slot(index * step, step, Fraction(0)))
        yield from encoder.flush()

    return costs | {"encode": cost_of(encode)}


def report(rounds: list[dict[str, Cost]], frames: int) -> None:
    medians = {stage: statistics.median(costs[stage].seconds for costs in rounds) for stage in rounds[0]}
    for stage, spent in medians.items():
        used = statistics.median(costs[stage].core_seconds for costs in rounds)
        each = " ".join(f"{costs[stage].seconds:.2f}" for costs in rounds)
        print(f"{stage:13}{frames / spent:8.1f} frames/s {used:7.1f} core-seconds   seconds in each round: {each}")
    slowest = max(medians.keys() - {WHOLE}, key=medians.__getitem__)
    shares = [costs[slowest].seconds / costs[WHOLE].seconds for costs in rounds]
    print(f"{WHOLE} runs at {statistics.median(shares):.0%} of the rate of the slowest stage, {slowest}")
    print(f"in each round: {' '.join(f'{share:.0%}' for share in shares)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--frames", type=int, default=1000, help="input frames, rounded up to whole clips")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--preset", help="an x264 preset, to see the pipeline beside a faster encoder")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    model, options = dain.load_model(arguments.model, device), {"preset": arguments.preset} if arguments.preset else {}
    with tempfile.TemporaryDirectory() as folder:
        path, settings, on_gpu = Path(folder, "in.mp4"), Settings(encoder_options=options), device.type == "cuda"
        period = make_input(arguments.clip, path, arguments.frames, arguments.size)
        job = plan_job(
            open_source(find_inputs(path), settings, Notices()), MP4, settings, cards_of([device]), Notices()
        )
        rounds = []
        for index in range(arguments.rounds):
            stages, started = time_stages(job, model, device, period), Cost.so_far()
            result = dain.interpolate_video(path, Path(folder, f"{index}.mp4"), model=model, encoder_options=options)
            rounds.append(stages | {WHOLE: Cost.so_far().since(started)})
        nvdec = "works" if on_gpu and probe_nvdec(path, device.index) else "does not work"
    name = torch.cuda.get_device_name(device) if on_gpu else device.type
    print(f"{result.frames_in} frames of {job.source.picture.width}x{job.source.picture.height} to {result.frames_out}")
    print(f"{name}, {os.cpu_count()} cores")
    print(f"{result.codec} {job.encoding.options}; NVDEC {nvdec} here")
    report(rounds, result.frames_out)


if __name__ == "__main__":
    main()
