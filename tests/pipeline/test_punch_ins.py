"""An edit to a closer view of the same picture is a cut. A fast zoom, which goes on in the next pair, is not."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import dain
from dain.media.picture import Layout, PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.on_demand import InputFrame, OnDemandPipeline
from dain.timing.numbering import Numbering
from tests.pipeline.doubles import CrossFade, Curved
from tests.pipeline.test_cut_detection import DETAILED, zoomed
from tests.video.clips import interpolate, read_clip, write_clip

# A slow zoom, a punch-in, a cut back out, a fast zoom over two pairs, and a punch-out that lasts one frame.
ZOOMS = [1, 1.01, 1.02, 1.42, 1.43, 1.02, 1.01, 1, 1.35, 1.82, 1.83, 1.3, 1.83, 1.84]
SOURCE = [zoomed(DETAILED, zoom) for zoom in ZOOMS]
CUTS_AFTER = [2, 4, 10, 11]


def held(frames):
    return [index for index in range(len(SOURCE) - 1) if np.array_equal(frames[2 * index], frames[2 * index + 1])]


@pytest.mark.parametrize("options", [{}, {"segment_seconds": 0.1}, {"segment_seconds": 0.1, "curves": False}])
def test_a_punch_in_is_held_wherever_a_segment_begins(options, tmp_path):
    source = write_clip(tmp_path / "in.mkv", SOURCE, "ffv1", rate=10)
    assert held(read_clip(interpolate(source, tmp_path / "out.mkv", model=Curved(), **options).output).arrays()) == (
        CUTS_AFTER
    )


def test_a_live_source_also_holds_the_first_pair_of_a_fast_zoom():
    made = dain.interpolate_frames(iter(SOURCE), model=CrossFade(), live=True, input_fps=1)
    assert held([frame.pixels for frame in made]) == sorted([*CUTS_AFTER, 7])


def test_a_player_gets_the_frames_of_an_unbroken_run():
    source, rate = [frame[..., 1].copy() for frame in SOURCE], Fraction(24)
    expected = [frame.pixels for frame in dain.interpolate_frames(source, model=Curved())]
    numbering, picture = Numbering(len(source), Fraction(2)), PictureFormat(*source[0].shape[::-1], Layout("gray"))
    placed = PlacedModel(Curved(), torch.device("cpu"))
    server = OnDemandPipeline(picture, rate, numbering, Settings(), placed, lambda planes: planes[0].copy(), Notices())
    assert held(expected) == CUTS_AFTER
    for shown in reversed(range(len(source))):
        neighbours = [InputFrame([source[each]].copy, 1 / rate) for each in numbering.neighbours(shown)]
        made = server.frame(2 * shown + 1, neighbours)
        assert np.array_equal(source[shown] if made is None else made, expected[2 * shown + 1])
