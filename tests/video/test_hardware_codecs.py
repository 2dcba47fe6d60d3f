import gc
import types
import weakref

import av
import av.logging
import numpy as np
import pytest
import torch

from dain import InputError
from dain.jobs.planning.inputs import find_inputs
from dain.jobs.planning.plan import open_source, plan_job
from dain.media.containers import MATROSKA, MP4
from dain.media.planes import layout_of
from dain.media.read.video import file_source, nvdec
from dain.media.read.video.nvdec import probe_nvdec
from dain.media.write.video.encoding import Encoding
from dain.notices import Notices
from dain.options import Settings, check_options
from dain.selftest.jobs import NotAvailable, SelfTest
from tests.pipeline.doubles import pan, psnr
from tests.video.clips import interpolate, planes_of, read_clip, write_clip


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_without_a_gpu_both_probes_fail_and_software_takes_over(tmp_path):
    path, notices = write_clip(tmp_path / "in.mp4", pan(4, 256, 256), "libx265"), Notices()
    source = open_source(find_inputs(path), Settings(), notices)
    assert probe_nvdec(path, 0) is None
    assert len(list(source.frames(source.first, notices, gpu=0))) == 4
    assert plan_job(source, MP4, Settings(), (0,), notices).encoding.codec == "libx264"


@pytest.mark.parametrize(("pix_fmt", "as_nvdec"), [("yuv420p", "nv12"), ("yuv420p10le", "p010le")])
def test_software_takes_over_where_a_hardware_decoder_fails(pix_fmt, as_nvdec, tmp_path, monkeypatch):
    path, notices = write_clip(tmp_path / "in.mp4", 20, pix_fmt=pix_fmt, options={"g": "6"}), Notices()
    source, decode, runs = open_source(find_inputs(path), Settings(), notices), file_source.decode, []

    def fails_the_first_time(container, stream, packets, on_damage, threaded, hardware):
        runs.append(container)
        for count, (tick, frame) in enumerate(decode(container, stream, packets, on_damage, threaded)):
            if len(runs) == 1 and count == 15:
                on_damage(tick, "the hardware gave up")
            yield tick, frame.reformat(format=as_nvdec) if len(runs) == 1 else frame

    monkeypatch.setattr(file_source, "working_nvdec", lambda *_: "a decoder")
    monkeypatch.setattr(file_source, "decode", fails_the_first_time)
    for made, frame in zip(source.frames(source.first, notices, gpu=0), read_clip(path).frames, strict=True):
        assert all(map(np.array_equal, made.picture, planes_of(frame)))
    assert (len(runs), notices.by_topic) == (2, {})


@pytest.mark.parametrize(
    ("codec", "native"), [("libsvtav1", "av1"), ("libx265", "hevc"), ("libx264", "h264"), ("libvpx-vp9", "vp9")]
)
def test_nvdec_is_given_to_a_decoder_that_can_use_it(codec, native, tmp_path, monkeypatch):
    path, asked = write_clip(tmp_path / "in.mp4", pan(4, 64, 64), codec), []

    def in_software(name, mode, hardware):
        asked.append((name, hardware.allow_software_fallback))
        return av.Codec("libdav1d" if name == "av1" else name, mode).create()

    monkeypatch.setattr(av, "CodecContext", types.SimpleNamespace(create=in_software))
    assert probe_nvdec(path, 0) is not None
    assert asked == [(native, False)]
    assert av.Codec(native, "r").hardware_configs


def test_a_failing_nvdec_is_given_only_the_start_of_the_file(tmp_path, monkeypatch):
    path, given = write_clip(tmp_path / "in.mp4", pan(1, 32, 32) * 100), []

    def decodes_nothing(container, stream, packets, *_, hardware, **__):
        given.extend(packets if hardware else [])
        return iter(())

    monkeypatch.setattr(nvdec, "decode", decodes_nothing)
    assert probe_nvdec(path, 0) is None and 0 < len(given) <= 8


class Card:
    """Stands in for NVENC where a job is planned, as NVIDIA's support matrix and FFmpeg's messages describe it.

    It allows so many sessions at once. Like cards before the RTX 50, it takes no 4:2:2, and no H.264 beyond 8 bits.
    """

    def __init__(self, monkeypatch, sessions=8, encodes=True, errors=()):
        self.errors = errors
        self.open_sessions, self.limit, self.encodes = weakref.WeakSet(), sessions, encodes
        self.used = []
        real = Encoding.new_context
        monkeypatch.setattr(
            Encoding, "new_context", lambda it: RenderSession(self, real(it)) if "nvenc" in it.codec else real(it)
        )


class RenderSession:
    extradata = b"header"

    def __init__(self, card, context):
        self.card, self.name, self.options = card, context.name, context.options
        self.layout = layout_of(context.pix_fmt)
        self.known = {option.name for option in context.supported_options.private}

    def open(self):
        for error in self.card.errors:
            av.logging.log(av.logging.ERROR, self.name, error)
        is_too_deep = self.name == "h264_nvenc" and self.layout.depth > 8
        if self.card.errors or is_too_deep or self.layout.chroma_shift == (1, 0):
            raise av.FFmpegError(38, "Function not implemented")
        if len(self.card.open_sessions) >= self.card.limit:
            raise av.FFmpegError(12, "out of sessions")
        self.card.open_sessions.add(self)
        self.card.used.append(self.options.get("gpu"))
        self.options = {key: value for key, value in self.options.items() if key not in self.known}

    def encode(self, frame):
        if not self.card.encodes:
            raise av.FFmpegError(22, "invalid parameter")
        return []


def planned(path, cards=(0,), container=MP4, **options):
    notices, settings = Notices(quiet=True), check_options(options)
    job = plan_job(open_source(find_inputs(path), settings, notices), container, settings, cards, notices)
    return job.encoding, " ".join(notices.by_topic.values())


@pytest.mark.parametrize(
    ("options", "codec", "qp"),
    [
        ({}, "h264_nvenc", "18"),
        ({"codec": "av1_nvenc"}, "av1_nvenc", "80"),
        ({"codec": "av1_nvenc", "crf": 63}, "av1_nvenc", "252"),
    ],
)
def test_nvenc_codes_all_frames_alike_on_its_own_scale(options, codec, qp, tmp_path, monkeypatch):
    Card(monkeypatch)
    encoding, _ = planned(write_clip(tmp_path / "in.mp4", 2), **options)
    assert (encoding.codec, encoding.options["qp"]) == (codec, qp)
    assert (encoding.options["b_qfactor"], encoding.options["b_qoffset"]) == ("1", "0")
    known = av.Codec(codec, "w").create().supported_options
    assert set(encoding.options) <= {option.name for option in (*known.generic, *known.private)}


def test_nvenc_gets_only_what_it_keeps(tmp_path, monkeypatch):
    Card(monkeypatch)
    ten, twelve = (write_clip(tmp_path / f"{bits}.mkv", 2, "ffv1", f"yuv420p{bits}le") for bits in (10, 12))
    assert (planned(ten)[0].codec, planned(twelve)[0].codec) == ("hevc_nvenc", "libx265")
    encoding, notices = planned(twelve, codec="hevc_nvenc")
    assert (encoding.pixel_format, "converted 12 bits to 10" in notices) == ("p010le", True)

    centred = write_clip(tmp_path / "centred.mp4", 2, options={"chroma_sample_location": "center"})
    assert (planned(centred)[0].codec, planned(centred, container=MATROSKA)[0].codec) == ("libx264", "h264_nvenc")
    assert "dropped the chroma siting" in planned(centred, codec="h264_nvenc")[1]


@pytest.mark.parametrize(
    ("card", "codec", "notice"),
    [({}, "h264_nvenc", ""), ({"sessions": 2}, "libx264", "3 sessions"), ({"encodes": False}, "libx264", "invalid")],
)
def test_nvenc_is_tried_on_each_workers_card_at_once(card, codec, notice, tmp_path, monkeypatch):
    card = Card(monkeypatch, **card)
    encoding, notices = planned(write_clip(tmp_path / "in.mp4", 2), cards=(1, 0, 1))
    assert (encoding.codec, card.used[:2], notice in notices, bool(notices)) == (codec, ["1", "0"], True, bool(notice))
    assert "gpu" not in encoding.options


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "expected", "notice"),
    [
        ("hevc_nvenc", "yuv422p", "yuv444p", "4:2:2 to 4:4:4"),
        ("h264_nvenc", "yuv420p10le", "yuv420p", "10 bits to 8"),
        ("h264_nvenc", "yuv422p10le", "yuv444p", "10 bits to 8"),
    ],
)
def test_a_named_nvenc_gets_the_nearest_format_that_the_card_takes(
    codec, pix_fmt, expected, notice, tmp_path, monkeypatch
):
    Card(monkeypatch)
    encoding, notices = planned(write_clip(tmp_path / "in.mkv", 2, "ffv1", pix_fmt), codec=codec)
    assert (encoding.codec, encoding.pixel_format, notice in notices) == (codec, expected, True)


def test_nvenc_aims_at_the_quality_that_is_asked_for(tmp_path, monkeypatch):
    Card(monkeypatch)
    source, asked = write_clip(tmp_path / "in.mp4", 2), {"codec": "h264_nvenc", "encoder_options": {"cq": "25"}}
    options = planned(source, **asked)[0].options
    assert (options["rc"], options["cq"], "qp" in options) == ("vbr", "25", False)
    with pytest.raises(InputError, match="overrules cq"):
        planned(source, crf=20, **asked)


OLD_DRIVER = (
    "Driver does not support the required nvenc API version. Required: 13.0 Found: 12.2",
    "The minimum required Nvidia driver for nvenc is 570.0 or newer",
)


@pytest.mark.parametrize(("errors", "is_told"), [(OLD_DRIVER, True), (("No capable devices found",), False)])
def test_a_driver_that_is_too_old_for_nvenc_is_named(errors, is_told, tmp_path, monkeypatch):
    Card(monkeypatch, errors=errors)
    encoding, notices = planned(write_clip(tmp_path / "in.mp4", 2))
    assert (encoding.codec, "570.0 or newer" in notices, bool(notices)) == ("libx264", is_told, is_told)


def test_the_doctor_tries_nvenc_and_says_why_it_fails(tmp_path, monkeypatch):
    Card(monkeypatch, errors=OLD_DRIVER)
    with pytest.raises(NotAvailable, match=r"hevc_nvenc: .*570\.0 or newer"):
        SelfTest(tmp_path)._check_nvenc("cpu", "hevc")


def test_a_segmented_job_holds_no_idle_encoder(tmp_path):
    def encoders():
        return [it for it in gc.get_objects() if type(it) is av.VideoCodecContext and it.is_encoder]

    def count_encoders(_):
        counts.append(len(encoders()) - len(of_earlier_tests))

    source, counts = write_clip(tmp_path / "in.mp4", 2), []
    of_earlier_tests = encoders()
    interpolate(source, tmp_path / "out.mp4", segment_seconds=0.05, progress=count_encoders)
    assert max(counts) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["libx265", "libsvtav1"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_nvdec_gives_the_same_output_as_software(codec, pix_fmt, tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(30, 640, 360), codec, pix_fmt, options={"g": "8"})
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
