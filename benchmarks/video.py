"""Measures what the encoder keeps and how jobs scale: `python benchmarks/video.py fidelity|length|segments CLIP`.

fidelity  the PSNR of the source frames in an output with default settings
length    peak memory and time of the command, on an input and on one ten times as long
segments  the time of a long job in segments of the default length, against the same job in one piece
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
import dain  # noqa: E402
from benchmarks.pipeline import make_input  # noqa: E402
from tests.pipeline.doubles import CrossFade, psnr  # noqa: E402


def fidelity(arguments: argparse.Namespace, folder: Path) -> None:
    result = dain.interpolate_video(arguments.clip, folder / "out.mp4", device=arguments.device)
    with av.open(str(arguments.clip)) as source, av.open(str(result.output)) as output:
        kept = (frame for index, frame in enumerate(output.decode(video=0)) if index % 2 == 0)
        scores = np.array(
            [
                [psnr(a.to_ndarray(format=name), b.to_ndarray(format=name)) for name in ("yuv420p", "rgb24")]
                for a, b in zip(source.decode(video=0), kept, strict=True)
            ]
        )
    for name, column in zip(("YUV", "RGB"), scores.T, strict=True):
        print(f"{len(column)} source frames in {name}: mean {column.mean():.1f} dB, worst {column.min():.1f} dB")
    sizes = [path.stat().st_size / 1e6 for path in (arguments.clip, folder / "out.mp4")]
    print(f"{result.codec}: {sizes[0]:.1f} MB in, {sizes[1]:.1f} MB out, in {result.elapsed_seconds:.1f} s")


def length(arguments: argparse.Namespace, folder: Path) -> None:
    rows = []
    for frames in (arguments.frames // 10, arguments.frames):
        make_input(arguments.clip, folder / "in.mp4", frames, arguments.size)
        command = [sys.executable, ROOT / "interpolate.py", folder / "in.mp4", "--overwrite", "--json"]
        command += ["--device", arguments.device]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            report, usage = json.load(run.stdout), os.wait4(run.pid, 0)[2]
        peak, pace = usage.ru_maxrss / 1024, report["elapsed_seconds"] / report["frames_in"] * 1000
        rows.append((peak, pace))
        print(f"{report['frames_in']} frames in {report['segments']} segments: {peak:.0f} MiB, {pace:.1f} ms a frame")
    memory, slowdown = np.divide(rows[1], rows[0]) - 1
    print(f"ten times the length: memory {memory:+.1%}, time a frame {slowdown:+.1%}")


def segments(arguments: argparse.Namespace, folder: Path) -> None:
    make_input(arguments.clip, folder / "in.mp4", arguments.frames, arguments.size)
    # A cross-fade costs next to nothing, like a network on a large GPU. A slower network only hides the overhead.
    options = {"model": CrossFade(), "device": arguments.device, "overwrite": True}
    runs: dict[int, list[float]] = {}
    shares, moments = [], []
    options["progress"] = lambda _: moments.append(time.perf_counter())
    for segment_seconds in (10**9, None, None, 10**9) * 3:  # In this order, a drift in the machine's speed cancels.
        moments.clear()
        result = dain.interpolate_video(folder / "in.mp4", None, segment_seconds=segment_seconds, **options)
        pauses = np.diff([*moments, time.perf_counter()])
        runs.setdefault(result.segments, []).append(result.elapsed_seconds)
        if result.segments > 1:
            # An upper bound, since these pauses include encoding that a job in one piece does too.
            edges = [result.frames_out * index // result.segments for index in range(1, result.segments)]
            paused = sum(pauses[edge - 2 : edge + 3].max() for edge in edges) + pauses[-1]
            shares.append(paused / result.elapsed_seconds)
    for count, seconds in runs.items():
        print(f"{result.frames_in} frames in {count} segments: {' '.join(f'{each:.2f}' for each in sorted(seconds))} s")
    print(f"the medians differ by {np.median(runs[max(runs)]) / np.median(runs[1]) - 1:+.1%}")
    print(f"the pauses at edges and the join take {min(shares):.1%} to {max(shares):.1%} of a segmented job")


def main() -> None:
    measures = {measure.__name__: measure for measure in (fidelity, length, segments)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--frames", type=int, default=2500, help="of the long input, which repeats the clip")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measures[arguments.measure](arguments, Path(folder))


if __name__ == "__main__":
    main()
