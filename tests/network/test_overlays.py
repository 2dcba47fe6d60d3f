"""The rule that holds captions, whatever the weights."""

import cv2
import numpy as np
import pytest
import torch

from dain.models import Splat
from dain.models.layers import pad_to_multiple
from dain.models.network.common.frames import FrameRing
from dain.models.network.layout import STATE_CHANNELS
from dain.models.network.stillness.fused import FusedStillness
from dain.models.network.stillness.lookalikes import without_lookalikes
from dain.models.network.stillness.overlays import find_overlays

HEIGHT, WIDTH = 120, 280


def lettering(scale, tops, height=HEIGHT):
    cover = np.zeros((height, WIDTH), np.uint8)
    for top in tops:
        cv2.putText(cover, "Hill 1011 mill", (8, top), cv2.FONT_HERSHEY_SIMPLEX, scale, 255, round(2.5 * scale))
    return cover


def captioned_pan(picture, scale, ink, across):
    """Two frames, and the caption's interior."""
    wide, cover = picture(HEIGHT, WIDTH + across), lettering(scale, [80])
    opacity, colour = torch.from_numpy(cover) / 255, torch.tensor(ink).view(3, 1, 1)
    frames = [torch.lerp(wide[..., left : left + WIDTH], colour, opacity) for left in (0, across)]
    interior = torch.from_numpy(cv2.erode(cover, np.ones((3, 3), np.uint8)) == 255)
    assert interior.sum() > 50
    return *frames, interior


@pytest.mark.parametrize("ink", [(1.0, 1.0, 1.0), (1.0, 1.0, 0.0), (0.0, 0.0, 0.0)])
@pytest.mark.parametrize("across", [6, 48, 120])
@pytest.mark.parametrize("scale", [1.2, 1.8])
def test_a_caption_over_a_pan_is_found(picture, scale, ink, across):
    first, last, interior = captioned_pan(picture, scale, ink, across)
    assert find_overlays(first, last)[0, 0, interior].all()


@pytest.mark.parametrize("across", [4, 30])
def test_a_crosshair_one_pixel_wide_is_found_to_its_tips(picture, across):
    wide, cross = picture(HEIGHT, WIDTH + across), torch.zeros(HEIGHT, WIDTH, dtype=torch.bool)
    cross[60, 128:153] = cross[48:73, 140] = True
    first, last = (torch.where(cross, 1, wide[..., left : left + WIDTH]) for left in (0, across))
    assert find_overlays(first, last)[0, 0, cross].all()


@pytest.mark.parametrize("ink", [(0, 255, 0), (255, 255, 255), (255, 0, 0)])
@pytest.mark.parametrize("across", [10, 30])
def test_a_compressed_crosshair_is_found_to_its_tips(picture, ink, across):
    wide = (picture(HEIGHT, WIDTH + across)[0] * 160).byte().permute(1, 2, 0).numpy()
    cross, frames = np.zeros((HEIGHT, WIDTH), bool), []
    cross[61, 128:153] = cross[49:74, 140] = True
    for left in (0, across):
        drawn = np.where(cross[..., None], np.uint8(ink), wide[:, left : left + WIDTH])
        jpeg = cv2.imencode(".jpg", drawn[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
        frames.append(torch.from_numpy(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)).permute(2, 0, 1).flip(0)[None] / 255)
    assert (frames[0] != frames[1]).any(1)[0, cross].float().mean() > 0.8
    found = find_overlays(*frames)[0, 0].numpy()
    assert found[cross].all() and found.sum() < 2 * cross.sum()


def test_two_posts_that_overlap_across_a_pan_are_not_taken_for_a_line(picture):
    wide = 0.5 + picture(HEIGHT, WIDTH + 30) / 2
    wide[..., 100:104] = wide[..., 133:137] = 0.1 + 0.02 * torch.rand(HEIGHT, 4, generator=torch.manual_seed(0))
    assert not find_overlays(wide[..., :WIDTH], wide[..., 30:])[..., 100:107].any()


@pytest.mark.parametrize("renderer", ["network", "splat"])
def test_untrained_weights_hold_a_caption(restless_network, picture, device, renderer):
    model = (restless_network if renderer == "network" else Splat(restless_network.motion)).to(device)
    first, last, interior = (part.to(device) for part in captioned_pan(picture, 1.2, (1.0, 1.0, 0.0), 48))
    stream = model.stream()
    for frame in (first, last):
        stream.push(frame)
    for result in (model(first, last, 0.3), stream.render(0.3)):
        assert torch.equal(result[..., interior], first[..., interior])


@pytest.mark.parametrize("is_flat", [True, False])
def test_the_gaps_in_scrolling_text_are_not_held(picture, is_flat):
    opacity = torch.from_numpy(lettering(1.2, range(30, HEIGHT + 12, 45), HEIGHT + 12)) / 255
    ground = picture(HEIGHT, WIDTH) * (not is_flat)
    first, last = (ground + (1 - ground) * opacity[top : top + HEIGHT] for top in (0, 12))
    assert not find_overlays(first, last).any()


def test_a_sky_behind_passing_railings_is_not_held():
    """Its faint blotches agree by chance, so it has unchanged patches amid change, as a caption does."""
    torch.manual_seed(0)
    sky = (230 + torch.randint(5, (1, 1, HEIGHT // 4, WIDTH // 4 + 2))) / 255
    wide = torch.nn.functional.interpolate(sky, scale_factor=4).repeat(1, 3, 1, 1)
    wide[..., ::19] = 0.3
    first, last = wide[..., :WIDTH], wide[..., 8:]
    assert 0.1 < (first == last).float().mean() < 0.3
    assert not find_overlays(first, last).any()


@pytest.mark.parametrize(("channels", "height", "width"), [(3, 300, 333), (4, 45, 520), (3, 8, 8)])
def test_the_kernels_find_the_same_pixels(device, cell_type, channels, height, width):
    """Ever more pixels change from left to right, and contrast grows downwards, so every limit is crossed."""
    torch.manual_seed(1)
    contrast = torch.linspace(4, 24, height)[:, None]
    first, last = (torch.rand(2, 2, channels, height, width) * contrast).round() / 255
    last = torch.where(torch.rand(2, 1, height, width) < torch.linspace(0.5, 0.85, width), last, first)
    last[..., 5::37, 3:-1], last[..., 1:, 7::41] = first[..., 5::37, 3:-1], first[..., 1:, 7::41]
    for frame in (first, last):  # Lines that flicker, of every strength.
        frame[..., 2::29, :] += torch.linspace(20, 70, width) / 255
        frame[..., 2::43] += torch.linspace(70, 20, height)[:, None] / 255
    for lines in (np.s_[..., 2::29, :], np.s_[..., 2::43]):
        last[lines] = first[lines] + 0.7 / 255
    expected = find_overlays(pad_to_multiple(first, 8), pad_to_multiple(last, 8))
    assert height == 8 or min(expected[..., 5::37, :].sum(), expected[..., 2::29, :].sum()) > 100
    assert torch.equal(find_overlays(*(pad_to_multiple(f.to(device), 8) for f in (first, last))).cpu(), expected)
    ring = FrameRing(first[:1].shape, device, cell_type, slots=2, shrink=1, packs=False)
    fused = FusedStillness(ring)
    for newer in (0, 1):
        for slot, frame in ((1 - newer, first), (newer, last)):
            ring.load(frame[newer, None].to(device), slot)
        fused.find(newer)
        assert np.array_equal(
            np.unpackbits(fused.overlays[newer].cpu().numpy(), 1, bitorder="little"), expected[newer, 0]
        )


def fence_pan(picture, across):
    """Slats 24 px apart. After a move of 20 px, each overlaps the place of its neighbour."""
    wide = picture(HEIGHT, WIDTH + across) / 2
    wide[..., torch.arange(WIDTH + across) % 24 < 6] = 1
    return wide[..., :WIDTH], wide[..., across:]


def lookalikes_dropped(first, last, across, device, cell_type):
    """The rule's overlays, and those that are left by the plain form and by the kernel, given the pan's true flow."""
    state = torch.zeros(2, STATE_CHANNELS, HEIGHT // 8, WIDTH // 8)
    state[0, 0], state[1, 0] = -across / 8, across / 8
    found = find_overlays(first, last)
    left = without_lookalikes(found, torch.cat([first, last]), state, 8)
    ring = FrameRing(first.shape, device, cell_type, slots=2, shrink=1, packs=False)
    fused = FusedStillness(ring)
    for slot, frame in enumerate((first, last)):
        ring.load(frame.contiguous().to(device), slot)
    fused.find(1)
    fused.drop_lookalikes(1, state.permute(0, 2, 3, 1).contiguous().to(device))
    assert np.array_equal(np.unpackbits(fused.overlays[1].cpu().numpy(), 1, bitorder="little"), left[0, 0])
    return found[0, 0], left[0, 0]


def test_slats_that_overlap_their_neighbours_places_are_not_held(picture, device, cell_type):
    found, left = lookalikes_dropped(*fence_pan(picture, 20), 20, device, cell_type)
    assert found.sum() > 100
    assert not left.any()


def test_a_caption_is_no_lookalike(picture, device, cell_type):
    first, last, interior = captioned_pan(picture, 1.2, (1.0, 1.0, 1.0), 20)
    assert lookalikes_dropped(first, last, 20, device, cell_type)[1][interior].all()
