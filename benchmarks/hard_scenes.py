"""Scores the models on fast objects and on text, which cover too few pixels to show in a frame's PSNR.

    python benchmarks/hard_scenes.py DATA...

DATA is what `dain evaluate` takes. Its frames are the pictures that the scenes are cut from.
"""

import argparse
import io
import string
import sys
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cv2
import numpy as np
from numpy.random import Generator

from dain.loading import load_model
from dain.models import Interpolator
from dain.training.data.clips import Frame, Triplet, read_all_triplets
from dain.training.data.discovery import find_clips
from dain.training.evaluation import predict_middle, psnr

HEIGHT, WIDTH = 256, 384
OBJECTS = [(20, 16), (20, 28), (20, 44), (48, 56), (48, 90), (80, 90), (80, 120)]  # side and motion, in pixels
CAPTION_PANS = [6, 24, 48]
KEPT_MARGIN = 10  # dB above the bare background
LEGIBLE_WITHIN = 16  # levels
INKS = [(255, 255, 255), (255, 255, 0), (0, 0, 0)]


def cut(pictures: Sequence[Frame], height: int, width: int, random: Generator) -> Frame:
    """A random crop. A picture that is too small is enlarged first."""
    picture = pictures[random.integers(len(pictures))]
    rows, columns = max(len(picture), height), max(picture.shape[1], width)
    top, left = random.integers(rows - height + 1), random.integers(columns - width + 1)
    return cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_CUBIC)[top : top + height, left : left + width]


def half_step(distance: float, random: Generator) -> np.ndarray:
    """Whole pixels down and across, in a random direction."""
    angle = random.uniform(0, 2 * np.pi)
    return np.round(distance / 2 * np.array([np.sin(angle), np.cos(angle)])).astype(int)


def pan(pictures: Sequence[Frame], distance: float, random: Generator) -> list[Frame]:
    step = half_step(distance, random)
    ground = cut(pictures, HEIGHT + 2 * abs(step[0]), WIDTH + 2 * abs(step[1]), random)
    corners = (abs(step) + moment * step for moment in (-1, 0, 1))
    return [ground[top : top + HEIGHT, left : left + WIDTH].copy() for top, left in corners]


def keeps_object(model: Interpolator, pictures: Sequence[Frame], side: int, distance: int, random: Generator) -> bool:
    """A square crosses a background that is still half of the time, and pans slowly otherwise."""
    frames, square = pan(pictures, 6 * random.integers(2), random), cut(pictures, side, side, random)
    middle, step = (np.array([HEIGHT, WIDTH]) - side) // 2 + random.integers(-16, 16, 2), half_step(distance, random)
    corners = (middle + moment * step for moment in (-1, 0, 1))
    places = [np.s_[top : top + side, left : left + side] for top, left in corners]
    bare = psnr(frames[1][places[1]], square)
    for frame, place in zip(frames, places, strict=True):
        frame[place] = square
    return psnr(predict_middle(model, Triplet("", *frames))[places[1]], square) > bare + KEPT_MARGIN


def random_words(letters: int, random: Generator) -> str:
    return "".join(random.choice(list(string.ascii_letters + " " * 8), letters))


def write(cover: Frame, words: str, place: tuple[int, int], scale: float) -> None:
    cv2.putText(cover, words, place, cv2.FONT_HERSHEY_SIMPLEX, scale, 255, round(2.5 * scale), cv2.LINE_AA)


def inked(frame: Frame, cover: Frame, ink: Sequence[int]) -> Frame:
    return (frame + (np.array(ink) - frame) * (cover[..., None] / 255)).round().astype(np.uint8)


def interior(cover: Frame) -> np.ndarray:
    return cv2.erode(cover, np.ones((3, 3), np.uint8)) == 255


def captioned_pan(pictures: Sequence[Frame], distance: int, random: Generator) -> tuple[Triplet, Frame]:
    """The frames, and how much the caption covers each pixel."""
    cover, scale = np.zeros((HEIGHT, WIDTH), np.uint8), random.uniform(0.6, 1.8)
    words = random_words(14, random)
    write(cover, words, (int(random.integers(5, 60)), int(random.integers(60, HEIGHT - 20))), scale)
    ink = INKS[random.integers(len(INKS))]
    return Triplet("", *(inked(frame, cover, ink) for frame in pan(pictures, distance, random))), cover


def held_pixels(model: Interpolator, pictures: Sequence[Frame], distance: int, random: Generator) -> list[np.ndarray]:
    """Whether each pixel of a still caption stays within 1 level: all that it covers fully, then its interior."""
    triplet, cover = captioned_pan(pictures, distance, random)
    held = cv2.absdiff(predict_middle(model, triplet), triplet.middle).max(2) <= 1
    return [held[cover == 255], held[interior(cover)]]


def through_h264(frames: Sequence[Frame]) -> list[Frame]:
    import av

    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 24, {"crf": "18", "threads": "1"}, width=WIDTH, height=HEIGHT)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def legible_pixels(model: Interpolator, pictures: Sequence[Frame], distance: int, random: Generator) -> np.ndarray:
    """Compression makes a caption flicker, so its interior is compared with the mean of the two frames."""
    triplet, cover = captioned_pan(pictures, distance, random)
    first, last = through_h264([triplet.first, triplet.last])
    mean = cv2.addWeighted(first, 0.5, last, 0.5, 0)
    error = cv2.absdiff(predict_middle(model, Triplet("", first, mean, last)), mean).max(2)
    return error[interior(cover)] <= LEGIBLE_WITHIN


def scrolling_psnr(model: Interpolator, pictures: Sequence[Frame], random: Generator) -> float:
    """Credits roll over black or a still picture. Holding captions too eagerly would cut holes in them."""
    step, scale = random.integers(1, 11), random.uniform(0.6, 1.5)
    cover = np.zeros((HEIGHT + 2 * step, WIDTH), np.uint8)
    for baseline in range(10, len(cover), round(scale * random.uniform(32, 50))):
        write(cover, random_words(40, random), (0, baseline), scale)
    ground = cut(pictures, HEIGHT, WIDTH, random) * random.integers(2)
    triplet = Triplet("", *(inked(ground, cover[top : top + HEIGHT], INKS[0]) for top in (0, step, 2 * step)))
    return psnr(predict_middle(model, triplet), triplet.middle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA")
    parser.add_argument("--models", nargs="+", default=["fast", "fine"])
    parser.add_argument("--weights", type=Path, metavar="FILE")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--scenes", type=int, default=50, metavar="N", help="of each kind")
    arguments = parser.parse_args()
    pictures = [triplet.middle for triplet in read_all_triplets(find_clips(arguments.data, "test"))]
    for name in arguments.models:
        model, random = load_model(name, arguments.device, arguments.weights), np.random.default_rng(0)
        for side, distance in OBJECTS:
            kept = np.mean([keeps_object(model, pictures, side, distance, random) for _ in range(arguments.scenes)])
            print(f"{name}: a {side} px square that moves {distance} px is kept in {kept:.0%} of scenes")
        for distance in CAPTION_PANS:
            scenes = [held_pixels(model, pictures, distance, random) for _ in range(arguments.scenes)]
            for part, captions in zip(("all ink", "interior"), zip(*scenes, strict=True), strict=True):
                whole = np.mean([held.all() for held in captions if len(held)])  # Thin letters have no interior.
                shares = f"{np.concatenate(captions).mean():.2%} of pixels and {whole:.0%} of captions"
                print(f"{name}: over a {distance} px pan, {part}: {shares} stay within 1 level")
        for distance in CAPTION_PANS:
            legible = [legible_pixels(model, pictures, distance, random) for _ in range(arguments.scenes)]
            share = f"{np.concatenate(legible).mean():.1%} of the interior stays within {LEGIBLE_WITHIN} levels"
            print(f"{name}: over a {distance} px pan, compressed: {share}")
        scrolling = np.mean([scrolling_psnr(model, pictures, random) for _ in range(arguments.scenes)])
        print(f"{name}: scrolling text scores {scrolling:.2f} dB")


if __name__ == "__main__":
    main()
