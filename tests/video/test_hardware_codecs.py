import numpy as np
import pytest
import torch

from dain.jobs.inputs import find_inputs
from dain.jobs.plan import open_source, plan_job
from dain.media.containers import MP4
from dain.media.read import file_source
from dain.media.read.hardware import probe_nvdec
from dain.media.read.opening import open_file
from dain.notices import Notices
from dain.options import Settings
from tests.pipeline.doubles import pan, psnr
from tests.video.clips import interpolate, planes_of, read_clip, write_clip


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_without_a_gpu_both_probes_fail_and_software_takes_over(tmp_path):
    path, notices = write_clip(tmp_path / "in.mp4", pan(4, 256, 256), "libx265"), Notices()
    source = open_source(find_inputs(path), Settings(), notices)
    assert probe_nvdec(path, 0) is None
    assert len(list(source.frames(source.first, notices, gpu=0))) == 4
    assert plan_job(source, MP4, Settings(), True, notices).encoding.codec == "libx264"


@pytest.mark.parametrize(("pix_fmt", "as_nvdec"), [("yuv420p", "nv12"), ("yuv420p10le", "p010le")])
def test_software_takes_over_where_a_hardware_decoder_fails(pix_fmt, as_nvdec, tmp_path, monkeypatch):
    path, notices = write_clip(tmp_path / "in.mp4", 20, pix_fmt=pix_fmt, options={"g": "6"}), Notices()
    source, decode, runs = open_source(find_inputs(path), Settings(), notices), file_source.decode, []

    def fails_the_first_time(container, stream, packets, on_damage, threaded):
        runs.append(container)
        for count, (tick, frame) in enumerate(decode(container, stream, packets, on_damage, threaded)):
            if len(runs) == 1 and count == 15:
                on_damage(tick, "the hardware gave up")
            yield tick, frame.reformat(format=as_nvdec) if len(runs) == 1 else frame

    monkeypatch.setattr(file_source, "working_nvdec", lambda *_: "a decoder")
    monkeypatch.setattr(file_source, "open_file", lambda path, hwaccel: open_file(path))
    monkeypatch.setattr(file_source, "decode", fails_the_first_time)
    for made, frame in zip(source.frames(source.first, notices, gpu=0), read_clip(path).frames, strict=True):
        assert all(map(np.array_equal, made.picture, planes_of(frame)))
    assert (len(runs), notices.by_topic) == (2, {})


@pytest.mark.gpu
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_nvdec_gives_the_same_output_as_software(pix_fmt, tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(30, 640, 360), "libx265", pix_fmt, options={"g": "8"})
    if probe_nvdec(source, 0) is None:
        pytest.skip("NVDEC does not work here")
    results = [
        interpolate(source, tmp_path / f"{use}.mkv", device="cuda", lossless=True, start=0.8, hardware_codecs=use)
        for use in (True, False)
    ]
    assert results[0].notices == ()
    assert np.array_equal(*(read_clip(result.output).samples for result in results))


@pytest.mark.gpu
def test_a_gpu_job_gives_the_cpus_picture_with_whichever_encoder_works(tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(12, 640, 360, step=4))
    on_gpu, on_cpu = (
        read_clip(
            interpolate(source, tmp_path / f"{device}.mp4", model="fast", device=device, segment_seconds=0.2).output
        )
        for device in ("cuda", "cpu")
    )
    assert on_gpu.times == on_cpu.times
    assert psnr(on_gpu.samples, on_cpu.samples) > 36
