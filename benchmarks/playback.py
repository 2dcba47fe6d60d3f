"""Times playback through the interface that the VapourSynth filter uses: `python benchmarks/playback.py CLIP`.

CLIP is enlarged to each size, taken as 24 frames a second, and played forwards and backwards from memory. The time
counts finding cuts, both ways across the bus, and the copy of each new frame into a buffer like a player's.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import dain
from dain.loading import resolve_device
from dain.media.picture import Layout, PictureFormat
from dain.media.planes import plane_views
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.on_demand import InputFrame, OnDemandPipeline
from dain.timing.numbering import Numbering

RATE = Fraction(24)
CASES = ("1920x1080@144", "3840x2160@60")
CLIP_FRAMES, PLAYER_BUFFERS = 24, 8


def play(clip: Path, case: str, placed: PlacedModel, seconds: int, depth: int) -> None:
    width, height, fps = map(int, case.replace("@", "x").split("x"))
    picture = PictureFormat(width, height, Layout("yuv", depth, (1, 1)))
    with av.open(str(clip)) as container:
        frames = itertools.islice(container.decode(video=0), CLIP_FRAMES)
        planes = [plane_views(frame.reformat(width, height, picture.layout.name), picture.layout) for frame in frames]
    planes += planes[-2:0:-1]
    buffers = itertools.cycle([[plane.copy() for plane in planes[0]] for _ in range(PLAYER_BUFFERS)])

    def keep(made: Sequence[np.ndarray]) -> list[np.ndarray]:
        for target, source in zip(buffer := next(buffers), made, strict=True):
            np.copyto(target, source)
        return buffer

    numbering = Numbering(int(RATE) * (seconds + 2), fps / RATE)
    server = OnDemandPipeline(picture, RATE, numbering, Settings(), placed, keep, Notices())

    def timed(number: int) -> tuple[float, bool]:
        started, sources = time.perf_counter(), numbering.neighbours(numbering.source_of(number))
        made = server.frame(number, [InputFrame(planes[source % len(planes)].copy, 1 / RATE) for source in sources])
        return time.perf_counter() - started, made is not None

    start_up = sum(timed(number)[0] for number in range(fps))
    times, made = zip(*map(timed, range(fps, (seconds + 1) * fps)), strict=True)
    shares = [sum(times[start : start + fps]) for start in range(0, len(times), fps)]
    print(
        f"{case}, {depth} bits: {statistics.mean(shares):.2f} of real time, and {max(shares):.2f} in the worst second; "
        f"{sum(made)} of {len(made)} frames generated; the slowest took {1000 * max(times):.0f} ms, "
        f"and the first second {start_up:.2f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="WIDTHxHEIGHT@FPS")
    parser.add_argument("--seconds", type=int, default=5, help="of film that are timed, after the first")
    parser.add_argument("--depth", type=int, choices=(8, 10), default=8)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    placed = PlacedModel(dain.load_model(arguments.model, device), device)
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device.type)
    for case in arguments.cases:
        play(arguments.clip, case, placed, arguments.seconds, arguments.depth)


if __name__ == "__main__":
    main()
