"""Measures loops, ramps, motion blur, fields and stalls with a real model: `python benchmarks/retiming.py WHAT`.

steps    On a pan of known speed over a frame of the example clip: the worst error of any step, in pixels.
figure   The same for a figure that is drawn on threes over a pan on ones.
shutter  A 180 degree shutter on some of the frames of FOOTAGE, against the exposure that all its frames give.
fields   FOOTAGE, interlaced: each field's picture against the frame that it was taken from.
guesses  How often FOOTAGE, as it is or with fields or stalls made from it, is read wrongly.
"""

import argparse
import collections
import dataclasses
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
import dain  # noqa: E402
from dain.analysis import cadence, thumbnails  # noqa: E402
from dain.analysis.repeats import mark_repeats  # noqa: E402
from dain.timing.spans import SourceFrame  # noqa: E402
from tests.pipeline.doubles import psnr  # noqa: E402
from tests.retiming.test_fields import NTSC, dithered, pulled_down, with_scanlines, woven  # noqa: E402
from tests.retiming.test_ramps import played_by  # noqa: E402
from tests.retiming.test_shutter import exposed  # noqa: E402

WIDTH, HEIGHT, SPEED = 384, 216, 8


def frames_of(path: Path) -> list[np.ndarray]:
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def shots(footage: Path) -> Iterator[list[np.ndarray]]:
    return map(frames_of, sorted(footage.glob("*.mp4")) if footage.is_dir() else [footage])


def pan(positions: Iterable[int]) -> list[np.ndarray]:
    """A pan over a picture that meets its mirror image at both ends, so it repeats after WIDTH pixels."""
    half = cv2.resize(frames_of(ROOT / "examples/bunny.mp4")[0], (WIDTH // 2, HEIGHT), interpolation=cv2.INTER_AREA)
    return [np.roll(np.hstack([half, half[:, ::-1]]), position, axis=1) for position in positions]


def steps_of(pictures: Sequence[np.ndarray], rows: slice) -> np.ndarray:
    spectra = [np.fft.rfft(picture[rows, :, 1].astype(float)) for picture in pictures]
    likeness = [np.fft.irfft((a.conj() * b).sum(axis=0), 32 * WIDTH) for a, b in itertools.pairwise(spectra)]
    return (np.argmax(likeness, axis=1) / 32 + WIDTH / 2) % WIDTH - WIDTH / 2


def made(frames: Sequence[np.ndarray], model: dain.Interpolator, **options: Any) -> list[np.ndarray]:
    return [frame.pixels for frame in dain.interpolate_frames(frames, model=model, **options)]


def measure_steps(model: dain.Interpolator, _: Path) -> None:
    def report(name: str, pictures: Sequence[np.ndarray], right: Any) -> None:
        print(f"{name:32}{np.abs(steps_of(pictures, np.s_[40:]) - right).max():.2f} px")

    lap = made(pan(range(0, WIDTH, 2 * SPEED)), model, loop=True, fps=60)
    report("across a loop's seam", [*lap[-5:], *lap[:5]], WIDTH / len(lap))
    ramp, film = "0=1,0.2=1,0.5=0.25", pan(range(0, 16 * SPEED, SPEED))
    slowed = made(film, model, ramp=ramp)[:-4]
    report("along a ramp", slowed, 24 * SPEED * np.diff(played_by(ramp, np.arange(len(slowed)) / 24)))
    for top_first in (True, False):
        undone = made(pulled_down(film, top_first), model, input_fps=NTSC, fields="auto")[:-3]
        report(f"after pulldown, {'top' if top_first else 'bottom'} first", undone, SPEED / 2.5)
    stalled = pan(SPEED * shown for shown in (0, 1, 2, 2, 4, 5, 6, 6, 6, 9, 10, 11))
    for index, frame in enumerate(stalled):
        cv2.putText(frame, f"00:12.{17 * index:03}", (6, 16), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 0))
    report("after a repair under a timer", made(stalled, model, factor=1, dedup=True), SPEED)


def measure_figure(model: dain.Interpolator, _: Path) -> None:
    frames = pan(range(0, -16 * 4, -4))
    for index, frame in enumerate(frames):
        cv2.circle(frame, (90 + 15 * (index // 3), 150), 24, (255, 0, 255), -1)
    for dedup in (False, True):
        pictures = made(frames, model, dedup=dedup)[:-1]
        figures = [np.nonzero(np.abs(picture - np.array([255, 0, 255])).max(axis=2) < 60)[1] for picture in pictures]
        steps, areas = np.diff([columns.mean() for columns in figures]), np.array(list(map(len, figures)))
        print(
            f"dedup={dedup}: the pan is off by {np.abs(steps_of(pictures, np.s_[:100]) + 2).max():.2f} px; "
            f"the figure steps by {steps.min():.2f} to {steps.max():.2f} px, where even is 2.5, "
            f"and keeps {areas.min() / areas[0]:.0%} to {areas.max() / areas[0]:.0%} of its area"
        )


def high_speed_shot() -> list[np.ndarray]:
    """At 192 frames a second: a camera pans, rolls and zooms over a still, and a patch of it flies the other way."""
    still, frames = frames_of(ROOT / "examples/bunny.mp4")[0], []
    for time in np.arange(41) / 8:
        camera = cv2.getRotationMatrix2D((320, 180), 0.5 * time, 1 + 0.01 * time)
        camera[:, 2] += (-100 - SPEED * time, -70)
        frame = cv2.warpAffine(still, camera, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)
        left = round(60 + 2 * SPEED * time)
        frame[120:184, left : left + 64] = still[100:164, 200:264]
        frames.append(frame)
    return frames


def measure_shutter(model: dain.Interpolator, footage: Path) -> None:
    """The output has an eighth of the footage's rate. The source has every eighth frame, or every fourth."""
    scores = collections.defaultdict(list)
    for name, stride, clips in (
        ("made", 8, [high_speed_shot()]),
        ("real", 8, shots(footage)),
        ("real", 4, shots(footage)),
    ):
        for shot in clips:
            blurred = made(shot[::stride], model, slow=stride / 8, shutter=180, cuts=False)
            for index in range(1, (len(shot) - 1) // 8):
                # The exposure ends in the middle of the outer two frames' time, so they count half.
                truth = exposed([*shot[8 * index - 2 : 8 * index + 3], *shot[8 * index - 1 : 8 * index + 2]])
                scores[name, stride].append((psnr(blurred[index], truth), psnr(shot[8 * index], truth)))
    for (name, stride), values in scores.items():
        with_blur, without = np.mean(values, axis=0)
        print(f"{name}, 1 frame in {stride}: {with_blur:.1f} dB over {len(values)} frames; {without:.1f} with no blur")


def measure_fields(model: dain.Interpolator, footage: Path) -> None:
    scores: tuple[list[float], list[float]] = ([], [])
    for number, shot in enumerate(shots(footage)):
        top_first = number % 2 == 0
        pictures = made(woven(shot, top_first), model, fields="tff" if top_first else "bff", cuts=False)
        for index, picture in enumerate(pictures):
            scores[index % 2].append(psnr(picture, shot[index]))
    print(f"first fields {np.mean(scores[0]):.2f} dB, second fields {np.mean(scores[1]):.2f} dB")


def readings(frames: Sequence[np.ndarray], flag: bool | None) -> list[cadence.Reading]:
    fields = [cadence.Fields(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), 255) for frame in frames]
    pairs, near = list(map(cadence.examine, fields, fields[1:])), cadence.PAIRS_EACH_WAY
    return [cadence.choose_reading(pairs[max(0, n - near) : n], pairs[n : n + near], flag) for n in range(len(frames))]


def repeats(frames: Sequence[np.ndarray]) -> list[bool]:
    timed = [
        SourceFrame(Fraction(n, 24), Fraction(n + 1, 24), thumbnails.thumbnail(frame)) for n, frame in enumerate(frames)
    ]
    return [frame.repeats for frame in mark_repeats(timed, lambda thumbnail: thumbnail)]


@dataclasses.dataclass
class Count:
    wrong: int = 0
    total: int = 0

    def add(self, found: Iterable[object], right: Iterable[object]) -> None:
        for one, other in zip(found, right, strict=False):
            self.wrong, self.total = self.wrong + (one != other), self.total + 1


def measure_guesses(_: dain.Interpolator, footage: Path) -> None:
    counts, rng = collections.defaultdict[str, Count](Count), np.random.default_rng(0)

    def noisy(frames: Iterable[np.ndarray]) -> list[np.ndarray]:
        return [cv2.add(frame, rng.integers(0, 4, frame.shape, np.uint8)) for frame in frames]

    for number, shot in enumerate(shots(footage)):
        top_first = number % 2 == 0
        counts["progressive, read as having fields"].add(readings(shot, None), itertools.repeat(cadence.READINGS[0]))
        counts["progressive, lost to --dedup"].add(repeats(shot), itertools.repeat(False))
        for name, frames in (
            ("scanlines", with_scanlines(shot, 0.5, roll=0)),
            ("rolling scanlines", with_scanlines(shot, 0.9, roll=1)),
            ("dither", dithered(shot, 36)),
        ):
            counts[f"{name}, read as having fields"].add(readings(frames, None), itertools.repeat(cadence.READINGS[0]))
        for name, frames, kinds in (
            ("interlaced", noisy(woven(shot, top_first)), [cadence.FrameKind.INTERLACED]),
            ("telecined", noisy(pulled_down(shot, top_first)), list(cadence.FrameKind)[:5]),
        ):
            for is_flagged in (True, False):
                right = (cadence.Reading(kind, top_first) for kind in itertools.cycle(kinds))
                counts[f"{name}, {'' if is_flagged else 'not '}flagged, misread"].add(
                    readings(frames, top_first if is_flagged else None), right
                )
        stalled = noisy([*shot[:4], shot[3], *shot[5:8]])
        for index, frame in enumerate(stalled):
            cv2.putText(frame, f"00:12.{17 * index:03}", (6, 16), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 0))
        counts["stalls under a timer and noise, missed"].add(repeats(stalled)[4:5], [True])
    for name, count in counts.items():
        print(f"{name:42}{count.wrong} of {count.total} frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["steps", "figure", "shutter", "fields", "guesses"])
    parser.add_argument(
        "footage", type=Path, nargs="?", default=ROOT / "examples/bunny.mp4", help="a shot, or a folder"
    )
    parser.add_argument("--model", default="fast")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    globals()[f"measure_{arguments.what}"](dain.load_model(arguments.model, arguments.device), arguments.footage)


if __name__ == "__main__":
    main()
