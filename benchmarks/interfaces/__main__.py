"""Times every interface and feature beside the parts that it cannot do without.

    python -m benchmarks.interfaces [--device auto] [ROW ...]

Each row runs on a tiny input and on a large one. `tiny` is the time for the first, and so shows the start-up. All
other times are those for the large input less those for the tiny one. `ratio` is `whole` over the slowest of the three
parts. `cores` is how many were busy, in this process and in those that it waited for.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import torch

from dain.devices import resolve_device

from . import in_memory, jobs, programs
from .bench import Bench
from .clips import LAP
from .costs import Cost, Parts, Row, Size, cost_of

ROWS = [*jobs.ROWS, *in_memory.ROWS, *programs.ROWS]
_EXAMPLE = Path(__file__).parents[2] / "examples" / "bunny.mp4"
_TINY_FRAMES, _TINY_GPU_FRAMES = 4, 16
_CPU_FRAMES, _CPU_SIZE = LAP, (640, 360)
_COLUMNS = ("size", "frames", "tiny", "whole", "input", "network", "output", "ratio", "cores")


def _measure(bench: Bench, row: Row, count: int) -> tuple[Cost, Parts]:
    case = row.case(bench, count)
    return cost_of(case.run), case.parts()


def _figures(bench: Bench, row: Row, count: int, clock: str) -> list[str]:
    # A GPU captures its graphs during its first frames, which is part of the start.
    few = _TINY_FRAMES if bench.device.type == "cpu" else max(_TINY_FRAMES, min(_TINY_GPU_FRAMES, count // 3))
    if row.warms_up:
        row.case(bench, few).run()
    # The large one goes first, so that whatever is still cold counts against the row.
    (large, large_parts), (tiny, tiny_parts) = _measure(bench, row, count), _measure(bench, row, few)
    whole = large - tiny
    alone = [getattr(more - less, clock) for more, less in zip(large_parts, tiny_parts, strict=True)]
    times = [getattr(tiny, clock), getattr(whole, clock), *alone]
    ratio, cores = times[1] / max(alone), whole.core_seconds / whole.seconds
    return [
        "x".join(map(str, bench.clips.size)),
        str(count),
        *(f"{time:.3f}" if time else "" for time in times),
        f"{ratio:.2f}",
        f"{cores:.1f}",
    ]


def _print(name: str, figures: list[str] | tuple[str, ...]) -> None:
    print(f"{name:36}", f"{figures[0]:>9}", *(f"{figure:>7}" for figure in figures[1:]), flush=True)


def _size(text: str) -> Size:
    width, height = map(int, text.split("x"))
    return width, height


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a part of a row's name, such as GIF (default: all rows)")
    add("--list", action="store_true", help="print the rows' names")
    add("--device", default="auto")
    add("--model", default="fast")
    add("--clip", type=Path, default=_EXAMPLE, help="all inputs are made from its first second")
    add("--size", type=_size, metavar="WxH", help="default: each row's own on a GPU, and 640x360 on a CPU")
    add("--frames", type=int, help=f"of the large input: at least {2 * _TINY_FRAMES} (default: each row's own)")
    add(
        "--core-seconds",
        action="store_true",
        help="give the time on all cores together, for a busy machine; not for the app",
    )
    arguments = parser.parse_intermixed_args()
    wanted = [text.lower() for text in arguments.rows or [""]]
    rows = [row for text in wanted for row in ROWS if text in row.name.lower()]
    if arguments.list or not rows:
        parser.exit(int(not rows), "".join(f"{row.name}\n" for row in rows or ROWS))
    device = resolve_device(arguments.device)
    on_gpu = device.type != "cpu"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"{name}, {cores} cores, {arguments.model}")
    _print("seconds", _COLUMNS)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.clip, device, arguments.model, Path(folder))
        warm_sizes = set[Size]()
        with bench.stack:
            for row in dict.fromkeys(rows):
                count = arguments.frames or (row.frames if on_gpu else min(row.frames, _CPU_FRAMES))
                bench.start_row(size := arguments.size or (row.size if on_gpu else _CPU_SIZE))
                if size not in warm_sizes:
                    warm_sizes.add(size)
                    jobs.ROWS[0].case(bench, _TINY_FRAMES).run()
                try:
                    _print(
                        row.name, _figures(bench, row, count, "core_seconds" if arguments.core_seconds else "seconds")
                    )
                except ModuleNotFoundError as error:
                    _print(row.name, [f"needs {error.name}"])


if __name__ == "__main__":
    logging.getLogger("dain").setLevel(logging.ERROR)
    main()
