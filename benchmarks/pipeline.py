"""Times a whole job at 1080p against each of its stages alone: `python benchmarks/pipeline.py CLIP`.

CLIP is enlarged and repeated to make the input. Every rate is in output frames a second at 2x, with default settings.
The file-to-file time runs from opening the input to the finished output, with the model loaded and its kernels cached.
An encoder's speed drifts on a shared machine, so the stages and the job take turns, and the figures are medians.

--raw stands for an encoder that is never the limit. It times the way from the file to raw frames in memory, and a whole
job that writes y4m to the null device, against the network alone on frames that are on its device already.
It also tells how long each stage's thread spends on a core.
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
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import dain
from benchmarks.interfaces.jobs import output_discarded
from dain.jobs.engines.local import cards_of
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.plan import Job, open_source, plan_job
from dain.jobs.worker import encoder_pipeline, job_pipeline
from dain.loading import resolve_device
from dain.media.containers import MP4, Y4M
from dain.media.read.video.nvdec import probe_nvdec
from dain.media.write.video.encoder import Encoder
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.model_settings import choose_model_settings
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.threads import Item, Threads
from dain.timing.timeline import Slot

RATE = 24
CLIP_FRAMES = 125
WHOLE, RAW, PIPED, ALONE = "file to file", "file to raw", "file to y4m", "network alone"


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
    render, decode = pipeline.generate, functools.partial(pipeline.source_frames, job.source.first)
    costs = {"decode": cost_of(lambda: (frame.picture.thumbnail for frame in decode()))}
    frames, steps = list(itertools.islice(decode(), period + 1)), []
    collections.deque((frame.picture.thumbnail for frame in frames), maxlen=0)  # They count as decoding.
    planned = pipeline.steps(pipeline.spans(frames), job.source.first, None)
    costs["cuts"] = cost_of(lambda: map(steps.append, planned), count / len(frames))
    steps = steps[: 2 * period]
    rendered = [frame for _, frame in map(pipeline.copy_out, render(steps))]
    costs["network"] = cost_of(lambda: render(itertools.islice(itertools.cycle(steps), 2 * count)))

    def encode() -> Iterable[av.Packet]:
        encoder, step = Encoder(job.encoding, picture, job.encoding.new_context(), notices), 1 / job.timeline.rate
        for index, frame in zip(range(2 * count), itertools.cycle(rendered), strict=False):
            yield from encoder.encode(frame, Slot(index * step, step, Fraction(0)))
        yield from encoder.flush()

    return costs | {"encode": cost_of(encode)}


def time_network_alone(job: Job, model: dain.Interpolator, device: torch.device) -> Cost:
    model_settings = choose_model_settings(model, job.source.picture, job.settings)
    with av.open(str(job.source.files[0])) as container:
        pictures = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(container.decode(video=0), 8)]
    on_device = [(torch.from_numpy(pixels).to(device).permute(2, 0, 1)[None] / 255).contiguous() for pixels in pictures]
    stream, frames = model_settings.open_stream(model), itertools.cycle(on_device + on_device[-2:0:-1])

    def run(pairs: int) -> Iterator[object]:
        for frame in itertools.islice(frames, pairs):
            stream.push(frame)
            yield stream.render_curved(0.5, 1, 1) if model_settings.curves else stream.render(0.5)
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    for frame in itertools.islice(frames, 3):
        stream.push(frame)
    cost_of(lambda: run(8))
    total = job.source.frame_count or 0
    return cost_of(lambda: run(min(total, 200)), total / min(total, 200))


class TimedThreads(Threads):
    """Sums the time that each stage spends on a core."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = {}

    def prefetch(self, name: str, items: Iterable[Item], *others: Any) -> Iterator[Item]:
        def timed() -> Iterator[Item]:
            yield from items
            self.seconds[name] = time.thread_time()

        return super().prefetch(name, timed(), *others)


def time_raw(job: Job, model: dain.Interpolator, device: torch.device) -> Cost:
    started = Cost.so_far()
    with TimedThreads() as threads:
        frames = encoder_pipeline(job, PlacedModel(model, device), Notices()).frames(threads=threads)
        times = [time.perf_counter() - started.seconds for _ in frames]
    cost, each = Cost.so_far().since(started), 1000 / (job.source.frame_count or 1)
    links = ", ".join(f"{name} {seconds * each:.2f}" for name, seconds in threads.seconds.items())
    late = 2 * (times[-1] - times[len(times) // 2]) * each
    print(f"ms a source frame: {cost.seconds * each:.2f}, and {late:.2f} in the second half; {links}", flush=True)
    return cost


def time_piped(path: Path, model: dain.Interpolator, options: dict[str, Any]) -> Cost:
    with output_discarded():
        return cost_of(lambda: [dain.interpolate_video(path, "-", model=model, pipe_format="y4m", **options)])


def report(rounds: list[dict[str, Cost]], frames: int) -> None:
    medians = {stage: statistics.median(costs[stage].seconds for costs in rounds) for stage in rounds[0]}
    for stage, spent in medians.items():
        used = statistics.median(costs[stage].core_seconds for costs in rounds)
        each = " ".join(f"{costs[stage].seconds:.2f}" for costs in rounds)
        print(f"{stage:14}{frames / spent:8.1f} frames/s {used:7.1f} core-seconds   seconds in each round: {each}")
    slowest = ALONE if RAW in medians else max(medians.keys() - {WHOLE}, key=medians.__getitem__)
    for whole in filter(medians.__contains__, (WHOLE, RAW, PIPED)):
        shares = [costs[slowest].seconds / costs[whole].seconds for costs in rounds]
        each = " ".join(f"{share:.0%}" for share in shares)
        print(f"{whole} runs at {statistics.median(shares):.0%} of the rate of {slowest}; in each round: {each}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--frames", type=int, default=1000, help="input frames, rounded up to whole clips")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--scale", type=float)
    parser.add_argument("--preset", help="an x264 preset, to see the pipeline beside a faster encoder")
    parser.add_argument("--raw", action="store_true")
    parser.add_argument("--no-hardware-codecs", dest="hardware_codecs", action="store_false")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    model, preset = dain.load_model(arguments.model, device), {"preset": arguments.preset} if arguments.preset else {}
    with tempfile.TemporaryDirectory() as folder:
        path, on_gpu = Path(folder, "in.mp4"), device.type == "cuda"
        options = {"encoder_options": preset, "hardware_codecs": arguments.hardware_codecs, "scale": arguments.scale}
        settings, period = Settings(**options), make_input(arguments.clip, path, arguments.frames, arguments.size)
        source = open_source(find_inputs(path), settings, Notices())
        job, rounds = plan_job(source, Y4M if arguments.raw else MP4, settings, cards_of([device]), Notices()), []
        for index in range(arguments.rounds):
            if arguments.raw:
                costs = {ALONE: time_network_alone(job, model, device), RAW: time_raw(job, model, device)}
                rounds.append(costs | {PIPED: time_piped(path, model, options)})
                continue
            stages, output = time_stages(job, model, device, period), Path(folder, f"{index}.mp4")
            started = Cost.so_far()
            dain.interpolate_video(path, output, model=model, **options)
            rounds.append(stages | {WHOLE: Cost.so_far().since(started)})
        nvdec = "works" if on_gpu and probe_nvdec(path, device.index) else "does not work"
    name = torch.cuda.get_device_name(device) if on_gpu else device.type
    print(f"{source.frame_count} frames of {source.picture.width}x{source.picture.height} to {job.frames_total}")
    print(f"{name}, {os.cpu_count()} cores")
    print(f"{job.encoding.codec} {job.encoding.options}; NVDEC {nvdec} here")
    report(rounds, job.frames_total)


if __name__ == "__main__":
    main()
