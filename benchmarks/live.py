"""The delay of `dain interpolate --live` on a paced source, and its memory. It needs Linux.

    python benchmarks/live.py [--size 1920x1080] [--rate 30] [--seconds 60] [OPTIONS OF dain interpolate]

The example clip goes forth and back through a pipe as y4m, each frame at its time. A frame's delay runs from that time
until the last frame of its pair, which is the frame itself, has been read whole. So it includes both pipes, and any
wait for dain to take the frame. The clock starts when dain has loaded, and has handed back the first frame.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import av

ROOT = Path(__file__).resolve().parent.parent
FRAME_HEADER = b"FRAME\n"


def source_frames(width: int, height: int) -> list[bytes]:
    with av.open(ROOT / "examples" / "bunny.mp4") as container:
        decoded = itertools.islice(container.decode(video=0), 24, 48)
        frames = [FRAME_HEADER + frame.reformat(width, height, "yuv420p").to_ndarray().tobytes() for frame in decoded]
    return frames + frames[-2:0:-1]


def feed(pipe: IO[bytes], frames: Sequence[bytes], due: Sequence[float]) -> None:
    with pipe:
        for frame, moment in zip(itertools.islice(itertools.cycle(frames), 1, None), due, strict=False):
            time.sleep(max(0, moment - time.monotonic()))
            pipe.write(frame)
            pipe.flush()


def megabytes_and_cpu_seconds(pid: int) -> tuple[float, float]:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def summary(delays: Sequence[float]) -> str:
    return f"median {1000 * statistics.median(delays):.1f} ms, worst {1000 * max(delays):.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--rate", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--factor", type=int, default=2)
    arguments, options = parser.parse_known_args()
    (width, height), rate, factor = map(int, arguments.size.split("x")), arguments.rate, arguments.factor
    frames, count = source_frames(width, height), round(arguments.seconds * rate)
    command = [sys.executable, "-m", "dain", "interpolate", "-", "-o", "-", "--live", f"--factor={factor}", *options]
    began = time.monotonic()
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dain:
        dain.stdin.write(f"YUV4MPEG2 W{width} H{height} F{rate}:1 Ip A1:1 C420mpeg2\n".encode() + frames[0])
        dain.stdin.flush()
        dain.stdout.readline()
        earlier = dain.stdout.read(len(frames[0]))
        start = time.monotonic()
        due = [start + (index + 1) / rate for index in range(count)]
        threading.Thread(target=feed, args=(dain.stdin, frames, due), daemon=True).start()
        delays, usage, rendered = [], [], 0
        for index, (moment, sent) in enumerate(zip(due, itertools.cycle([*frames[1:], frames[0]]), strict=False)):
            made = [dain.stdout.read(len(sent)) for _ in range(factor)]
            delays.append(time.monotonic() - moment)
            if made[-1] != sent:
                raise SystemExit(f"source frame {index + 1} did not come back in its place")
            rendered, earlier = rendered + (made[0] != earlier), sent
            if index % rate == 0 and index < count - 1:
                usage.append(megabytes_and_cpu_seconds(dain.pid))
        dain.stdout.read()
    if dain.returncode:
        raise SystemExit(dain.returncode)
    (memory, cpu), tenth = zip(*usage, strict=True), max(1, count // 10)
    print(f"{arguments.size} at {rate} fps, times {factor}, for {count / rate:g} s; ready after {start - began:.1f} s")
    print(f"delay: {summary(delays)}; a source frame lasts {1000 / rate:.1f} ms")
    print(f"  first tenth: {summary(delays[:tenth])}; last tenth: {summary(delays[-tenth:])}")
    print(f"  {sum(delay >= 1 / rate for delay in delays)} of {count} pairs took a source frame or more")
    print(f"{rendered} of {count} pairs were rendered, on {(cpu[-1] - cpu[0]) / max(1, len(cpu) - 1):.2f} cores")
    early = memory[len(memory) // 10]
    print(f"memory: {early:.0f} MB after a tenth, {memory[-1]:.0f} at the end, {max(memory):.0f} at most")


if __name__ == "__main__":
    main()
