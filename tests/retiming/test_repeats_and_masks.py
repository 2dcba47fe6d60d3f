import cv2
import numpy as np
import pytest
from PIL import Image

import dain
from dain.mask import Mask, read_mask
from dain.media.picture import Layout, PictureFormat
from dain.pipeline.still_areas import StillAreas
from tests.pipeline.doubles import CrossFade, pan, texture
from tests.retiming.pans import HEIGHT, WIDTH, made_from, steps_of, view
from tests.video.clips import interpolate, read_clip, write_clip

SHOWN = [0, 1, 2, 2, 4, 5, 6, 6, 6, 9, 10, 11]  # A capture that stalled for one frame, and then for two.


def timer(picture, index):
    return cv2.putText(picture, f"{index * 17 % 100:02}", (1, 9), cv2.FONT_HERSHEY_PLAIN, 0.6, (255, 255, 255))


def cursor(picture, index):
    return cv2.rectangle(picture, (30 + 3 * index, 30), (31 + 3 * index, 33), (255, 255, 255), -1)


def noise(picture, index):
    return (picture + np.random.default_rng(index).normal(0, 4, picture.shape)).clip(0, 255).astype(np.uint8)


def mouth(picture, index):
    return cv2.ellipse(picture, (48, 40), (5, 1 + 2 * (index % 2)), 0, 0, 360, (0, 0, 0), -1)


def replaced(frames, **options):
    made = made_from(frames, factor=1, dedup=True, model=CrossFade(), **options)
    return [index for index, frame in enumerate(frames) if not np.array_equal(frame, made[index])]


@pytest.mark.parametrize("change", [timer, cursor, noise])
def test_a_stall_is_repaired_although_something_changes_in_it(change):
    frames = [change(view(4 * shown), index) for index, shown in enumerate(SHOWN)]
    assert replaced(frames) == [3, 7, 8]
    assert np.abs(steps_of(made_from(frames, factor=1, dedup=True)) - 4).max() < 0.2


def test_a_frame_in_which_only_a_mouth_moves_is_kept():
    assert replaced([mouth(view(0), index) for index in range(8)]) == []
    assert replaced([mouth(view(4 * shown), index) for index, shown in enumerate(SHOWN)]) == []
    assert replaced([mouth(view(0), index // 2) for index in range(8)]) == [1, 3, 5]


def test_motion_that_only_slows_down_loses_no_frame():
    assert replaced([view(position) for position in (0, 1.4, 2, 2.3, 2.9, 4.3)]) == []


def figure_over_pan(length, carried):
    """The figure is drawn anew every `length` frames. In between it stays on the screen, or the pan carries it."""
    frames = pan(13, 320, 180, step=4)
    for index, frame in enumerate(frames):
        x = 90 + 6 * (index - index % length) - carried * 4 * (index % length)
        cv2.circle(frame, (x, 90), 22, (255, 0, 255), -1)
    return frames


@pytest.mark.parametrize("carried", [False, True], ids=["on the screen", "on the background"])
@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_figure_that_is_held_over_a_pan_moves_from_drawing_to_drawing(length, carried):
    assert replaced(figure_over_pan(length, carried)) == [index for index in range(12) if index % length]


def test_a_plain_pan_loses_no_frame():
    assert replaced(pan(12, 320, 180, step=4)) == []


def panel(picture, seed):
    picture[:, : WIDTH * 2 // 3] = view(0, seed)[:, : WIDTH * 2 // 3]
    return picture


PANEL = np.tile(np.arange(WIDTH) < WIDTH * 2 // 3, (HEIGHT, 1))


def test_masked_areas_show_the_source_and_hide_no_stall():
    frames = [panel(view(4 * shown), seed=index) for index, shown in enumerate(SHOWN)]
    assert replaced(frames, cuts=False) == []
    assert replaced(frames, still_mask=PANEL) == [3, 7, 8]
    made = np.array(made_from(frames, factor=2, dedup=True, still_mask=PANEL))
    assert np.array_equal(made[:, PANEL], np.repeat(frames, 2, axis=0)[:, PANEL])


def test_masked_areas_hide_no_cut_and_keep_their_very_samples(tmp_path):
    frames, white = pan(3, 320, 180) + pan(3, 320, 180, seed=1), np.tile(np.arange(320) < 160, (180, 1))
    for frame in frames:
        frame[white] = texture(320, 180, seed=5)[white]
    source = write_clip(tmp_path / "in.mkv", frames, "ffv1")
    Image.fromarray(white).resize((640, 360)).save(tmp_path / "mask.png")
    assert interpolate(source, tmp_path / "plain.mkv").cuts == ()
    result = interpolate(source, tmp_path / "out.mkv", still_mask=tmp_path / "mask.png", lossless=True)
    assert result.cuts == (0.125,)
    assert np.array_equal(read_clip(result.output).arrays()[1::2, :, :60], read_clip(source).arrays()[:, :, :60])


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_a_mask_may_be_saved_in_any_way(mode, tmp_path):
    grey = PANEL.astype(np.uint8) * 255
    image = Image.fromarray(np.where(PANEL, 60000, 300).astype(np.uint16) if mode == "I;16" else grey).convert(mode)
    if mode.endswith("A"):  # White all over, and transparent where nothing was painted.
        image = Image.fromarray(np.dstack([np.full_like(grey, 255), grey])).convert(mode)
    image.save(tmp_path / "mask.png")
    assert np.array_equal(read_mask(tmp_path / "mask.png", "--still-mask").white, PANEL)


def test_a_mask_is_drawn_over_the_video_as_it_is_shown():
    turned_clockwise = PictureFormat(6, 4, Layout("gray"), display_matrix=(0, 1, 0, -1, 0, 0, 0, 0, 1))
    source, plane = np.arange(1, 25, dtype=np.uint8).reshape(4, 6), np.zeros((4, 6), np.uint8)
    StillAreas(Mask(np.rot90(source, -1) == 2), turned_clockwise).restore([plane], [source])
    assert np.array_equal(plane, source * (source == 2))


def test_a_mask_that_cannot_serve_is_refused_and_never_replaced(tmp_path):
    source, mask = write_clip(tmp_path / "in.mp4"), tmp_path / "masks" / "000001.png"
    mask.parent.mkdir()
    Image.new("L", (48, 64)).save(mask)
    for bad, message in ((mask, "48x64, which is not the shape of the video's 64x48"), (source, "not an image")):
        with pytest.raises(dain.InputError, match=message):
            interpolate(source, tmp_path / "out.mp4", still_mask=bad)
    Image.new("L", (64, 48)).save(mask)
    before = mask.read_bytes()
    with pytest.raises(dain.InputError):
        interpolate(source, f"{mask.parent}/", still_mask=mask, overwrite=True)
    assert mask.read_bytes() == before


def test_sensitivity_decides_the_doubtful_cuts(tmp_path):
    first, other = texture(96, 64), texture(96, 64, seed=1)
    half_new = np.hstack([first[:, :48], other[:, 48:]])
    source = write_clip(tmp_path / "in.mkv", [first, half_new, texture(96, 64, seed=2)], "ffv1")
    counts = [len(interpolate(source, tmp_path / f"{n}.mkv", cut_sensitivity=n).cuts) for n in (0.1, 1, 5)]
    assert counts == [0, 1, 2]
