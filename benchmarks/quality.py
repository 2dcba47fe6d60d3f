"""Scores the models beside RIFE and two methods that need no training, and draws the worst crops.

    python benchmarks/quality.py DATA... [--lpips FILE] [--rife FILE] [--worst sheet.png]

DATA is what `dain evaluate` takes. A clip's even frames go through the same pipeline as a video, and the odd ones are
the truth. In a clip of seven frames or more, the first and last odd ones are left out: they lack four inputs.
With --whip, frames 2 to 4 are seen through a window that pans a fifth of its own width, and frame 3 is scored.
A model may be followed by options, as in fast:scale=0.5 or fine:curves=off.
Each row of the sheet is one frame's worst crop for the first method: every method in turn, and then the truth.
"""

import argparse
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import numpy as np
import peers
import torch

import dain
from dain.devices import resolve_device
from dain.training.data.clips import Clip, Frame, Triplet, read_frames
from dain.training.data.discovery import find_clips
from dain.training.evaluation import Scores, mean_scores, score
from dain.training.lpips import Lpips

Method = Callable[[Sequence[Frame], range], list[Frame]]  # From a clip's inputs to the middles of these pairs.
LONGEST_PIECE = 49  # frames
CROP = 224  # pixels


class Outcome(NamedTuple):
    """One frame, by every method."""

    name: str
    scores: dict[str, Scores]
    lpips: dict[str, float]
    crop_error: float
    crops: Frame


def through_pipeline(description: str, weights: Path | None, device: torch.device) -> Method:
    name, *words = description.split(":")
    options = dict(word.split("=") for word in words)
    model, curves = dain.load_model(name, device, weights), options.pop("curves", "on") == "on"

    def between(inputs: Sequence[Frame], pairs: range) -> list[Frame]:
        frames = dain.interpolate_frames(inputs, factor=2, model=model, curves=curves, **options)
        return [frame.pixels for frame in itertools.islice(frames, 2 * pairs.start + 1, 2 * pairs.stop, 2)]

    return between


def pair_by_pair(middle: Callable[[Frame, Frame], Frame]) -> Method:
    return lambda inputs, pairs: [middle(inputs[pair], inputs[pair + 1]) for pair in pairs]


def worst_crop(error: np.ndarray) -> tuple[float, tuple[slice, slice]]:
    """The crop whose middle half has the largest error."""
    _, largest, _, centre = cv2.minMaxLoc(cv2.blur(error, (CROP // 2, CROP // 2)))
    top, left = (max(0, min(at - CROP // 2, side - CROP)) for at, side in zip(centre[::-1], error.shape, strict=True))
    return largest, np.s_[top : top + CROP, left : left + CROP]


def whip_pan(frames: Sequence[Frame]) -> list[Frame]:
    """The window has three quarters of the width."""
    width = frames[0].shape[1] * 3 // 4 // 8 * 8
    return [frame[:, step * (width // 10) :][:, :width].copy() for step, frame in enumerate(frames[2:5])]


def judge(
    clip: Clip, whip: bool, methods: dict[str, Method], lpips: Lpips | None, device: torch.device
) -> Iterator[Outcome]:
    frames = whip_pan(read_frames(clip)) if whip else read_frames(clip)
    pairs = range((len(frames) - 1) // 2)
    pairs = pairs[1:-1] or pairs
    made = {name: method(frames[::2], pairs) for name, method in methods.items()}
    for index, pair in enumerate(pairs):
        triplet = Triplet(
            f"{clip.path.name} frame {clip.start + 2 * whip + 2 * pair + 1}", *frames[2 * pair : 2 * pair + 3]
        )
        results = {name: each[index] for name, each in made.items()}
        distances = {name: lpips(result, triplet.middle) for name, result in results.items()} if lpips else {}
        first = next(iter(methods))
        squares = np.square(results[first].astype(np.float32) - triplet.middle).sum(2)
        error, place = worst_crop(distances[first][1].cpu().numpy() if lpips else squares)
        crops = [cv2.resize(frame[place], (CROP, CROP)) for frame in (*results.values(), triplet.middle)]
        scores = {name: score(result, triplet, device) for name, result in results.items()}
        yield Outcome(
            triplet.name, scores, {name: each[0] for name, each in distances.items()}, error, np.hstack(crops)
        )


def draw_worst(outcomes: Sequence[Outcome], count: int, sheet: Path) -> None:
    worst = sorted(outcomes, key=lambda outcome: -outcome.crop_error)[:count]
    print("worst crops:", *(outcome.name for outcome in worst), sep="\n  ")
    titles = np.zeros((28, worst[0].crops.shape[1], 3), np.uint8)
    for column, title in enumerate([*worst[0].scores, "truth"]):
        cv2.putText(titles, title, (column * CROP + 6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255,) * 3, 1, cv2.LINE_AA)
    if not cv2.imwrite(str(sheet), np.vstack([titles, *(outcome.crops for outcome in worst)])[..., ::-1]):
        raise SystemExit(f"cannot write {sheet}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA")
    add("--models", nargs="+", default=["fast", "fine", "splat"])
    add("--weights", type=Path, metavar="FILE")
    add("--device", default="auto")
    add("--lpips", type=Path, metavar="FILE", help="its weights: see lpips.py")
    add("--rife", type=Path, metavar="FILE", help="the weights of RIFE 4.6: see peers.py")
    add("--whip", action="store_true", help="add a whip pan to each clip")
    add("--each", action="store_true", help="print each frame's scores too")
    add("--worst", type=Path, metavar="SHEET", help="draw the worst crops, by LPIPS if it is given")
    add("--rows", type=int, default=20, metavar="N", help="of the sheet")
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    methods = {name: through_pipeline(name, arguments.weights, device) for name in arguments.models}
    if arguments.rife:
        methods["RIFE 4.6"] = pair_by_pair(peers.trained_rife(arguments.rife, device))
    if not arguments.worst:
        methods["DIS flow"] = pair_by_pair(peers.dis_middle)
        methods["blend"] = pair_by_pair(peers.blend_middle)
    lpips = arguments.lpips and Lpips(arguments.lpips, device)
    pieces = [piece for clip in find_clips(arguments.data, "test") for piece in clip.pieces(LONGEST_PIECE)]
    outcomes = [outcome for piece in pieces for outcome in judge(piece, arguments.whip, methods, lpips, device)]
    for outcome in outcomes if arguments.each else ():
        scores = (f"{outcome.lpips.get(name, math.nan):.4f} {outcome.scores[name].psnr:.2f} dB" for name in methods)
        print(outcome.name, *scores, sep="\t")
    for name in methods:
        distance = f"LPIPS {statistics.fmean(outcome.lpips[name] for outcome in outcomes):.4f}, " if lpips else ""
        print(f"{name} on {len(outcomes)} frames: {distance}{mean_scores([each.scores[name] for each in outcomes])}")
    if arguments.worst:
        draw_worst(outcomes, arguments.rows, arguments.worst)


if __name__ == "__main__":
    main()
