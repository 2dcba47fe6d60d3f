"""The palette that each frame of a GIF gets."""

from pathlib import Path

import av
import numpy as np
import pytest

from dain.media.write.video.palette import with_palette
from tests.pipeline.doubles import psnr

EXAMPLE = Path(__file__).parents[3] / "examples" / "bunny.mp4"


def shown(bgra):
    entries, palette = with_palette(av.VideoFrame.from_ndarray(np.ascontiguousarray(bgra), "bgra")).to_ndarray()
    return palette[entries][..., ::-1]


@pytest.fixture
def photo():
    with av.open(EXAMPLE) as container:
        return next(container.decode(video=0)).to_ndarray(format="bgra").copy()


@pytest.mark.parametrize(("colours", "shape"), [(1, (1, 1)), (2, (3, 5)), (255, (61, 47))])
def test_colours_that_fit_stay_exact_however_close_they_are(colours, shape):
    close = np.array([(100 + index % 16, 100 + index // 16, 100, 255) for index in range(colours)], np.uint8)
    picture = np.resize(close, (*shape, 4))
    np.testing.assert_array_equal(shown(picture), picture)


def test_footage_is_closer_than_with_ffmpegs_own_palette(photo):
    """palettegen and paletteuse on the whole frame give 32.6 dB."""
    assert psnr(shown(photo)[..., :3], photo[..., :3]) > 32.8


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (201, 30, 254)])
def test_a_flat_area_beside_footage_keeps_its_colour_and_gets_no_dither(photo, colour):
    photo[:, :200, :3] = colour
    assert np.unique(shown(photo)[:, :200, :3].reshape(-1, 3), axis=0).tolist() == [list(colour)]


def test_a_few_pixels_of_a_rare_colour_survive():
    down, across = np.mgrid[:360, :640]
    sky = np.dstack([200 - down // 8, 140 + across // 30, 90 + down // 5, np.full_like(down, 255)]).astype(np.uint8)
    sky[100:102, 300:302, :3] = 0, 0, 255
    assert np.abs(shown(sky).astype(int) - sky).max() <= 6


@pytest.mark.parametrize("opaque_width", [0, 1, 320])
def test_what_is_transparent_stays_so_and_its_colours_change_nothing(photo, opaque_width):
    photo = photo[:200]
    photo[:, :opaque_width, 3], photo[:, opaque_width:, 3] = 128, 127
    result = shown(photo)
    np.testing.assert_array_equal(result[..., 3], np.where(photo[..., 3] == 128, 255, 0))
    photo[:, opaque_width:, :3] = np.random.default_rng(0).integers(0, 256, photo[:, opaque_width:, :3].shape)
    np.testing.assert_array_equal(shown(photo), result)
