import itertools

import numpy as np
import pytest
import torch

from dain.analysis import cadence, cuts, thumbnails
from dain.media.picture import Layout
from dain.pipeline import measures
from dain.pipeline.copies import copy_planes
from dain.pipeline.footage import Planes
from dain.pipeline.tensors import TensorPlanes
from tests.pipeline.doubles import pan


@pytest.fixture(autouse=True)
def kernels():
    assert measures.LIBRARY.status(torch.device("cpu")).backend == "cpu"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(9, 640), (20, 961), (13, 1280), (31, 1920), (50, 3840), (1000, 7), (3, 4500)])
def test_wild_samples_shrink_as_in_opencv(shape, dtype):
    padded = np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, (shape[0], shape[1] + 5), dtype)
    luma, upside_down = padded[:, 5:], padded[::-1, :-5]
    chroma, size = padded[: -(-shape[0] // 2), : -(-shape[1] // 2)], thumbnails.thumbnail_size(*shape)
    for planes in ([luma], [luma, chroma, chroma[::-1]], [luma, upside_down, luma[::-1], upside_down]):
        assert np.array_equal(measures.shrink_planes(planes, size), thumbnails.shrink_planes(planes, size))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_wild_planes_are_copied_whatever_their_strides(dtype):
    whole = np.random.default_rng(0).integers(1, 256, (9, 14)).astype(dtype)
    for sources in ([whole], [whole, whole[::-1], whole[1:, 3:], whole[::2]], [whole, whole[:, ::2]]):
        for padding in (0, 3):
            rooms = [np.zeros((len(source), source.shape[1] + padding), dtype) for source in sources]
            copy_planes([room[:, padding:] for room in rooms], sources)
            for room, source in zip(rooms, sources, strict=True):
                assert np.array_equal(room, np.pad(source, ((0, 0), (padding, 0))))


@pytest.mark.parametrize("shape", [(8, 8), (9, 33), (48, 160), (30, 1920)])
@pytest.mark.parametrize("moving", [0, 0.02, 1])
def test_wild_fields_comb_as_in_opencv(shape, moving):
    rng = np.random.default_rng(0)
    first, other = rng.integers(0, 256, (2, *shape), np.uint8)
    pair = [cadence.Fields(luma, 255) for luma in (first, np.where(rng.random(shape) < moving, other, first))]
    assert measures.measure_combing(*pair) == cadence.measure_combing(*pair)


@pytest.mark.parametrize("size", [(320, 180), (180, 320), (320, 320), (258, 146), (301, 157)])
def test_wild_pairs_agree_as_in_opencv(size):
    first, second = pan(2, *size, step=2)
    noise = np.random.default_rng(0).integers(0, 256, first.shape, np.uint8)
    pictures = [first, second, second // 8 + 30, np.maximum(second, 150), noise, noise // 128 * 255, 0 * first + 255]
    for bars in (((17, 20), (0, 0)), ((0, 0), (31, 5)), ((40, 9), (40, 9))):
        inside = tuple(slice(before, -after or None) for before, after in bars)
        pictures.append(np.pad(first[inside] | 32, (*bars, (0, 0))))
    for pair in itertools.product(map(thumbnails.Thumbnail, pictures), repeat=2):
        assert measures.still_agreement(*pair) == pytest.approx(cuts.still_agreement(*pair), abs=0.01, rel=0.005)


@pytest.mark.parametrize("size", [(1, 1), (320, 40), (100, 90)])
def test_wild_small_pairs_are_left_to_opencv(size):
    picture = thumbnails.Thumbnail(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    assert measures.still_agreement(picture, picture) == (0, 0)


@pytest.mark.parametrize("shape", [(20, 30), (9, 640), (31, 1920), (961, 20)])
def test_tensors_have_the_thumbnails_of_arrays(shape):
    planes, layout = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8), Layout("rgb")
    assert np.array_equal(
        TensorPlanes(torch.from_numpy(planes), layout).thumbnail.yuv, Planes(list(planes), layout).thumbnail.yuv
    )
