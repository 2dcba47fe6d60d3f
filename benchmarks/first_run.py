"""How long the command takes to give its first new frame, with an empty cache of GPU kernels and with a full one.

    taskset -c 0-3 python benchmarks/first_run.py VIDEO [--repeats 3] [OPTIONS OF dain interpolate]

The frames come through a pipe. The last row is a whole job to an MP4 file, so give it a short video. As after an
install, the CPU kernels are built already.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av

from dain_ops.runtime.cache import cache_folder
from dain_ops.runtime.sources import LIBRARY_PREFIX

Run = Callable[[list[str], dict[str, str]], float]


def first_frame(command: list[str], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "-o", "-", "--pipe-format", "y4m"], env=environment, **pipes) as job:
        frames = av.open(job.stdout, format="yuv4mpegpipe").decode(video=0)
        next(frames), next(frames)  # The first is the source's own.
        seconds = time.perf_counter() - start
        job.kill()
    return seconds


def whole_job(command: list[str], environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*command, "-o", f"{folder}/out.mp4"], env=environment, capture_output=True, check=True)
        return time.perf_counter() - start


def cold_and_warm(run: Run, command: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        for library in cache_folder().glob(f"{LIBRARY_PREFIX}*"):
            shutil.copy(library, folder)
        # NVIDIA's driver and torch have caches of their own.
        caches = dict.fromkeys(("DAIN_OPS_CACHE", "CUDA_CACHE_PATH", "PYTORCH_KERNEL_CACHE_PATH"), folder)
        return run(command, os.environ | caches), run(command, os.environ | caches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only-first-frame", action="store_true")
    arguments, options = parser.parse_known_args()
    command = [sys.executable, "-m", "dain", "interpolate", str(arguments.video), *options]
    rows = {"first new frame": first_frame} | ({} if arguments.only_first_frame else {"whole job": whole_job})
    for name, run in rows.items():
        cold, warm = zip(*(cold_and_warm(run, command) for _ in range(arguments.repeats)), strict=True)
        medians = (
            f"{statistics.median(cold):.2f} s with an empty cache, {statistics.median(warm):.2f} s with a full one"
        )
        print(f"{name}: {medians}", flush=True)


if __name__ == "__main__":
    main()
