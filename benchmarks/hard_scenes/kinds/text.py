"""Text that scrolls, stands still over a pan, or changes."""

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..layers import Cover, Mask, Pan, neighbours, painted, speed
from ..measures import PSNR, luma, psnr, share_kept, solid
from ..scene import FRAMES, Measures, Moment, Scene, Stage
from ..textures import Frame

WORD, CHANGING_WORD = "% of worst word", "% of worst word at a change"

_WHITE, _YELLOW, _BLACK = (255, 255, 255), (255, 255, 0), (0, 0, 0)
_LEGIBLE_WITHIN = 48  # levels


def scroll(stage: Stage) -> Scene:
    """A page scrolls by several lines, and by whole pixels as on a screen."""
    font_size = _font_size(stage, 11, 20)
    velocity = np.array([0, round(stage.between(0.05, 0.25) * stage.height) * stage.sign()])
    letters = _lines(stage, stage.span(velocity), font_size, stage.between(1.3, 1.8), 0.03, 0.94)
    paper, ink = [(245, 20), (30, 220)][stage.random.integers(2)]
    page = painted(np.full((*letters.shape, 3), paper, np.uint8), letters, [ink] * 3)
    pan = Pan(stage, page, velocity)

    def at(time: float) -> Moment:
        picture = pan.at(time)
        return Moment(picture, lambda new: {PSNR: psnr(new, picture, pan.seen(time))})

    return Scene(f"{font_size} px letters move {speed(velocity)}", at)


def credits(stage: Stage) -> Scene:
    """White lines roll up. One picture in five behind them stands still."""
    ground = Pan.textured(stage, stage.velocity(8, 32) * stage.scale * (stage.random.random() < 0.8))
    ground.picture = cv2.convertScaleAbs(ground.picture, alpha=stage.between(0.5, 0.8))
    font_size = _font_size(stage, 14, 28)
    velocity = np.array([0, -stage.between(0.15, 0.6) * font_size])
    letters = Pan(stage, _lines(stage, stage.span(velocity), font_size, stage.between(1.4, 2), 0.25, 0.5), velocity)

    def at(time: float) -> Moment:
        bare, cover = ground.at(time), letters.at(time)
        picture = painted(bare, cover, _WHITE)

        def score(new: Frame) -> Measures:
            return share_kept(new, picture, bare, cover) | {PSNR: psnr(new, picture, ground.seen(time))}

        return Moment(picture, score)

    return Scene(f"{font_size} px letters move {speed(velocity)} over {speed(ground.velocity)}", at)


def caption(stage: Stage) -> Scene:
    """A still line with no outline."""
    return _still_text(stage, [_WHITE, _YELLOW, _BLACK][stage.random.integers(3)], outlined=False, change=FRAMES)


def subtitle(stage: Stage) -> Scene:
    """A still, outlined line that changes once. Either line is right in between, if it is whole."""
    ink, change = [_WHITE, _YELLOW][stage.random.integers(2)], int(stage.random.integers(1, FRAMES))
    return _still_text(stage, ink, outlined=True, change=change)


def _still_text(stage: Stage, ink: tuple[int, int, int], outlined: bool, change: int) -> Scene:
    """The second line shows from the frame `change` on."""
    ground, font_size = Pan.textured(stage, stage.velocity(3, 40) * stage.scale), _font_size(stage, 16, 40)
    font, place = ImageFont.load_default(font_size), (stage.width // 2, round(stage.between(0.7, 0.9) * stage.height))
    bold, outline = font_size // 20, max(1, font_size // 14) * outlined

    def cover(words: str, stroke: int) -> Cover:
        image = Image.new("L", (stage.width, stage.height))
        ImageDraw.Draw(image).text(place, words, 255, font, "mm", stroke_width=stroke)
        return np.asarray(image)

    texts = [_words(stage, stage.between(0.5, 0.85) * stage.width, font_size) for _ in range(2)]
    letters, outlines = ([cover(words, stroke) for words in texts] for stroke in (bold, bold + outline))

    def at(time: float) -> Moment:
        bare, lines = ground.at(time), sorted({int(frame >= change) for frame in neighbours(time)})
        grounds = [painted(bare, outlines[line], _BLACK) if outlined else bare for line in lines]
        truths = [painted(under, letters[line], ink) for under, line in zip(grounds, lines, strict=True)]

        def score(new: Frame) -> Measures:
            where = solid(outlines[lines[0]])
            if len(lines) == 2:  # Only pixels that tell the two lines apart.
                where = cv2.absdiff(*map(luma, truths)) > 2 * _LEGIBLE_WITHIN
            best = max(_worst_word(new, truth, where, 3 * font_size) for truth in truths)
            return {WORD if len(lines) == 1 else CHANGING_WORD: best}

        return Moment(truths[0], score)

    return Scene(f"{font_size} px letters over {speed(ground.velocity)}", at)


def _worst_word(new: Frame, truth: Frame, where: Mask, word_width: int) -> float:
    """The share of the text's pixels that are right, in the stretch of the line where it is lowest."""
    is_wrong = where & (cv2.absdiff(luma(new), luma(truth)) > _LEGIBLE_WITHIN)
    wrong, total = (np.convolve(mask.sum(0), np.ones(word_width), "valid") for mask in (is_wrong, where))
    return float(100 - 100 * (wrong / np.maximum(total, total.max() / 2)).max())


def _font_size(stage: Stage, smallest: int, largest: int) -> int:
    """Letters grow with the frame, but stay legible in a tiny one."""
    return round(stage.between(smallest, largest) * max(stage.scale, 0.8))


def _words(stage: Stage, width: float, font_size: int) -> str:
    """About as many as fill this width."""
    letters = stage.random.choice(list(string.ascii_lowercase + " " * 5), round(width / (0.52 * font_size)))
    return " ".join("".join(letters).split()).capitalize()


def _lines(stage: Stage, size: tuple[int, int], font_size: int, spacing: float, indent: float, length: float) -> Cover:
    """`spacing` is in font sizes. `indent` and the longest line's `length` are shares of the width."""
    image, font = Image.new("L", size), ImageFont.load_default(font_size)
    for top in range(0, size[1], round(spacing * font_size)):
        words = _words(stage, stage.between(0.4, 1) * length * size[0], font_size)
        ImageDraw.Draw(image).text((round(indent * size[0]), top), words, 255, font)
    return np.asarray(image)
