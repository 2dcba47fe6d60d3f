"""Clips as video generators return them, into `interpolate_frames` and `interpolate_video`."""

import collections
import io
import types
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image

import dain
from tests.pipeline.doubles import CrossFade, pan, psnr

CLIP = np.array(pan(5))
PIL = [Image.fromarray(frame) for frame in CLIP]
NP = CLIP[None].astype(np.float32) / 255
PT = torch.from_numpy(NP).permute(0, 1, 4, 2, 3)
FORMS = {
    "pil": [PIL],
    "np": NP,
    "pt": PT,
    "one video of pil": PIL,
    "one video of pt": PT[0],
    "output object": collections.OrderedDict(frames=PT),  # Those of diffusers are such dicts.
    "output with a single video": collections.OrderedDict(video=PIL),
    "plain object": types.SimpleNamespace(frames=NP),
    "return_dict=False": ([PIL],),
    "return_dict=False, with no sound": (NP, None),
    "uint16": torch.from_numpy(CLIP.astype(np.uint16) * 257),
}


def written(frames, **options):
    """The times and the pictures in a file, and the job's result."""
    result = dain.interpolate_video(frames, file := io.BytesIO(), model=CrossFade(), **options)
    with av.open(io.BytesIO(file.getvalue())) as container:
        decoded = list(container.decode(video=0))
    return [frame.time for frame in decoded], decoded, result


def rgb(frames):
    return np.array([frame.to_ndarray(format="rgb24") for frame in frames])


@pytest.mark.parametrize("form", FORMS)
def test_what_a_pipeline_returns_goes_in_as_it_is(form):
    options = {"input_fps": 16, "last": "stop"}
    assert len(list(dain.interpolate_frames(FORMS[form], model=CrossFade(), **options))) == 9
    times, frames, result = written(FORMS[form], lossless=True, pipe_format="matroska", **options)
    assert times == pytest.approx([index / 32 for index in range(9)], abs=0.001)
    assert np.abs(rgb(frames[::2]).astype(int) - CLIP).max() <= 1
    assert psnr(rgb(frames[1::2]), CLIP[:-1] / 2 + CLIP[1:] / 2) > 45
    assert (result.frames_in, result.output_fps, result.notices) == (5, 32, ())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_floats_make_a_file_that_every_player_shows(device):
    totals = []
    _, frames, result = written(PT.to(device, torch.bfloat16), progress=lambda step: totals.append(step.frames_total))
    assert (frames[0].format.name, frames[0].colorspace, len(frames), set(totals)) == ("yuv420p", 1, 10, {10})
    assert psnr(rgb(frames[::2]), CLIP) > 26 and result.device == device and "264" in result.codec


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_channels_first_come_back_first(channels, kind):
    last = np.concatenate([CLIP, CLIP], axis=3)[..., :channels]
    expected = np.array([frame.pixels for frame in dain.interpolate_frames(last, model=CrossFade())])
    made = dain.interpolate_frames(kind(last.transpose(0, 3, 1, 2)), channels_first=True, model=CrossFade())
    assert np.array_equal([np.asarray(frame.pixels) for frame in made], expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("wrap", [list, iter])
def test_frames_keep_their_own_times(wrap):
    times, _, _ = written(wrap(list(zip([7, 7.1, 7.3, Fraction(37, 5)], CLIP, strict=False))))
    assert times == pytest.approx([0, 0.05, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45], abs=0.001)


@pytest.mark.parametrize("wrap", [list, iter])
@pytest.mark.parametrize(("options", "count"), [({"loop": True}, 8), ({"fps": 60}, 19), ({"last": "stop"}, 9)])
def test_a_file_has_the_frames_of_interpolate_frames(wrap, options, count, tmp_path):
    source, options = list(CLIP[[0, 1, 2, 1, 0]]), {"input_fps": 16, "model": CrossFade(), **options}
    dain.interpolate_video(wrap(source), f"{tmp_path}/images/", **options)
    images = [np.array(Image.open(path)) for path in sorted((tmp_path / "images").iterdir())]
    assert len(images) == count
    assert np.array_equal(images, [frame.pixels for frame in dain.interpolate_frames(source, **options)])


def test_sound_beside_the_frames_is_not_lost_in_silence():
    for output in ({"frames": NP, "audio": torch.zeros(1, 2, 99)}, (NP, torch.zeros(1, 2, 99))):
        assert "dropped the sound" in written(output)[2].notices[0]


def test_names_may_still_come_from_a_generator(tmp_path):
    for index, image in enumerate(PIL):
        image.save(tmp_path / f"{index}.png")
    assert written(path for path in sorted(tmp_path.iterdir()))[2].frames_in == 5


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        ([PIL, PIL], {}, "a batch of 2 videos"),
        ({"frames": np.concatenate([NP, NP])}, {}, "a batch of 2 videos"),
        (torch.zeros(1, 16, 21, 60, 104), {}, "latents must be decoded"),
        (PT * 2 - 1, {}, "floats in 0..1"),
        (CLIP, {"channels_first": True}, r"must be \(1,H,W\), \(3,H,W\)"),
        (PT[0], {"channels_first": False}, r"must be \(H,W\)"),
        (PT[0, 0], {"channels_first": True}, "a single picture"),
        ([*CLIP, CLIP[0, :8]], {}, "frame 5 is uint8"),
        (list(zip([0, 2, 1], CLIP, strict=False)), {}, "does not come after"),
        ({"frames": [[]]}, {}, "frame"),
        (CLIP, {"start": 1}, "slice the frames"),
    ],
)
def test_what_is_no_clip_is_refused_and_leaves_no_file(frames, options, cause, tmp_path):
    with pytest.raises(dain.InputError, match=cause):
        dain.interpolate_video(frames, tmp_path / "out.mp4", model=CrossFade(), **options)
    assert not list(tmp_path.iterdir())
