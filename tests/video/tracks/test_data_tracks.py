"""Timed metadata in MP4 and MOV, and MXF's ancillary data with its closed captions."""

import struct
from fractions import Fraction

import av
import pytest

from dain.media.formats import mp4
from tests.pipeline.doubles import pan
from tests.video.clips import add_sound, interpolate, opened, read_clip, write_clip
from tests.video.pipes import piped
from tests.video.tracks.test_closed_captions import SCRIPT, near, read_captions, with_parity, write_captioned

RATE, FRAMES = 25, 55
CUES = [(0.4, 0.96, "ONE!"), (1.2, 2, "TWO!")]
ASPECT_FLAG, TIMECODE = b"\x41\x05\x02\x44\x00", b"\x60\x60\x02\x10\x20"
# A phone's, which lists its keys, and that of a 360° camera's sensors, which is as short as an entry can be.
ENTRIES = [mp4.box(b"mebx", bytes(7), b"\1", mp4.box(b"keys", b"orientation" * 40)), mp4.box(b"camm", bytes(7), b"\1")]


def data_track(codec, contents, time_base, **labels):
    def add(container):
        stream, packets = container.add_data_stream(codec), list(map(av.Packet, contents))
        stream.metadata.update(labels)
        stream.time_base = time_base
        for tick, packet in enumerate(packets):
            packet.stream, packet.time_base, packet.pts, packet.dts, packet.duration = stream, time_base, tick, tick, 1
        return packets

    return add


def data_of(path):
    with opened(path) as container:
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in container.demux(data=0) if packet.size]


def with_metadata(path, entry=None, handler="GoPro MET", sample=b"one"):
    track = data_track("bin_data", [sample, b"two"], Fraction(1, 5), handler_name=handler)
    write_clip(path, 8, rate=20, tracks=track)
    if entry:
        with path.open("rb") as file:
            start, movie = mp4.read_movie(file)
        boxes = [mp4.Box(b"moov", 0, len(movie)), last := mp4.tracks(movie)[-1], *mp4.sample_entry(movie, last)]
        path.write_bytes(path.read_bytes()[:start] + mp4.replaced(movie, boxes, entry))
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mov"])
@pytest.mark.parametrize("entry", [None, *ENTRIES], ids=["gpmd", "mebx", "camm"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [({"slow": 2}, [(0, b"one"), (Fraction(2, 5), b"two")]), ({"start": 0.25}, [(0, b"two")])],
    ids=str,
)
def test_timed_metadata_is_kept_with_its_description(options, expected, entry, suffix, tmp_path):
    result = interpolate(with_metadata(tmp_path / "in.mp4", entry), tmp_path / f"out.{suffix}", **options)
    assert (data_of(result.output), result.notices) == (expected, ())
    with result.output.open("rb") as file:
        _, movie = mp4.read_movie(file)
    found = mp4.sample_entry(movie, mp4.tracks(movie)[-1])[-1]
    assert movie[found.start : found.end] == entry if entry else found.name == b"gpmd"


def test_matroska_has_no_place_for_timed_metadata(tmp_path):
    (notice,) = interpolate(with_metadata(tmp_path / "in.mp4"), tmp_path / "out.mkv").notices
    assert notice == "dropped data track 1 (bin_data), which cannot go into Matroska"


def test_an_index_of_the_old_file_goes_without_a_word(tmp_path):
    source = with_metadata(tmp_path / "in.mp4", mp4.box(b"fdsc", bytes(7), b"\1"), "GoPro SOS")
    result = interpolate(source, tmp_path / "out.mp4")
    assert (result.notices, b"GoPro SOS" in result.output.read_bytes()) == ((), False)


def ancillary_frame(*payloads):
    """As SMPTE 436M lists them: on line 9, in 8-bit luma samples, each padded to four bytes."""
    padded = [payload + bytes(-len(payload) % 4) for payload in payloads]
    headers = [struct.pack(">HBBHII", 9, 1, 4, len(a), len(b), 1) for a, b in zip(payloads, padded, strict=True)]
    return len(payloads).to_bytes(2) + b"".join(header + body for header, body in zip(headers, padded, strict=True))


def caption_packet(pair, number):
    """A caption distribution packet of SMPTE 334 at 25 frames a second, with its 24 triplets."""
    cc_data = b"\xfc" + with_parity(pair) + b"\xfd\x80\x80" + b"\xfa\0\0" * 22
    packet = b"\x96\x69\x55\x3f\x43" + number.to_bytes(2) + b"\x72\xf8" + cc_data + b"\x74" + number.to_bytes(2)
    return b"\x61\x01\x55" + packet + bytes([-sum(packet) % 256])


def write_broadcast_master(path, *others):
    pairs = {start + index: pair for start, run in SCRIPT.items() for index, pair in enumerate(run)}
    frames = [ancillary_frame(*others, caption_packet(pairs.get(n, b"\0\0"), n)) for n in range(FRAMES)]

    def tracks(container):
        sound = add_sound(container, "pcm_s16le", FRAMES / RATE)
        return sound + data_track("smpte_436m_anc", frames, Fraction(1, RATE))(container)

    return write_clip(path, pan(FRAMES, step=1), "mpeg2video", rate=RATE, options={"bf": "2"}, tracks=tracks)


@pytest.mark.parametrize("way", ["file", "pipe"])
def test_captions_are_read_from_ancillary_data(way, tmp_path):
    source = write_broadcast_master(tmp_path / "in.mxf", TIMECODE)
    result = interpolate(piped(source) if way == "pipe" else source, tmp_path / "out.mkv")
    assert (read_captions(result.output), result.notices) == (near(CUES), ())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, CUES),
        ({"fps": 48, "segment_seconds": 0.5}, CUES),
        ({"slow": 2, "codec": "mpeg2video"}, [(0.8, 1.92, "ONE!"), (2.4, 4, "TWO!")]),
        ({"start": 0.6, "end": 1.6}, [(0, 0.36, "ONE!"), (0.6, 1, "TWO!")]),
    ],
    ids=str,
)
def test_mxf_keeps_its_ancillary_data(options, expected, tmp_path):
    source = write_broadcast_master(tmp_path / "in.mxf", ASPECT_FLAG, TIMECODE)
    master = interpolate(source, tmp_path / "master.mxf", **options)
    frames = [content for _, content in data_of(master.output)]
    assert len(frames) == len(read_clip(master.output).frames) and not any("dropped" in text for text in master.notices)
    assert sum(ASPECT_FLAG in frame for frame in frames) == master.frames_in
    assert not any(TIMECODE in frame for frame in frames)
    result = interpolate(master.output, tmp_path / "out.mkv", factor=1, codec="h264")
    assert read_captions(result.output) == near(expected, slack=0.045)
    assert "dropped the ancillary data other than captions, which cannot go into Matroska" in result.notices


def test_captions_in_the_video_become_ancillary_data_beside_an_editing_codec(tmp_path):
    source = write_captioned(tmp_path / "in.mp4")
    master = interpolate(source, tmp_path / "master.mxf", fps=60)
    assert not any("caption" in notice for notice in master.notices)
    output = interpolate(master.output, tmp_path / "out.mp4", factor=1).output
    assert read_captions(output) == near(read_captions(source))


def test_a_cameras_timecode_in_its_metadata_is_counted_anew(tmp_path):
    """Sony's first sample has the hour, minute, second, drop-frame flag and frame at byte 13."""
    source = with_metadata(tmp_path / "in.mp4", mp4.box(b"rtmd", bytes(7), b"\1"), sample=bytes(13) + b"\1\2\3\0\4")
    result = interpolate(source, tmp_path / "out.mp4", start=0.05)
    with opened(result.output) as container:
        assert (container.streams.video[0].metadata["timecode"], result.notices) == ("01:02:03:10", ())
