"""How a job's cost grows with a gap in its sound, a still, and a GOP: `python benchmarks/lengths.py gap|still|gop`.

Each job runs in a process of its own, with a cross-fade for a network. Times are the CPU's, with any workers'.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.pipeline.doubles import pan
from tests.video.clips import add_pieces, interpolate, write_clip


def _times(seconds: int) -> list[Fraction]:
    return [Fraction(index, 25) + (seconds if index > 10 else 0) for index in range(21)]


def gap(path: Path, seconds: int) -> dict[str, Any]:
    """A video with a gap of this length in both pictures and sound. The output is WebM, so the sound is converted."""
    starts = [0, seconds * 48000]
    write_clip(path, 20, times=_times(seconds), rate=25, tracks=lambda c: add_pieces(c, "pcm_s16le", starts, 4800, 0))
    return {"output": path.with_name("out.webm")}


def still(path: Path, seconds: int) -> dict[str, Any]:
    """A video with a still of this length, through which the sound goes on. The output has a constant rate."""
    starts = range(0, seconds * 48000, 48000)
    write_clip(path, 20, times=_times(seconds), rate=25, tracks=lambda c: add_pieces(c, "mp2", starts, 48000, 0))
    return {"output": path.with_name("out.mkv"), "fps": 10}


def gop(path: Path, seconds: int) -> dict[str, Any]:
    """One keyframe, and two workers that take segments of two seconds and keep one frame of each."""
    pictures = pan(50, 320, 180) * (seconds // 2)
    write_clip(path, pictures, rate=25, options={"preset": "ultrafast", "x264-params": "keyint=infinite:scenecut=0"})
    return {"output": path.with_name("out.mkv"), "fps": 0.5, "cuts": False, "segment_seconds": 2, "device": "cpu,cpu"}


def _measure(source: Path, options: dict[str, Any]) -> tuple[float, float]:
    def cpu_seconds() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = cpu_seconds()
    interpolate(source, **{"device": "cpu", **options})
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, cpu_seconds() - before


def _alone(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    kinds = {kind.__name__: kind for kind in (gap, still, gop)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--seconds", type=int, nargs="+", default=[60, 600, 3600])
    arguments = parser.parse_args()
    for seconds in arguments.seconds:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "in.mkv"
            peak, cpu = _alone(_measure, source, _alone(kinds[arguments.kind], source, seconds))
        print(f"{arguments.kind} of {seconds} s: peak {peak:.0f} MiB, {cpu:.1f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()
