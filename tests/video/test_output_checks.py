"""An output is proved before its first frame and read back after its last, and its stream is a valid one."""

import re

import av
import numpy as np
import pytest
from av.bitstream import BitStreamFilterContext

from dain import DainError, InputError
from dain.media.ffmpeg import captured_log
from dain.media.write.muxer import ContainerMuxer
from dain.media.write.sound.copied import CopiedSound
from tests.jobs.stories import varying
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import add_sound, everything, interpolate, names_in, opened, read_clip, write_clip
from tests.video.pictures.test_pictures import HDR10, mastering_data


def test_a_muxer_that_fails_only_as_it_closes_is_found_before_the_first_frame(tmp_path, monkeypatch):
    def fail(self):
        raise av.ArgumentError(22, "Invalid argument")

    monkeypatch.setattr(ContainerMuxer, "finish", fail)
    model = CrossFade()
    with pytest.raises(InputError, match="cannot write libx264 in MP4: Invalid argument"):
        interpolate(write_clip(tmp_path / "in.mp4"), tmp_path / "out.mp4", model=model)
    assert (model.calls, names_in(tmp_path)) == ({}, ["in.mp4"])


def stretched(packets):
    for packet in packets:
        packet.pts = packet.dts = round(packet.pts * 1.4)
        yield packet


def late(packets):
    for packet in packets:
        packet.pts = packet.dts = packet.pts + 300
        yield packet


def thinned(packets):
    return (packet for packet in packets if not 200 < packet.pts < 800)


@pytest.mark.parametrize(("fault", "words"), [(stretched, "ends at"), (late, "starts at"), (thinned, "packets")])
def test_sound_that_is_not_as_planned_is_an_error_that_keeps_the_work(fault, words, tmp_path, monkeypatch):
    source, convert = write_clip(tmp_path / "in.mkv", 24, tracks=everything), CopiedSound.convert
    with monkeypatch.context() as broken:
        broken.setattr(CopiedSound, "convert", lambda self, packet: fault(convert(self, packet)))
        with pytest.raises(DainError, match=rf"not as planned: audio track 1 [^;]*{words}.* kept as .*finished\.mkv"):
            interpolate(source, tmp_path / "out.mkv", segment_seconds=0.5)
    assert len(read_clip(tmp_path / "out.mkv.dain-job/finished.mkv").frames) == 48
    assert not (tmp_path / "out.mkv").exists()
    assert interpolate(source, tmp_path / "out.mkv", segment_seconds=0.5).segments_resumed >= 2
    assert names_in(tmp_path) == ["in.mkv", "out.mkv"]


@pytest.mark.parametrize("suffix", ["mp4", "gif", "y4m"])
def test_a_lost_frame_is_never_published(suffix, tmp_path, monkeypatch):
    write = ContainerMuxer.write

    def loses_one(self, packet):
        self.seen = getattr(self, "seen", 0) + 1
        if self.seen != 5:
            write(self, packet)

    monkeypatch.setattr(ContainerMuxer, "write", loses_one)
    with pytest.raises(DainError, match="the video has 15 packets, not 16"):
        interpolate(write_clip(tmp_path / "in.mp4", tracks=add_sound), tmp_path / f"out.{suffix}")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("factor", [1, 2])
def test_hevc_of_one_or_two_frames_has_valid_times(factor, suffix, tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(1, 64, 64), rate=25)
    for run in range(3):
        made = read_clip(interpolate(source, tmp_path / f"{run}.{suffix}", codec="hevc", factor=factor).output)
        assert (made.seconds, float(made.end)) == ([0, 0.02][:factor], 0.04)


def test_reordered_frames_at_a_varying_rate_pass_the_check(tmp_path):
    result = interpolate(varying(tmp_path / "in.mkv"), tmp_path / "out.mp4", encoder_options={"bf": "3"})
    assert len(read_clip(result.output).frames) == 96


def idr_ids(path):
    """For each packet, the ids of its IDR slices, as FFmpeg's own parser reads them."""
    with opened(path) as container:
        parser = BitStreamFilterContext("trace_headers", container.streams.video[0])
        for packet in (packet for packet in container.demux(video=0) if packet.size):
            with captured_log(av.logging.INFO) as log:
                parser.filter(packet)
            yield set(re.findall(r"idr_pic_id +[01]+ = (\d+)", "".join(line[2] for line in log)))


@pytest.mark.parametrize(
    "options", [{}, {"encoder_options": {"g": "1", "slices": "3", "coder": "cavlc"}}, {"lossless": True}], ids=str
)
def test_idr_frames_that_meet_at_a_segments_edge_differ_in_their_id(options, tmp_path):
    source = write_clip(tmp_path / "in.mp4", 6, rate=25)
    joined = interpolate(source, tmp_path / "out.mp4", factor=1, segment_seconds=0.04, **options).output
    ids = list(idr_ids(joined))
    assert [len(found) for found in ids] == [1] * 6
    assert all(map(set.isdisjoint, ids, ids[1:]))
    for index, samples in enumerate(read_clip(joined).samples):
        part = {"start_frame": index + 1, "end_frame": index + 1}
        alone = interpolate(source, tmp_path / f"{index}.mp4", factor=1, **part, **options).output
        assert np.array_equal(samples, read_clip(alone).samples[0])


@pytest.mark.parametrize(
    ("output", "codec"), [("out.mp4", None), ("out.mkv", None), ("out.mkv", "ffv1"), ("out.mov", "prores")]
)
def test_hdr10_data_is_in_the_container_too(output, codec, tmp_path):
    tags = {"colorspace": 9, "color_range": 1, "color_primaries": 9, "color_trc": 16}
    source = write_clip(
        tmp_path / "in.ts", pan(3, 64, 64), "libx265", "yuv420p10le", options={"x265-params": HDR10}, **tags
    )
    result = interpolate(source, tmp_path / output, codec=codec)
    with opened(result.output) as container, captured_log(av.logging.INFO):
        description = container.dumps_format()
    assert "max_luminance=1000.0" in description and "MaxCLL=1000, MaxFALL=400" in description
    assert not any("HDR10" in notice for notice in result.notices)
    # FFV1 and ProRes have it nowhere else, so this reads it from the container alone.
    again = interpolate(result.output, tmp_path / "again.mp4").output
    expected = mastering_data(read_clip(source).frames[0])
    assert mastering_data(read_clip(again).frames[0]) == pytest.approx(expected, abs=1e-4)


def test_dnxhd_takes_any_size_and_lists_its_profiles_when_one_does_not_fit(tmp_path):
    source = write_clip(tmp_path / "in.mp4", pan(2, 256, 128))
    assert read_clip(interpolate(source, tmp_path / "out.mov", codec="dnxhd").output).codec == "dnxhd"
    with pytest.raises(InputError, match=r"Valid DNxHD profiles: .*1920x1080p"):
        interpolate(source, tmp_path / "old.mov", codec="dnxhd", encoder_options={"profile": "dnxhd"})
