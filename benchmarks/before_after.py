"""Makes the README's animation: a clip in slow motion, with held frames on the left and interpolated on the right.

python benchmarks/before_after.py examples/bunny.mp4 docs/before-after.webp
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dain.compare.excerpt import RenderedResult, choose_excerpt, open_clip
from dain.compare.views import Display
from dain.loading import MODEL_NAMES, load_model, resolve_device
from dain.notices import Notices
from dain.options import check_options
from dain.pipeline.device.placement import PlacedModel

GAP_PIXELS = 6
FRAME_MILLISECONDS = 30


def panel(pixels: np.ndarray, crop: list[float], label: str) -> Image.Image:
    height, width = pixels.shape[:2]
    left, top, right, bottom = (round(share * side) for share, side in zip(crop, (width, height) * 2, strict=True))
    image = Image.fromarray(pixels[top:bottom, left:right])
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    text_right, text_bottom = draw.textbbox((8, 4), label, font)[2:]
    draw.rectangle((0, 0, text_right + 8, max(text_bottom, 22) + 3), fill="black")
    draw.text((8, 4), label, "white", font)
    return image


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    both = Image.new("RGB", (left.width + GAP_PIXELS + right.width, left.height), "white")
    both.paste(left)
    both.paste(right, (left.width + GAP_PIXELS, 0))
    return both


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("clip")
    add("animation", type=Path, help="a .webp file")
    add("--start", default="0.7")
    add("--end", default="1.3")
    add("--factor", type=int, default=8)
    add("--crop", type=float, nargs=4, default=[0.05, 0, 0.6, 1], help="left, top, right and bottom, from 0 to 1")
    add("--size", type=int, default=640, help="the frame's longest side before cropping")
    add("--quality", type=int, default=80)
    add("--model", default="fast", choices=MODEL_NAMES)
    add("--weights", type=Path)
    arguments = parser.parse_args()

    settings = check_options({"start": arguments.start, "end": arguments.end, "factor": arguments.factor})
    notices, device = Notices(), resolve_device("auto")
    excerpt = choose_excerpt(open_clip(arguments.clip, settings, notices), settings, notices)
    placed = PlacedModel(load_model(arguments.model, device, arguments.weights), device)
    result = RenderedResult(excerpt, settings, placed)
    size = Display(excerpt.source.picture).size(arguments.size)
    # Every factor-th picture is an original frame. The copies of the last one would show as a pause.
    pictures = [pixels for _, pixels in result.pictures(size)][: -arguments.factor]
    rate = float(excerpt.source.clock.rate)
    frames = [
        side_by_side(
            panel(pictures[index - index % arguments.factor], arguments.crop, f"Original, {rate:.4g} fps"),
            panel(pixels, arguments.crop, f"dain, {rate * arguments.factor:.4g} fps"),
        )
        for index, pixels in enumerate(pictures)
    ]
    options = {"duration": FRAME_MILLISECONDS, "loop": 0, "quality": arguments.quality, "method": 6}
    frames[0].save(arguments.animation, save_all=True, append_images=frames[1:], **options)
    slowed = FRAME_MILLISECONDS / 1000 * rate * arguments.factor
    megabytes = arguments.animation.stat().st_size / 1e6
    print(f"{arguments.animation}: {len(frames)} frames, slowed {slowed:.1f} times, {megabytes:.2f} MB")


if __name__ == "__main__":
    main()
