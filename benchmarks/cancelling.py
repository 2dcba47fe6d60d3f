"""How long a job takes to cancel in each phase.

    python benchmarks/cancelling.py VIDEO [--device cpu,cpu] [--model fine] [--phases scanning rendering]

`freed` is the time until `cancel()` returns, when another run may take the output. `idle` is the time until the job's
thread has left its last call too. Phases that are over before the cancel arrives need a longer video.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import dain
from dain.jobs.handle import has_live_threads

PHASES = ("starting", "scanning", "loading", "rendering", "joining", "checking")
SECONDS_INTO_PHASE = {"starting": 0.3, "rendering": 3}


def measure(video: Path, output: Path, phase: str, **options: Any) -> str:
    with dain.start_job(dain.interpolate_video, video, output, overwrite=True, **options) as job:
        while job.progress.phase != phase and not job.wait(0.001):
            pass
        job.wait(SECONDS_INTO_PHASE.get(phase, 0.02))
        reached, start = job.progress.phase, time.perf_counter()
        if not job.cancel():
            job.result()
            return f"{phase}: the job had ended"
        freed = time.perf_counter() - start
    while has_live_threads():
        time.sleep(0.001)
    return f"{reached}: freed after {freed:.2f} s, idle after {time.perf_counter() - start:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--phases", nargs="+", choices=PHASES, default=PHASES)
    for name in ("--device", "--model", "--factor", "--codec", "--ray", "--segment-seconds"):
        parser.add_argument(name, default=argparse.SUPPRESS, help="as for dain interpolate")
    options = vars(parser.parse_args())
    video, phases = options.pop("video"), options.pop("phases")
    with tempfile.TemporaryDirectory() as folder:
        for phase in phases:
            print(measure(video, Path(folder, "out.mp4"), phase, **options), flush=True)


if __name__ == "__main__":
    main()
