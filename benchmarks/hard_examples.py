"""Draws the README's picture: a small ball and a whip pan, by dain and by RIFE, beside the truth.

    python benchmarks/hard_examples.py examples/bunny.mp4 docs/hard-examples.webp --rife FILE

Both scenes are made from the clip's first frame, so that the true picture between two frames is known.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import numpy as np
import peers
import torch

import dain
from dain.training.data.clips import Frame, read_frames
from dain.training.data.discovery import find_clips

TILE = (400, 225)
TIME = 1.5  # of four frames


def ball(picture: Frame, time: float) -> Frame:
    """It is 10 px wide, and crosses 44 px a frame."""
    frame = cv2.resize(picture, (800, 450), interpolation=cv2.INTER_AREA)[45:405, round(4 * time) :][:, :640].copy()
    centre = round(330 + 44 * time), round(250 + 8 * time)
    return cv2.circle(frame, centre, 5, (250, 250, 250), -1, cv2.LINE_AA)


def whip_pan(picture: Frame, time: float) -> Frame:
    """The camera moves a fifth of the frame's width."""
    return cv2.resize(picture, (1600, 900), interpolation=cv2.INTER_CUBIC)[200:740, round(192 * time) :][:, :960].copy()


def row(scene: Callable[[float], Frame], crop: tuple[slice, slice], rife: Callable[..., Frame]) -> Frame:
    frames = [scene(time) for time in range(4)]
    ours = list(dain.interpolate_frames(frames, factor=2))[round(2 * TIME)].pixels
    tiles = {"RIFE 4.6": rife(frames[1], frames[2]), "dain": ours, "truth": scene(TIME)}
    return np.hstack([labelled(picture[crop], name) for name, picture in tiles.items()])


def labelled(picture: Frame, name: str) -> Frame:
    tile = cv2.resize(picture, TILE, interpolation=cv2.INTER_AREA if len(picture) > TILE[1] else cv2.INTER_CUBIC)
    tile = np.pad(tile, ((28, 0), (2, 2), (0, 0)))
    return cv2.putText(tile, name, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--rife", type=Path, required=True, metavar="FILE", help="its weights: see peers.py")
    arguments = parser.parse_args()
    picture = read_frames(next(find_clips([arguments.clip], "test")[0].pieces(3)))[0]
    rife = peers.trained_rife(arguments.rife, torch.device("cpu"))
    sheet = np.vstack(
        [
            row(lambda time: ball(picture, time), np.s_[217:307, 316:476], rife),
            row(lambda time: whip_pan(picture, time), np.s_[:, :], rife),
        ]
    )
    cv2.imwrite(str(arguments.output), sheet[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, 88])


if __name__ == "__main__":
    main()
