"""The interface behind the VapourSynth filter, which needs no VapourSynth and so also runs on machines with a GPU."""

import concurrent.futures
import random
from fractions import Fraction

import pytest
import torch

import dain
from dain.media.picture import Layout, PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.on_demand import InputFrame, OnDemandPipeline
from dain.timing.numbering import Numbering
from tests.pipeline.doubles import pan

RATE = Fraction(24)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_frames_asked_for_at_random_from_several_threads_are_those_of_an_unbroken_run(device):
    source = [frame[..., 0].copy() for frame in (*pan(5), *pan(3, seed=1))]
    expected = [frame.pixels for frame in dain.interpolate_frames(source, fps=60, device=device)]
    numbering, picture = Numbering(len(source), 60 / RATE), PictureFormat(64, 48, Layout("gray"))
    placed = PlacedModel(dain.load_model("fast"), torch.device(device))
    server = OnDemandPipeline(picture, RATE, numbering, Settings(), placed, lambda planes: planes[0].copy(), Notices())

    def frame(number):
        shown = numbering.source_of(number)
        made = server.frame(number, [InputFrame([source[each]].copy, 1 / RATE) for each in numbering.neighbours(shown)])
        return source[shown] if made is None else made

    order = [*range(numbering.frames), *random.Random(0).sample(range(numbering.frames), numbering.frames)]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        made = list(pool.map(frame, order))
    assert numbering.frames == len(expected) == 20
    assert [number for number, pixels in zip(order, made, strict=True) if (pixels != expected[number]).any()] == []
