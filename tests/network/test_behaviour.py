"""What the shipped weights promise, whatever their scores."""

import cv2
import numpy as np
import pytest
import torch

import dain
from dain.models.network.splat.plain import draft

TRAINED = ["fast", "fine"]


@pytest.fixture(scope="module", params=TRAINED)
def model(request):
    return dain.load_model(request.param)


@pytest.fixture(scope="module", params=[*TRAINED, "splat"])
def any_model(request):
    return dain.load_model(request.param)


def levels(frame):
    return (frame.clamp(0, 1) * 255).round()


def psnr(result, truth):
    return 10 * float((255**2 / (levels(result) - levels(truth)).square().mean()).log10())


def streamed(model, first, last):
    stream = model.stream()
    stream.push(first)
    stream.push(last)
    return stream


def pan(picture, height, width, across, down=0):
    """The first, middle and last frame of a pan by an even number of pixels."""
    wide = picture(height + down, width + across)
    return [wide[..., i * down // 2 :, i * across // 2 :][..., :height, :width].clone() for i in range(3)]


@pytest.mark.parametrize("t", [0.5, 0.13])
def test_identical_frames_come_back_unchanged(any_model, picture, t):
    frame = picture(75, 133)
    assert torch.equal(any_model(frame, frame, t), frame)
    assert torch.equal(streamed(any_model, frame, frame).render(t), frame)


@pytest.mark.parametrize(("across", "down"), [(4, 0), (12, 6), (0, 20)])
@pytest.mark.parametrize("half", [np.s_[..., :161], np.s_[..., 90:, :]], ids=["left", "bottom"])
def test_the_still_half_of_a_frame_is_unchanged(any_model, picture, across, down, half):
    first, _, last = pan(picture, 180, 320, across, down)
    last[half] = first[half]
    assert torch.equal(levels(any_model(first, last))[half], levels(first)[half])


@pytest.mark.parametrize(("scale", "thickness"), [(0.7, 2), (1.6, 4)])
@pytest.mark.parametrize("across", [6, 24, 48])
def test_a_caption_stays_put_over_a_pan(model, picture, scale, thickness, across):
    ink = np.zeros((180, 320), np.uint8)
    cv2.putText(ink, "Still caption 42", (12, 140), cv2.FONT_HERSHEY_SIMPLEX, scale, 255, thickness, cv2.LINE_AA)
    opacity = torch.from_numpy(ink) / 255
    first, middle, last = (levels(frame + (1 - frame) * opacity) / 255 for frame in pan(picture, 180, 320, across, 2))
    assert (opacity == 1).sum() > 200
    assert (levels(model(first, last)) - levels(middle))[..., opacity == 1].abs().max() <= 1


def test_the_ends_of_the_interval_are_the_inputs(any_model, picture):
    first, _, last = pan(picture, 90, 160, 4, 2)
    for t, expected in ((0, first), (1, last)):
        assert torch.equal(levels(any_model(first, last, t)), levels(expected))
        assert torch.equal(levels(streamed(any_model, first, last).render(t)), levels(expected))


def test_time_starts_gently(model, picture):
    first, _, last = pan(picture, 180, 320, 4, 2)
    assert psnr(model(first, last, 0.01), first) > 40


def over_still_background(picture, place, size=48):
    """A textured square at a fractional place, drawn four times as large and reduced."""
    background = picture(4 * 128, 4 * 224)
    square = picture(16 * size, 16 * size)[..., 6 * size : 10 * size, 4 * size : 8 * size].flip(1)
    left, top = round(4 * place[0]), round(4 * place[1])
    background[..., top : top + 4 * size, left : left + 4 * size] = square
    return levels(torch.nn.functional.avg_pool2d(background, 4)) / 255


def test_a_steady_object_is_within_a_quarter_pixel_at_every_eighth(model, picture):
    def place(t):
        return 60 + 22 * t, 36 + 6 * t

    stream = streamed(model, over_still_background(picture, place(0)), over_still_background(picture, place(1)))
    for eighth in range(1, 8):
        x, y = map(round, place(eighth / 8))
        frames = over_still_background(picture, place(eighth / 8)), stream.render(eighth / 8)
        truth, result = (frame[0, :, y + 4 : y + 44, x + 4 : x + 44].mean(0).numpy() for frame in frames)
        _, shift = cv2.findTransformECC(truth, result, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)
        assert np.hypot(*shift[:, 2]) < 0.25


@pytest.mark.parametrize(("radius", "across"), [(10, 28), (20, 56)])
def test_a_ball_that_moves_more_than_its_width_is_kept(model, picture, radius, across):
    def ball(x, size=radius):
        return torch.from_numpy(cv2.circle(np.zeros((180, 320), np.uint8), (x, 90), size, 1, -1)).bool()

    red = torch.tensor([0.9, 0.2, 0.1]).view(3, 1, 1)
    first, last = (torch.where(ball(x), red, picture(180, 320)) for x in (160 - across // 2, 160 + across // 2))
    assert (model(first, last) - red)[..., ball(160, radius - 2)].abs().mean() < 0.05


def test_an_object_crosses_ground_that_both_frames_show_empty(model, picture):
    first, middle, last = (over_still_background(picture, (x, 50), size=20) for x in (80, 94, 108))
    gap = np.s_[..., 52:68, 100:108]
    assert torch.equal(first[gap], last[gap])
    assert psnr(model(first, last)[gap], middle[gap]) > psnr(first[gap], middle[gap]) + 10


@pytest.mark.parametrize(("across", "down"), [(128, 0), (90, 90)])
def test_a_fast_pan_at_1080p(model, picture, across, down):
    first, middle, last = pan(picture, 1080, 1920, across, down)
    inner = np.s_[..., 128:-128, 128:-128]
    assert psnr(streamed(model, first, last).render(0.5)[inner], middle[inner]) > 35


def test_new_frames_keep_the_grain(model, picture):
    generator = torch.Generator().manual_seed(0)
    soft = [torch.nn.functional.avg_pool2d(frame, 15, 1) for frame in pan(picture, 158, 270, 6, 2)]
    first, _, last = (levels(frame + 8 / 255 * torch.randn(144, 256, generator=generator)) / 255 for frame in soft)
    made, source = (
        (frame - clean)[..., 16:-16, 16:-16].std() for frame, clean in ((model(first, last), soft[1]), (first, soft[0]))
    )
    assert 0.85 < made / source < 1.15


@pytest.mark.parametrize("across", [4, 10, 30])
def test_a_still_line_one_pixel_wide_stays(model, picture, across):
    cross = torch.zeros(144, 256, dtype=torch.bool)
    cross[72, 116:141] = cross[60:85, 128] = True
    first, _, last = (torch.where(cross, 1, frame) for frame in pan(picture, 144, 256, across, 2))
    assert levels(model(first, last))[..., cross].min() >= 255 - 24


@pytest.mark.parametrize(("t", "shrink"), [(0.25, 1), (0.5, 1), (0.75, 1), (0.5, 2), (0.75, 4)])
def test_a_caption_that_changes_shows_one_text_whole(model, picture, t, shrink):
    def captioned(words):
        ink = cv2.putText(
            np.zeros((120, 320), np.uint8), words, (20, 95), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2, cv2.LINE_AA
        )
        letters, outline = (
            torch.from_numpy(cover) / 255 for cover in (ink, cv2.dilate(ink, np.ones((5, 5), np.uint8)))
        )
        frame = picture(120, 320) * (1 - outline) * (1 - letters) + letters
        return levels(torch.nn.functional.interpolate(frame, scale_factor=shrink, mode="bilinear")) / 255

    def differing(one, other):
        return int(((levels(one) - levels(other)).abs().amax(1) > 48).sum())

    first, last = captioned("We leave at midnight, then."), captioned("Not before the tide turns!")
    stream = model.stream(scale=1 / shrink)
    stream.push(first)
    stream.push(last)
    assert differing(stream.render(t), first if t <= 0.5 else last) < 0.01 * differing(first, last)


@pytest.mark.parametrize("scale", [0.5, 0.25])
def test_a_smaller_scale_keeps_the_full_sizes_detail(model, picture, scale):
    first, middle, last = pan(picture, 360, 640, 24, 8)
    stream = model.stream(scale=scale)
    stream.push(first)
    stream.push(last)
    enlarged = torch.nn.functional.interpolate(
        torch.nn.functional.avg_pool2d(middle, round(1 / scale)), (360, 640), mode="bicubic"
    )
    inner = np.s_[..., 32:-32, 32:-32]
    assert psnr(stream.render(0.5)[inner], middle[inner]) > psnr(enlarged[inner], middle[inner]) + 3


def test_alpha_moves_with_the_picture(model):
    frames = torch.ones(3, 1, 4, 96, 128)
    frames[:, :, 3] = 0
    for index, frame in enumerate(frames):
        frame[:, 3, 30:60, 40 + 5 * index : 70 + 5 * index] = 1
    assert psnr(model(frames[0], frames[2]), frames[1]) > psnr((frames[0] + frames[2]) / 2, frames[1]) + 10


def test_splat_leaves_no_dark_specks(picture):
    wide = 0.5 + picture(160, 280) / 2
    first, last = wide[..., :256], wide[..., 14:270].clone()
    last[..., 60:100, 100:140] = 0.5  # Nothing matches here, so the splats carry almost no weight.
    assert dain.load_model("splat")(first, last).min() > 0.49


def test_splat_follows_motion_through_a_flash(picture):
    # No pixel matches its partner, so none is splatted.
    first, middle, last = (frame / 2 for frame in pan(picture, 64, 128, 16))
    flow = torch.zeros(1, 2, 64, 128)
    flow[:, 0] = -16
    result = draft(first, last + 0.5, flow, -flow, torch.zeros(1, 1, 64, 128, dtype=torch.bool), 0.5)
    assert torch.allclose(result[..., 24:-24], middle[..., 24:-24] + 0.25, atol=1e-4)


def test_splat_follows_motion(picture):
    first, middle, last = pan(picture, 180, 320, 16)
    assert psnr(dain.load_model("splat")(first, last), middle) > psnr((first + last) / 2, middle) + 4


def test_each_batch_item_has_its_own_time(any_model, picture):
    first, _, last = pan(picture, 37, 51, 4)
    both = any_model(first.expand(2, -1, -1, -1), last.expand(2, -1, -1, -1), torch.tensor([0.25, 0.75]))
    separately = torch.cat([any_model(first, last, t) for t in (0.25, 0.75)])
    assert psnr(both, separately) > 60


@pytest.mark.parametrize(
    ("second", "t", "cause"),
    [
        (torch.zeros(1, 3, 8, 9), 0.5, "but frame1 is"),
        (torch.zeros(3, 8, 8), 0.5, "frame1 must be"),
        (torch.zeros(1, 3, 8, 8, dtype=torch.uint8), 0.5, "floats"),
        (torch.zeros(1, 3, 8, 8), float("nan"), "t must be"),
    ],
)
def test_bad_arguments_are_named(model, second, t, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        model(torch.zeros(1, 3, 8, 8), second, t)
