"""Scores the models and RIFE on generated scenes of the kinds that interpolators get wrong.

    python -m benchmarks.hard_scenes --textures FOLDER [--rife FILE] [--kinds ball snow] [--sizes 360 1080]

Each scene has five frames. One new frame of each pair is scored, at a random multiple of 1/FACTOR. A line gives each
measure's mean over a kind's new frames, and in brackets the worst frame's. docs/quality.md defines the measures.
"""

import argparse
import itertools
import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path

from . import KINDS
from .compression import CODECS
from .measures import HELD, LOWER_IS_BETTER
from .runner import Record, run_all
from .scene import Measures


def summary(frames: Sequence[Measures]) -> str:
    parts = []
    for name in sorted(set(itertools.chain(*frames)), key=lambda name: (name == HELD, name)):
        values = [measures[name] for measures in frames if name in measures]
        worst = max(values) if name in LOWER_IS_BETTER else min(values)
        parts.append(f"{statistics.fmean(values):5.1f} ({worst:3.0f}) {name}")
    return ", ".join(parts)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--textures", type=Path, metavar="FOLDER", help="of images; without it, textures are generated")
    add("--kinds", nargs="+", default=list(KINDS), choices=KINDS, metavar="KIND", help=", ".join(KINDS))
    add("--count", type=int, default=8, metavar="N", help="scenes of each kind")
    add("--seed", type=int, default=0, help="of each kind's first scene")
    add("--sizes", nargs="+", type=int, default=[360, 720, 1080, 2160], metavar="HEIGHT", help="taken in turn")
    add("--factor", type=int, default=4, choices=[2, 4, 8, 16])
    add("--codec", default="h264", choices=CODECS, help="h264 needs PyAV")
    add("--models", nargs="*", default=["fast", "fine"])
    add("--weights", type=Path, metavar="FILE")
    add("--rife", type=Path, metavar="FILE", help="the weights of RIFE 4.6: see peers.py")
    add("--device", default="auto")
    add("--workers", type=int, default=min(os.cpu_count() or 1, 8), metavar="N", help="processes")
    add("--verbose", action="store_true", help="print each scene's scores too")
    add("--json", type=Path, metavar="FILE", help="write every new frame's scores")
    add("--pictures", type=Path, metavar="FOLDER", help="save each scene's new frames: the methods', then the truth")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.pictures:
        arguments.pictures.mkdir(parents=True, exist_ok=True)
    records: list[Record] = []
    for record in run_all(arguments):
        records.append(record)
        if arguments.verbose:
            print("  {kind} {seed}, {height}p: {description}".format(**record))
            print(*(f"    {name:9}{summary(frames)}" for name, frames in record["scores"].items()), sep="\n")
        if len(records) % arguments.count == 0:
            for name in record["scores"]:
                frames = [measures for each in records[-arguments.count :] for measures in each["scores"][name]]
                print(f"{record['kind']:14}{name:9}{summary(frames)}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(records), encoding="utf-8")


if __name__ == "__main__":
    main()
