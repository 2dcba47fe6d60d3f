"""Draws the largest changes that tracking makes in real clips, to be checked by eye for false specks.

    python benchmarks/tracked_changes.py CLIP... --sheet sheet.png

A clip's even frames are the input, and the odd ones are the truth. Each change is shown three times: as the network
made it, after tracking, and in the true frame.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import numpy as np

import dain
from dain.models import Interpolator
from dain.models.network.tracking.fused import FusedTracking
from dain.training.data.clips import Clip, Frame, read_frames
from dain.training.data.discovery import find_clips
from dain.training.evaluation import to_frame, to_tensor

SIDE, ZOOM, COLUMNS = 40, 3, 5


class Change(NamedTuple):
    name: str
    size: float  # the sum of its squares
    gain: float  # how much of that is towards the truth
    crops: Frame


def before_and_after(model: Interpolator, inputs: list[Frame]) -> Iterator[tuple[int, Frame, Frame]]:
    """For each pair that is tracked, its number and its new frame."""
    snapshots, draw = [], FusedTracking.draw

    def watched(tracking: FusedTracking, *arguments: Any) -> None:
        before = to_frame(arguments[-1].values)
        draw(tracking, *arguments)
        snapshots.append((before, to_frame(arguments[-1].values)))

    stream = model.stream(curves=True)
    with mock.patch.object(FusedTracking, "draw", watched):
        for count, frame in enumerate([*inputs, None], 1):
            if frame is not None:
                stream.push(to_tensor(frame, "cpu"))
            if count >= 3 and len(inputs) >= 3:
                stream.render_curved(0.5, 1.0 if count > 3 else None, None if frame is None else 1.0)
                yield count - 3, *snapshots.pop()


def changes_in(model: Interpolator, clip: Clip) -> Iterator[Change]:
    frames = read_frames(clip)
    for pair, before, after in before_and_after(model, frames[::2]):
        pictures = [picture.astype(np.float32) / 255 for picture in (before, after, frames[2 * pair + 1])]
        moved = np.square(pictures[1] - pictures[0]).sum(2)
        gains = (np.square(pictures[0] - pictures[2]) - np.square(pictures[1] - pictures[2])).sum(2)
        count, labels, _, centres = cv2.connectedComponentsWithStats(cv2.dilate(np.uint8(moved > 0), np.ones((5, 5))))
        for label in range(1, count):
            crops = [cv2.getRectSubPix(each, (SIDE, SIDE), centres[label].round() + 0.5) for each in pictures]
            name, own = f"{clip.path.name} frame {clip.start + 2 * pair + 1}", labels == label
            yield Change(name, moved[own].sum(), gains[own].sum(), np.uint8(255 * np.hstack(crops)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+", type=Path, metavar="CLIP")
    parser.add_argument("--model", default="fast")
    parser.add_argument("--sheet", type=Path, required=True)
    parser.add_argument("--count", type=int, default=50)
    arguments = parser.parse_args()
    model, clips = dain.load_model(arguments.model), find_clips(arguments.clips, "test")
    changes = sorted((change for clip in clips for change in changes_in(model, clip)), key=lambda each: -each.size)
    print(f"{len(changes)} changes in {len(clips)} clips; {sum(each.gain > 0 for each in changes)} lower the error")
    tiles = []
    for number, change in enumerate(changes[: arguments.count]):
        print(f"{number:3} {change.name}: size {change.size:.1f}, gain {change.gain:+.1f}")
        tile = np.pad(change.crops.repeat(ZOOM, 0).repeat(ZOOM, 1), ((0, 6), (0, 10), (0, 0)))
        tiles.append(cv2.putText(tile, str(number), (2, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0)))
    tiles += [np.zeros_like(tile) for tile in tiles[:1] * (-len(tiles) % COLUMNS)]
    if tiles:
        rows = [np.hstack(tiles[first : first + COLUMNS]) for first in range(0, len(tiles), COLUMNS)]
        cv2.imwrite(str(arguments.sheet), np.vstack(rows)[..., ::-1])


if __name__ == "__main__":
    main()
