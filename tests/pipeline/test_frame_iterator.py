import functools
import gc
import itertools
import threading
import weakref
from fractions import Fraction

import numpy as np
import pytest
import torch
from PIL import Image

import dain
from dain.options import check_options
from dain.pipeline.threads import Threads, parallel_map, read_ahead
from tests.pipeline.doubles import CrossFade, pan, psnr, texture


def frames_of(source, **options):
    return list(dain.interpolate_frames(source, **{"model": CrossFade(), **options}))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257), (np.float32, 1 / 255), (np.float64, 1 / 255)]
)
@pytest.mark.parametrize("channels", [0, [0], slice(3), [0, 1, 2, 1]], ids=["grey", "one channel", "rgb", "rgba"])
def test_frames_come_back_in_their_own_shape_and_type(channels, dtype, scale, device):
    source = [(frame[..., channels].astype(float) * scale).astype(dtype) for frame in pan(12)]
    made = frames_of(source, factor=4, input_fps=25, device=device)
    assert [frame.time for frame in made] == [Fraction(index, 100) for index in range(48)]
    for index, (_, pixels) in enumerate(made):
        first, second, t = source[index // 4], source[min(index // 4 + 1, 11)], index % 4 / 4
        assert (pixels.shape, pixels.dtype) == (first.shape, first.dtype)
        tolerance = 0 if t == 0 and dtype != np.float64 else 1e-6 if scale < 1 else 0.51
        assert np.abs(pixels - ((1 - t) * first.astype(float) + t * second)).max() <= tolerance


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float16, torch.bfloat16])
def test_a_batch_of_tensors_gives_tensors_of_its_type_on_its_device(dtype, device):
    peak = 255 if dtype == torch.uint8 else 1
    batch = (torch.from_numpy(np.array(pan(4))) * (peak / 255)).to(device, dtype).requires_grad_(peak == 1)
    made = torch.stack([frame.pixels for frame in frames_of(batch)])
    assert (made.dtype, made.device, torch.equal(made[::2], batch)) == (dtype, batch.device, True)
    assert (made[1:-1:2] - (batch[:-1].float() + batch[1:]) / 2).abs().max() < peak / 250


class HostWatch(torch.overrides.TorchFunctionMode):
    """Notes the size of each tensor that goes from a GPU to the host, or from anywhere into an array."""

    def __init__(self):
        super().__init__()
        self.sizes = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = [tensor for tensor in args if isinstance(tensor, torch.Tensor)]
        leaves = isinstance(result, torch.Tensor) and result.is_cpu and any(tensor.is_cuda for tensor in given)
        if leaves or (given and isinstance(result, np.ndarray)):
            self.sizes.append(given[0].numel())
        return result


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("channels", "dtype", "options"),
    [
        (slice(3), np.uint8, {"dedup": True, "still_mask": np.tile(np.arange(964) < 100, (45, 1))}),
        ([0, 1, 2, 1], np.uint16, {"loop": True}),
        (0, np.float32, {"shutter": 180}),
        ([0], np.uint8, {}),
    ],
)
def test_tensors_give_the_frames_of_arrays_and_only_thumbnails_reach_the_host(channels, dtype, options, device):
    shot = pan(3, 964, 45)
    scale = {np.uint8: 1, np.uint16: 257, np.float32: 1 / 255}[dtype]
    source = (np.array([*shot, shot[-1], *pan(2, 964, 45, seed=1)], float)[..., channels] * scale).astype(dtype)
    expected, batch = frames_of(source, device=device, **options), torch.from_numpy(source).to(device)
    with HostWatch() as watch:
        made = frames_of(batch, **options)
    assert 0 < max(watch.sizes) <= batch[0].numel() / 16
    for (time, pixels), frame in zip(made, expected, strict=True):
        assert (time, pixels.device, pixels.dtype) == (frame.time, batch.device, batch.dtype)
        assert np.array_equal(pixels.cpu().numpy(), frame.pixels)


def test_tensors_may_hold_fields():
    made, expected = (frames_of(kind(np.array(pan(3))), fields="tff") for kind in (torch.from_numpy, list))
    assert all(np.array_equal(a.pixels.numpy(), b.pixels) for a, b in zip(made, expected, strict=True))


def test_the_caller_may_leave_inference_mode_between_frames():
    made = dain.interpolate_frames(torch.from_numpy(np.array(pan(4))), model=CrossFade())
    with torch.inference_mode():
        opening = list(itertools.islice(made, 2))
    assert len([*opening, *made]) == 8


@pytest.mark.parametrize(("mode", "result"), [*((mode, mode) for mode in ("L", "I;16", "RGB", "RGBA")), ("P", "RGB")])
def test_images_give_images(mode, result):
    images = [Image.fromarray(frame).convert("L" if mode == "I;16" else mode).convert(mode) for frame in pan(2)]
    first, middle, second, _ = (frame.pixels for frame in frames_of(enumerate(images)))
    assert (middle.mode, first.tobytes()) == (result, images[0].convert(result).tobytes())
    assert np.abs(np.asarray(middle) - (np.asarray(first, float) + np.asarray(second)) / 2).max() <= 0.5


def test_each_frame_is_encoded_once_and_each_pair_estimated_once():
    model = CrossFade()
    frames_of(pan(6), factor=8, model=model)
    assert model.calls == {"encode": 6, "estimate": 5, "render": 35}


def test_given_times_place_the_new_frames():
    made = frames_of(zip([1, 1.1, 1.5], pan(3), strict=True))
    assert [float(frame.time) for frame in made] == [1, 1.05, 1.1, 1.3, 1.5, 1.7]


@pytest.mark.parametrize(
    "times",
    [
        np.arange(30, dtype=np.float32) / 24,
        np.arange(30)[:, None] / 24,
        torch.arange(30) / 24,
        torch.arange(30, dtype=torch.float64)[:, None] / 24,
        3600 + torch.arange(30) / 24,
    ],
    ids=["float32", "arrays", "tensors", "tensors of one", "an hour in"],
)
def test_times_from_numpy_and_torch_are_taken_as_the_numbers_that_they_stand_for(times):
    source, start = pan(30), int(times[0].item())
    made = frames_of(([time, frame] for time, frame in zip(times, source, strict=True)), fps=48)
    assert [frame.time for frame in made] == [start + Fraction(index, 48) for index in range(60)]
    assert np.array_equal([frame.pixels for frame in made[::2]], source)


@pytest.mark.parametrize("number", [np.float32, np.float64, torch.tensor])
def test_options_may_be_numbers_from_numpy_and_torch(number):
    options = {"fps": 59.94, "slow": 1.1, "shutter": 180.0, "cut_sensitivity": 0.3, "scale": 0.5, "start": 1e-5}
    assert check_options({name: number(value) for name, value in options.items()}) == check_options(options)
    ramp = [(0, 1), (0.1, 0.3)]
    assert check_options({"ramp": number(ramp), "end_frame": np.int64(3)}) == check_options(
        {"ramp": ramp, "end_frame": 3}
    )


@pytest.mark.parametrize("as_frame", [np.asarray, torch.from_numpy])
def test_a_slight_overshoot_is_clipped_in_source_frames_and_new_ones_alike(as_frame):
    source = np.array(pan(3), np.float32) / 255
    source[:, :4], source[:, -4:] = 1.1, -0.1
    made = np.array([np.asarray(frame.pixels) for frame in frames_of(as_frame(source))])
    assert (made[:, :4] == 1).all() and (made[:, -4:] == 0).all() and source.max() > 1


MASKS = {
    "bool tensor": torch.from_numpy,
    "uint8 tensor": lambda white: torch.from_numpy(white).byte() * 255,
    "bfloat16 batch of one": lambda white: torch.from_numpy(white)[None].bfloat16().requires_grad_(),
    "one channel of floats": lambda white: 0.1 + 0.8 * white[..., None],
    "zeros and ones": lambda white: white.astype(np.uint8),
    "uint16": lambda white: 300 + 60000 * white.astype(np.uint16),
    "image": Image.fromarray,
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_in_any_form_keeps_its_white_area(form):
    source, white = pan(2), np.zeros((48, 64), bool)
    white[8:24, 16:40] = True
    middle, plain = (frames_of(source, still_mask=mask)[1].pixels for mask in (MASKS[form](white), None))
    assert np.array_equal(middle, np.where(white[..., None], source[0], plain)) and not np.array_equal(middle, plain)


@pytest.mark.parametrize("mask", [3, torch.zeros(2, 48, 64), np.full((48, 64), 255.0), np.full((48, 64), np.nan)])
def test_a_mask_that_cannot_be_read_is_named(mask):
    with pytest.raises(dain.InputError, match="--still-mask"):
        frames_of(pan(2), still_mask=mask)


def test_it_reads_only_a_little_ahead_and_survives_a_reused_array():
    scene, reused, count = pan(40), np.empty((48, 64, 3), np.uint8), itertools.count()

    def endless():
        while True:
            reused[:] = scene[next(count)]
            yield reused

    made = list(itertools.islice(dain.interpolate_frames(endless(), model=CrossFade()), 10))
    assert next(count) <= 8
    assert all(np.array_equal(frame.pixels, source) for frame, source in zip(made[::2], scene, strict=False))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([*pan(2), texture(32, 32)], "frame 2 is uint8 .32, 32, 3., unlike"),
        ([np.zeros((8, 8, 3), np.int32)], "uint8, uint16 or floats"),
        ([np.zeros((2, 8, 8), np.uint8)], r"\(H,W,3\)"),
        (torch.zeros(8, 8, 3), "single picture"),
        (torch.zeros(2, 5, 8, 8), r"\(H,W,3\)"),
        (torch.zeros(2, 8, 8, 3, dtype=torch.int16), "not int16"),
        (torch.full((2, 8, 8, 3), torch.nan).half(), r"floats in 0\.\.1"),
        ([np.full((8, 8, 3), 255, np.float32)], r"floats in 0\.\.1"),
        ([frame / np.float32(127.5) - 1 for frame in pan(2)], r"floats in 0\.\.1, but spans -0\.\d+ to 0\.\d+"),
        (torch.linspace(-0.5, 0.5, 384).view(2, 8, 8, 3), r"floats in 0\.\.1, but spans -0\.5 to"),
        (torch.linspace(0, 1.9, 384).view(2, 8, 8, 3), r"frame 1 must hold floats in 0\.\.1, but spans .* to 1\.9"),
        ([(None, pan(1)[0])], "has the time None"),
        ([(torch.zeros(2), pan(1)[0])], "no number of seconds"),
        ([(0, pan(1)[0], 1)], "a pair of a time and a picture"),
        ([np.zeros((1, 16385), np.uint8)], "16384"),
        (list(zip([0, 1, 1], pan(3), strict=True)), "does not come after"),
        ([(float("nan"), pan(1)[0])], "has the time nan"),
    ],
)
def test_bad_frames_are_named(source, message):
    with pytest.raises(dain.InputError, match=message):
        frames_of(source)


def test_closing_the_frames_lets_go_of_the_models_stream():
    model, streams = CrossFade(), weakref.WeakSet()
    model.stream = lambda **options: streams.add(stream := CrossFade.stream(model, **options)) or stream
    made = dain.interpolate_frames(pan(6), model=model)
    assert (len(list(itertools.islice(made, 3))), len(streams)) == (3, 1)
    made.close()
    assert not streams


def test_no_frames_give_no_frames():
    assert frames_of([]) == []


class RunsOutOfMemory(CrossFade):
    def __init__(self, at, on="cpu"):
        super().__init__()
        self.at, self.on = at, on

    def render(self, motion, t):
        result = super().render(motion, t)
        if self.calls["render"] in self.at and result.device.type == self.on:
            raise torch.OutOfMemoryError("out of memory")
        return result


def test_running_out_of_memory_once_changes_no_frame(caplog):
    made, expected = (frames_of(pan(6), factor=3, model=model) for model in (RunsOutOfMemory({4}), CrossFade()))
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(made, expected, strict=True))
    assert "ran out of memory" in caplog.text


def test_a_cpu_that_stays_out_of_memory_is_a_clear_failure():
    with pytest.raises(dain.DainError, match="not enough memory for frames of 64x48"):
        frames_of(pan(6), model=RunsOutOfMemory({2, 3}))


@pytest.mark.gpu
def test_the_gpu_gives_the_cpus_frames_in_order():
    source = pan(10, 640, 360, step=6)
    on_gpu, on_cpu = (frames_of(source, factor=3, model="fast", device=device) for device in ("cuda", "cpu"))
    assert min(psnr(a.pixels, b.pixels) for a, b in zip(on_gpu, on_cpu, strict=True)) > 45


@pytest.mark.gpu
def test_copies_that_overlap_compute_never_mix_frames():
    rng = np.random.default_rng(0)
    source = [rng.integers(0, 128, (2160, 3840), np.uint8) * 2 for _ in range(24)]
    made = frames_of(source, cuts=False, device="cuda")
    for index, (first, second) in enumerate(itertools.pairwise(source)):
        assert np.array_equal(made[2 * index + 1].pixels, first // 2 + second // 2)


@pytest.mark.gpu
def test_frames_in_flight_survive_a_gpu_that_fills_up_midway(caplog):
    made = frames_of(pan(12), factor=3, model=RunsOutOfMemory({6, 12}, on="cuda").cuda(), device="cuda")
    assert (
        max(
            np.abs(a.pixels - b.pixels.astype(int)).max()
            for a, b in zip(made, frames_of(pan(12), factor=3), strict=True)
        )
        <= 1
    )
    assert "going on with the CPU" in caplog.text


@pytest.mark.gpu
@pytest.mark.parametrize("spare_megabytes", [4, 120])
def test_a_gpu_with_too_little_memory_still_finishes(spare_megabytes, caplog):
    source, model = pan(3, 1920, 1080, step=8), dain.load_model("fast", "cuda")
    expected = frames_of(source, model="fast", device="cuda")
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + spare_megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        made = frames_of(source, model=model, scale=1)  # An automatic scale would give way, and change the frames.
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in caplog.text
    assert min(psnr(a.pixels, b.pixels) for a, b in zip(made, expected, strict=True)) > 45
    assert next(model.parameters()).is_cuda


def test_threads_pass_on_errors_and_end():
    def failing():
        yield from range(5)
        raise KeyError("broken")

    seen = []
    with pytest.raises(KeyError, match="broken"), Threads() as threads:
        threads.prefetch("endless", itertools.count(), 2)
        seen.extend(threads.prefetch("double", (2 * item for item in threads.prefetch("source", failing(), 2)), 2))
    assert seen == [0, 2, 4, 6, 8]
    assert not [thread for thread in threading.enumerate() if thread.name in ("dain endless", "dain double")]


@pytest.mark.parametrize("in_own_thread", [False, True])
def test_a_parallel_map_overlaps_its_calls_and_keeps_their_order_and_errors(in_own_thread):
    both, source, seen = threading.Barrier(2, timeout=10), itertools.count(), []

    def double(item):
        if item < 2:
            both.wait()
        return 2 * item if item != 9 else {}["broken"]

    with pytest.raises(KeyError, match="broken"), Threads() as threads:
        ahead = functools.partial(threads.prefetch if in_own_thread else read_ahead, "source", depth=3)
        seen.extend(parallel_map(double, source, ahead))
    assert seen == list(range(0, 18, 2)) and next(source) <= 14
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("dain pool")]


def test_a_deep_queue_does_not_hold_back_the_items_of_a_source_that_stalls():
    taken = threading.Event()

    def stalling():
        yield 1
        assert taken.wait(10)
        yield 2

    with Threads() as threads:
        assert [taken.set() or item for item in threads.prefetch("source", stalling(), 16)] == [1, 2]
