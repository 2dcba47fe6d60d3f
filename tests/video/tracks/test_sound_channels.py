"""Each channel has its own tone, which must come out of the speaker that the channel is named for."""

import contextlib
import random
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.pipeline.doubles import pan
from tests.video.clips import SAMPLE_RATE, add_pieces, interpolate, opened, read_sound, write_clip

LEVEL, LFE_HERTZ = 0.1, 100
LAYOUTS = [
    *("mono", "stereo", "2.1", "3.0", "3.0(back)", "3.1", "4.0", "quad", "quad(side)", "4.1", "5.0", "5.0(side)"),
    *("5.1", "5.1(side)", "6.0", "6.0(front)", "hexagonal", "6.1", "6.1(back)", "7.0", "7.1", "7.1(wide)", "5.1.2"),
    *("octagonal", "7.1.4", "hexadecagonal", "FL", "FL+FC+FR+BL+BR+LFE"),
]
SOURCES = [("mov", "pcm_s16le"), ("mov", "pcm_f32le"), ("mkv", "flac"), ("mkv", "wavpack"), ("mkv", "ac3")]
# Where a channel may be heard if its own speaker is not in the output.
STAND_INS = {
    **{"SL": [{"BL"}], "SR": [{"BR"}], "BL": [{"SL"}], "BR": [{"SR"}], "BC": [{"BL", "BR"}, {"SL", "SR"}]},
    **{name: [{"FL"}] for name in ("FLC", "TFL", "WL")},
    **{name: [{"FR"}] for name in ("FRC", "TFR", "WR")},
    **{"TFC": [{"FC"}], "TBL": [{"BL"}], "TBR": [{"BR"}], "TBC": [{"BL", "BR"}]},
}


def tones_of(layout):
    channels = av.AudioLayout(layout).channels
    return [LFE_HERTZ if channel.name == "LFE" else 400 + 100 * index for index, channel in enumerate(channels)]


def write_tones(path, codec, layout, level=LEVEL, options=None):
    def tracks(container):
        stream = container.add_stream(codec, SAMPLE_RATE, options, layout=layout)
        time = np.arange(SAMPLE_RATE * 3 // 10)[:, None] / SAMPLE_RATE
        samples = (level * np.sin(2 * np.pi * time * tones_of(layout))).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), 0
        return [*stream.encode(frame), *stream.encode(None)]

    return write_clip(path, 2, rate=6, tracks=tracks)


def listen(path, skip=0.1):
    """The layout, and a tenth of a second as (channels, samples)."""
    with opened(path) as container:
        frames = [frame for frame in container.decode(audio=0) if frame.time is not None]
    frames = [frame for frame in frames if frame.layout == frames[-1].layout]
    resampler = av.AudioResampler("flt")
    pieces = [piece.to_ndarray().reshape(piece.samples, -1) for frame in frames for piece in resampler.resample(frame)]
    return frames[0].layout, np.concatenate(pieces)[round(skip * SAMPLE_RATE) :][: SAMPLE_RATE // 10].T


def levels(samples, tones):
    """(tones, channels), as shares of the source's level."""
    window = np.hanning(samples.shape[1])
    spectrum = np.abs(np.fft.rfft(samples * window)) * 2 / window.sum() / LEVEL
    return np.array([spectrum[:, tone // 10 - 1 : tone // 10 + 2].max(axis=1) for tone in tones])


def check_places(layout, result):
    written, samples = listen(result.output)
    names, notices = [channel.name for channel in av.AudioLayout(layout).channels], " ".join(result.notices)
    speakers = [channel.name for channel in written.channels]
    if "NONE" in speakers:  # Matroska stores no layout for PCM, and players assume the usual one.
        usual = {1: "mono", 2: "stereo", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}.get(len(speakers))
        assert usual or "dropped the speaker positions" in notices
        speakers = [channel.name for channel in av.AudioLayout(usual or layout).channels]
    found = levels(samples, tones_of(layout))
    for name, row in zip(names, found, strict=True):
        heard = {speaker for speaker, level in zip(speakers, row, strict=True) if level > 0.15}
        assert heard in ([{name}] if name in speakers else STAND_INS[name]), f"{name} plays in {heard}"
        if name in speakers:
            assert row.max() == pytest.approx(1, abs=0.2), f"{name} changed its level"
    is_mixed = (found > 0.15).sum(axis=0).max() > 1 or (found > 0.15).sum(axis=1).max() > 1
    assert is_mixed == ("mixed" in notices), notices
    return is_mixed


@pytest.mark.parametrize("seed", range(len(LAYOUTS)))
def test_each_channel_comes_out_in_its_own_place(seed, tmp_path):
    rng, layout = random.Random(seed), LAYOUTS[seed]
    for suffix, codec in rng.sample(SOURCES, len(SOURCES)):
        with contextlib.suppress(av.FFmpegError, ValueError):  # Not every codec holds every layout.
            source = write_tones(tmp_path / f"in.{suffix}", codec, layout)
            if listen(source)[0] == av.AudioLayout(layout):
                break
    else:
        pytest.fail(f"no source holds {layout}")
    for output in ("webm", "mp4", "mkv", "mov"):
        options = rng.choice([{}, {"slow": 2}, {"slow": 2, "lossless": True}])
        is_mixed = check_places(layout, interpolate(source, tmp_path / f"out.{output}", **options))
        assert not (is_mixed and output in ("mkv", "mov")), "these can hold every layout"


@pytest.mark.parametrize(
    ("layout", "suffix", "written"),
    [
        *(("5.0", "webm", "5.0"), ("6.1", "webm", "6.1"), ("2.1", "webm", "5.1"), ("4.0", "webm", "6.1")),
        *(("2.1", "mp4", "5.1"), ("4.0", "mp4", "4.0"), ("hexadecagonal", "webm", "7.1"), ("6.1", "mp4", "7.1")),
    ],
)
def test_the_smallest_layout_that_has_every_speaker_is_chosen(layout, suffix, written, tmp_path):
    result = interpolate(write_tones(tmp_path / "in.mov", "pcm_s16le", layout), tmp_path / f"out.{suffix}")
    assert listen(result.output)[0].name == written
    assert check_places(layout, result) == (written == "7.1")


@pytest.mark.parametrize(
    ("name", "codec", "layout", "output"),
    [("in.mkv", "flac", "2.1", "out.mp4"), ("in.mov", "pcm_s16le", "quad", "out.mkv")],
)
def test_a_track_is_not_copied_into_a_container_that_would_relabel_it(name, codec, layout, output, tmp_path):
    assert not check_places(layout, interpolate(write_tones(tmp_path / name, codec, layout), tmp_path / output))


@pytest.mark.parametrize(("suffix", "count"), [("webm", 10), ("mp4", 8)])
def test_many_channels_with_no_names_are_all_heard(suffix, count, tmp_path):
    result = interpolate(write_tones(tmp_path / "in.mkv", "pcm_s16le", "10 channels"), tmp_path / f"out.{suffix}")
    found = levels(listen(result.output)[1], tones_of("10 channels"))
    assert (found.shape[1], "mixed" in result.notices[0]) == (count, count < 10)
    assert found.max(axis=1).min() > 0.6


@pytest.mark.parametrize("suffix", ["webm", "mkv", "mp4"])
def test_ambisonics_stay_ambisonics(suffix, tmp_path):
    source = write_tones(tmp_path / "in.mkv", "libopus", "ambisonic 1", options={"mapping_family": "2"})
    layout, samples = listen(interpolate(source, tmp_path / f"out.{suffix}", slow=2).output)
    assert layout.name == "ambisonic 1"
    assert levels(samples, tones_of(layout.name)).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_a_mix_does_not_clip(tmp_path):
    source = write_tones(tmp_path / "in.mov", "pcm_s16le", "hexadecagonal", level=0.9)
    assert 0.8 < np.abs(listen(interpolate(source, tmp_path / "out.mp4").output)[1]).max() < 1.1


@pytest.mark.parametrize("codec", ["aac", "ac3", "eac3"])
def test_a_broadcast_that_goes_from_stereo_to_surround_keeps_its_surround(codec, tmp_path):
    parts = [write_tones(tmp_path / f"{layout}.ts", codec, layout).read_bytes() for layout in ("stereo", "5.1")]
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    layout, samples = listen(interpolate(tmp_path / "in.ts", tmp_path / "out.webm").output, skip=0.45)
    assert layout.name == "5.1"
    assert levels(samples, tones_of("5.1")).argmax(axis=1).tolist() == list(range(6))


def write_ambisonic_box(path, codec, layout):
    """As 360° cameras do: an ordinary track, with an SA3D box."""
    count = av.AudioLayout(layout).nb_channels
    box = struct.pack(f">I4sxBI2xI{count}I", 20 + 4 * count, b"SA3D", 0x80 * (count == 6), 1, count, *range(count))
    content = write_tones(path, codec, layout).read_bytes()
    at = content.rindex(b"esds" if codec == "aac" else b"chan") - 4
    grown = bytearray(content[:at] + box + content[at:])
    starts = [content.rindex(name, 0, at) - 4 for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")]
    for start in (*starts, starts[-1] + 16):
        struct.pack_into(">I", grown, start, struct.unpack_from(">I", grown, start)[0] + len(box))
    path.write_bytes(grown)
    return path, box


@pytest.mark.parametrize("slow", [1, 2])
@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("in.mp4", "aac", "4.0"), ("in.mov", "pcm_s16le", "quad"), ("in.mov", "pcm_s16le", "6.0")],
)
def test_ambisonics_that_only_a_box_marks_stay_ambisonics(name, codec, layout, slow, tmp_path):
    source, box = write_ambisonic_box(tmp_path / name, codec, layout)
    tones = tones_of(layout)
    for suffix in ("mp4", "mov", "webm"):
        result = interpolate(source, tmp_path / f"out.{suffix}", slow=slow)
        written, samples = listen(result.output)
        assert written.name.startswith("ambisonic 1") if suffix == "webm" else box in result.output.read_bytes()
        assert levels(samples, tones).argmax(axis=1).tolist() == list(range(len(tones)))
        assert not any("dropped" in notice for notice in result.notices)


def mono_tracks(path, lengths):
    """Each has the same noise, and a tone of its own that would steer its grains elsewhere."""
    noise = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE)

    def tracks(container):
        streams, packets = [container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono") for _ in lengths], []
        for index, (stream, length) in enumerate(zip(streams, lengths, strict=True)):
            samples = noise + 0.2 * np.sin(np.arange(SAMPLE_RATE) * (0.02 + 0.013 * index))
            for start in range(0, round(length * SAMPLE_RATE), 2000):
                frame = av.AudioFrame.from_ndarray(
                    samples[None, start : start + 2000].astype(np.float32), "flt", "mono"
                )
                frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), start
                packets += stream.encode(frame)
        return packets

    return write_clip(path, pan(24, 256, 128, step=1), tracks=tracks)


@pytest.mark.parametrize(
    ("suffix", "lengths", "options"),
    [("mov", (1, 1), {}), ("mxf", (1, 1, 1), {}), ("mkv", (1, 1), {"start": 0.25, "end": 0.75}), ("mov", (1, 0.5), {})],
)
def test_mono_tracks_of_one_mix_stay_in_phase(suffix, lengths, options, tmp_path):
    result = interpolate(
        mono_tracks(tmp_path / "in.mov", lengths), tmp_path / f"out.{suffix}", slow=2, factor=1, **options
    )
    tracks = [read_sound(result.output, index).samples for index in range(len(lengths))]
    expected = [1] * 2 if options else [2 * length for length in lengths]
    assert [len(track) / SAMPLE_RATE for track in tracks] == pytest.approx(expected, abs=0.002)
    shared = len(tracks[-1]) - (0 if len(set(lengths)) == 1 else SAMPLE_RATE // 4)
    first, last = (np.diff(track[:shared], 2) for track in (tracks[0], tracks[-1]))  # The treble is all noise.
    assert min(np.corrcoef(first[part], last[part])[0, 1] for part in (slice(None), slice(-2000, None))) > 0.99


def test_sound_that_decodes_to_nothing_in_its_first_second_is_kept(tmp_path):
    def tracks(container):
        first, *others = add_pieces(container, "wmav2", [0], SAMPLE_RATE // 2, beep_at=0)
        for packet in others:
            packet.pts = packet.dts = packet.pts + 2 * SAMPLE_RATE
        return [first, *others]

    result = interpolate(write_clip(tmp_path / "in.wmv", 15, "wmv2", rate=5, tracks=tracks), tmp_path / "out.webm")
    assert read_sound(result.output).pitch == pytest.approx(440, abs=5)
