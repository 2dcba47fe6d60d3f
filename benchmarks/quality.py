"""Scores the models beside two methods that need no training, or draws a model's worst frames.

    python benchmarks/quality.py DATA...
    python benchmarks/quality.py DATA... --worst sheet.png

DATA is what `dain evaluate` takes. Each row of the sheet is one frame's worst region: the two inputs laid over each
other, the result, and the truth.
"""

import argparse
import functools
import heapq
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import numpy as np
import peers

from dain.evaluation import mean_scores, predict_middle, psnr, score
from dain.loading import load_model
from dain.training.data.clips import Frame, Triplet, read_all_triplets
from dain.training.data.discovery import find_clips

Method = Callable[[Triplet], Frame]
WORST_FRAMES = 10
REGION_HEIGHT, REGION_WIDTH = 192, 256


def blend(triplet: Triplet) -> Frame:
    return cv2.addWeighted(triplet.first, 0.5, triplet.last, 0.5, 0)


def print_scores(methods: dict[str, Method], triplets: Iterable[Triplet]) -> None:
    rows = [{name: score(method(triplet), triplet) for name, method in methods.items()} for triplet in triplets]
    for name in methods:
        print(f"{name} on {len(rows)} triplets: {mean_scores([row[name] for row in rows])}")


def worst_region(result: Frame, triplet: Triplet) -> Frame:
    height, width = min(REGION_HEIGHT, result.shape[0]), min(REGION_WIDTH, result.shape[1])
    error = np.square(result.astype(np.float32) - triplet.middle).sum(2)
    totals = cv2.boxFilter(error, -1, (width, height), anchor=(0, 0))
    left, top = cv2.minMaxLoc(totals[: len(error) - height + 1, : error.shape[1] - width + 1])[3]
    regions = [frame[top : top + height, left : left + width] for frame in (blend(triplet), result, triplet.middle)]
    return np.hstack([cv2.resize(region, (REGION_WIDTH, REGION_HEIGHT)) for region in regions])


def draw_worst(method: Method, triplets: Iterable[Triplet], sheet: Path) -> None:
    results = ((method(triplet), triplet) for triplet in triplets)
    worst = heapq.nsmallest(WORST_FRAMES, results, key=lambda pair: psnr(pair[0], pair[1].middle))
    for result, triplet in worst:
        blended = psnr(blend(triplet), triplet.middle)
        print(f"{triplet.name}: {psnr(result, triplet.middle):.2f} dB, and {blended:.2f} dB for a plain blend")
    if not cv2.imwrite(str(sheet), np.vstack([worst_region(*pair) for pair in worst])[..., ::-1]):
        raise SystemExit(f"cannot write {sheet}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA")
    parser.add_argument("--models", nargs="+", default=["fast", "fine", "splat"])
    parser.add_argument("--weights", type=Path, metavar="FILE")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--worst", type=Path, metavar="SHEET", help="draw the first model's ten worst frames")
    arguments = parser.parse_args()
    clips = find_clips(arguments.data, "test")
    triplets = read_all_triplets(clips)
    methods: dict[str, Method] = {
        name: functools.partial(predict_middle, load_model(name, arguments.device, arguments.weights))
        for name in arguments.models
    }
    if arguments.worst:
        draw_worst(methods[arguments.models[0]], triplets, arguments.worst)
    else:
        print_scores(methods | {"DIS flow": lambda t: peers.dis_middle(t.first, t.last), "blend": blend}, triplets)


if __name__ == "__main__":
    main()
