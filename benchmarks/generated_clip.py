"""The time to double a generated clip that lies on the device: back to a tensor, and into a file.

    python benchmarks/generated_clip.py [--size 832x480] [--frames 81] [--device auto]

The example goes forth and back in a (1,F,C,H,W) tensor of floats, as diffusers returns with output_type="pt".
dain's times are of whole calls with a loaded model. RIFE's is of its network alone, on frames that are already padded
and in its own layout: see peers.py.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import av  # noqa: E402
import numpy as np  # noqa: E402
import peers  # noqa: E402
import torch  # noqa: E402

import dain  # noqa: E402
from dain.devices import resolve_device  # noqa: E402


def example_clip(width: int, height: int, count: int, device: torch.device) -> torch.Tensor:
    with av.open(ROOT / "examples" / "bunny.mp4") as container:
        shot = [frame.to_ndarray(width=width, height=height, format="rgb24") for frame in container.decode(video=0)]
    frames = np.array(list(itertools.islice(itertools.cycle(shot + shot[-2:0:-1]), count)))
    return (torch.from_numpy(frames).to(device).permute(0, 3, 1, 2).contiguous() / 255)[None]


def report(name: str, work: Callable[[], object], device: torch.device, repeats: int) -> None:
    seconds = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - began)
    print(
        f"{name}: median {statistics.median(seconds[1:]):.3f} s of {repeats}, after a first call of {seconds[0]:.3f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", default="832x480")
    parser.add_argument("--frames", type=int, default=81)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    clip = example_clip(*map(int, arguments.size.split("x")), arguments.frames, device)
    options = {"input_fps": 16, "last": "stop", "model": dain.load_model("fast", device)}
    count, results = clip.shape[1], []
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    print(f"{count} frames of {arguments.size} to {2 * count - 1}, on {name}")

    def to_tensor() -> None:
        made = torch.stack([frame.pixels for frame in dain.interpolate_frames(clip, **options)])
        assert (len(made), made.device) == (2 * count - 1, clip.device)

    def to_file() -> None:
        with tempfile.TemporaryDirectory() as folder:
            results.append(dain.interpolate_video(clip, Path(folder, "clip.mp4"), **options))

    report("dain, to a tensor", to_tensor, device, arguments.repeats)
    report("dain, into a file", to_file, device, arguments.repeats)
    print(f"  {results[-1].frames_generated} frames generated, {results[-1].frames_out} written by {results[-1].codec}")
    pair = peers.Rife("4.6", clip[0].split(1)).pair(2)
    report("RIFE 4.6, its network alone", lambda: [pair() for _ in range(count - 1)], device, arguments.repeats)


if __name__ == "__main__":
    main()
