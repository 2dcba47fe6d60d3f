"""Scores cut detection on spliced shots: `python benchmarks/cuts.py FOOTAGE [--textures FOLDER]`.

FOOTAGE holds one shot per video, and a MANIFEST.tsv with the columns `file` and `source_id`. Sources are dealt into a
half for tuning and a half for reporting, and each half gets its own splices, changes of light and camera moves.
With --textures, the pairs of the hard scenes are scored too. None of them is a cut.
"""

import argparse
import csv
import itertools
import random
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from benchmarks import hard_scenes
from dain.analysis import cuts, thumbnails
from dain.pipeline import measures

WIDTH, HEIGHT = 448, 252
SPLICES, SAME_SOURCE_SPLICES, EFFECTS = 500, 100, 150
SCENES, SCENE_HEIGHTS = 24, (360, 720, 1080)  # of each kind
# These show the same film or the same set, so they count as one source.
RELATED = {"266": "113", "106": "105", "291": "105", "118": "117", "119": "117"}

Shot = list[np.ndarray]
Pair = tuple[str, np.ndarray, np.ndarray]


def read_shot(path: Path) -> Shot:
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        scale = max(WIDTH / frame.shape[1], HEIGHT / frame.shape[0])
        frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        top, left = (frame.shape[0] - HEIGHT) // 2, (frame.shape[1] - WIDTH) // 2
        frames.append(frame[top : top + HEIGHT, left : left + WIDTH, ::-1].copy())
    return frames


def halves(folder: Path) -> list[list[list[Path]]]:
    """Each half as a list of sources. Dealing by size gives both halves sources that have several shots."""
    sources = defaultdict(list)
    with open(folder / "MANIFEST.tsv", encoding="utf-8") as manifest:
        for row in csv.DictReader(manifest, delimiter="\t"):
            sources[RELATED.get(row["source_id"], row["source_id"])].append(folder / row["file"])
    by_size = sorted(sources.values(), key=len, reverse=True)
    return [by_size[1::2], by_size[0::2]]


def relight(frame: np.ndarray, gain: float, offset: float = 0) -> np.ndarray:
    return (frame * gain + offset).clip(0, 255).astype(np.uint8)


def pan(first: np.ndarray, second: np.ndarray, rng: random.Random) -> tuple[np.ndarray, np.ndarray]:
    """Two windows that lie 8 to 30 % of their size apart, smeared as a shutter would smear them."""
    width, height = WIDTH * 3 // 4, HEIGHT * 3 // 4
    across, down = int(width * rng.uniform(0.08, 0.3)), int(height * rng.uniform(0, 0.1))
    smear = (1 + int(across * rng.uniform(0, 0.5)), 1)
    windows = (first[:height, :width], second[down : down + height, across : across + width])
    first, second = (cv2.resize(cv2.blur(window, smear), (WIDTH, HEIGHT)) for window in windows)
    return first, second


def camera_move(first: np.ndarray, second: np.ndarray, roll: float, zoom: float, rng: random.Random) -> Shot:
    """The middle of both frames, seen by a camera that also jumps. Its shutter is open for up to half a frame."""
    jump, shutter = np.array([rng.uniform(-0.1, 0.1) * WIDTH, rng.uniform(-0.1, 0.1) * HEIGHT]), rng.uniform(0, 0.5)

    def view(frame: np.ndarray, time: float) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), roll * time, 1.5 * zoom**time)
        matrix[:, 2] += jump * time
        return cv2.warpAffine(frame, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)

    exposure = shutter * np.linspace(-0.5, 0.5, 7)
    timed = ((first, -0.5), (second, 0.5))
    return [np.mean([view(frame, t) for t in time + exposure], 0, np.float32).astype(np.uint8) for frame, time in timed]


def sliding_bands(first: np.ndarray, second: np.ndarray, rng: random.Random) -> Shot:
    """Three to six bands slide left and right in turn, by 4 to 12 % of the width."""
    margin, bands = WIDTH // 10, np.array_split(second, rng.randint(3, 6))
    lefts = [margin + (-1) ** index * rng.randint(margin // 3, margin) for index in range(len(bands))]
    slid = [band[:, left : left + WIDTH - 2 * margin] for band, left in zip(bands, lefts, strict=True)]
    return [first[:, margin:-margin], np.vstack(slid)]


def scene_pairs(textures: Path) -> Iterator[Pair]:
    for kind, seed in itertools.product(hard_scenes.KINDS, range(SCENES)):
        frames = hard_scenes.draw(kind, SCENE_HEIGHTS[seed % len(SCENE_HEIGHTS)], seed, textures).frames()
        yield from ((f"scene: {kind}", *pair) for pair in itertools.pairwise(frames))


def pairs(sources: list[list[Shot]], rng: random.Random) -> Iterator[Pair]:
    shots = [shot for source in sources for shot in source]
    siblings = [pair for source in sources for pair in itertools.permutations(source, 2)]
    for index in range(SPLICES):
        if index < SAME_SOURCE_SPLICES:
            kind, (before, after) = "cut, same source", rng.choice(siblings)
        else:
            kind, (before, after) = "cut, other source", map(rng.choice, rng.sample(sources, 2))
        yield kind, rng.choice(before), rng.choice(after)
    neighbours = [pair for shot in shots for pair in itertools.pairwise(shot)]
    yield from (("plain", *pair) for pair in neighbours)
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "flash", first, relight(second, rng.uniform(1.2, 2.5), rng.uniform(0, 100))
    for first, second in rng.sample(neighbours, EFFECTS):
        level = rng.randrange(8) / 8
        yield "fade", relight(first, level + 1 / 8), relight(second, level)
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "fast pan", *pan(first, second, rng)
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "strobe", relight(first, rng.uniform(0.03, 0.3)), second
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "shake", *camera_move(first, second, rng.uniform(4, 12) * rng.choice([-1, 1]), 1, rng)
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "fast zoom", *camera_move(first, second, 0, rng.uniform(1.1, 1.4) ** rng.choice([-1, 1]), rng)
    for first, second in rng.sample(neighbours, EFFECTS):
        yield "sliding bands", *sliding_bands(first, second, rng)


def score(labelled: Iterable[Pair], enough: float) -> tuple[dict[str, np.ndarray], float]:
    """Each kind of pair's continuities, and the milliseconds that a plain pair takes."""
    scores, seconds = defaultdict(list), 0.0
    for kind, first, second in labelled:
        a, b = thumbnails.thumbnail(first), thumbnails.thumbnail(second)
        scores[kind].append(cuts.continuity(a, b, enough))
        started = time.perf_counter()
        measures.judge_cut(a, b, 1)
        seconds += (time.perf_counter() - started) * (kind == "plain")
    return {kind: np.array(values) for kind, values in scores.items()}, 1000 * seconds / len(scores["plain"])


def rates(scores: dict[str, np.ndarray], threshold: float) -> str:
    real = np.concatenate([values for kind, values in scores.items() if kind.startswith("cut")]) < threshold
    other = np.concatenate([values for kind, values in scores.items() if not kind.startswith("cut")]) < threshold
    return f"{real.mean():.1%} of {len(real)} cuts found, {other.mean():.2%} of {len(other)} other pairs taken for cuts"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path)
    parser.add_argument("--tune", action="store_true", help="try thresholds on the tuning half instead")
    parser.add_argument("--textures", type=Path, metavar="FOLDER", help="of images, for the hard scenes")
    arguments = parser.parse_args()
    half = halves(arguments.footage)[0 if arguments.tune else 1]
    real = pairs([[read_shot(path) for path in source] for source in half], random.Random(0))
    drawn = scene_pairs(arguments.textures) if arguments.textures else ()
    scores, milliseconds = score(itertools.chain(real, drawn), 0.7 if arguments.tune else cuts.CUT_BELOW)
    for threshold in np.arange(0.2, 0.7, 0.025) if arguments.tune else ():
        print(f"below {threshold:.3f}: {rates(scores, threshold)}")
    for kind, values in scores.items():
        print(f"{kind:18} {(values < cuts.CUT_BELOW).sum():4} of {len(values):4} called cuts")
    print(f"{rates(scores, cuts.CUT_BELOW)}; {milliseconds:.2f} ms a plain pair")


if __name__ == "__main__":
    main()
