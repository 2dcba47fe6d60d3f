"""Sound stays in sync whatever its packets are like, and what cannot be kept is known before the first frame."""

import numpy as np
import pytest

from dain import InputError
from dain.media.write.sound.encoded import EncodedSound
from tests.pipeline.doubles import CrossFade
from tests.video.clips import (
    SAMPLE_RATE,
    add_pieces,
    add_sound,
    add_subtitles,
    interpolate,
    names_in,
    opened,
    read_clip,
    read_cues,
    read_sound,
    sound_packets,
    write_clip,
)


def lag(path):
    return read_sound(path).onset - read_clip(path).seconds[0]


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "webm"])
def test_packets_shorter_than_a_tick_stay_in_sync(suffix, tmp_path):
    def short_packets(container):
        return add_pieces(container, "pcm_s16le", range(0, SAMPLE_RATE, 40), 40, beep_at=0.9)

    source = write_clip(tmp_path / "in.mkv", 5, rate=5, tracks=short_packets)
    output = interpolate(source, tmp_path / f"out.{suffix}").output
    with opened(output) as container:
        last = max(float(packet.pts * packet.time_base) for packet in container.demux(audio=0) if packet.size)
    assert (lag(output), last) == (pytest.approx(0.9, abs=0.003), pytest.approx(1, abs=0.03))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_pcm_that_states_no_order_of_channels_is_kept(suffix, tmp_path):
    def stereo(container):
        return add_pieces(container, "pcm_s16le", range(0, 24000, 1000), 1000, beep_at=0.25, layout="stereo")

    source = write_clip(tmp_path / "in.avi", 12, "mpeg4", tracks=stereo)
    with opened(source) as container:
        assert container.streams.audio[0].codec_context.layout.name == "2 channels"
    output = interpolate(source, tmp_path / f"out.{suffix}").output
    assert lag(output) == pytest.approx(0.25, abs=0.003)
    assert suffix in ("webm", "mp4") or b"".join(sound_packets(output)) == b"".join(sound_packets(source))


@pytest.mark.parametrize("gap", [0.03, 0.5, 40])
@pytest.mark.parametrize("suffix", ["webm", "mov"])
def test_a_gap_becomes_silence_where_samples_are_counted(suffix, gap, tmp_path):
    resumes = 9600 + round(gap * SAMPLE_RATE)
    starts, beep_at = [*range(0, 9600, 480), *range(resumes, resumes + 19200, 480)], gap + 0.5
    source = write_clip(
        tmp_path / "in.mkv", int(gap) + 2, rate=1, tracks=lambda c: add_pieces(c, "pcm_s16le", starts, 480, beep_at)
    )
    output = interpolate(source, tmp_path / f"out.{suffix}").output
    assert lag(output) == pytest.approx(beep_at, abs=0.003)
    if suffix == "webm":  # The silence lies between the pictures of its time, not after them.
        with opened(output) as container:
            times = [float(packet.pts * packet.time_base) for packet in container.demux() if packet.size]
        assert (np.maximum.accumulate(times) - times).max() < 1


@pytest.mark.parametrize("part", [{"start": 1}, {"end": 2}, {"start": 1, "end": 2}, {"start": 2, "slow": 2}], ids=str)
def test_a_part_may_start_and_end_inside_a_gap(part, tmp_path):
    starts = [*range(0, 24000, 480), *range(144000, 192000, 480)]
    source = write_clip(tmp_path / "in.mkv", 20, rate=5, tracks=lambda c: add_pieces(c, "pcm_s16le", starts, 480, 3.5))
    result = interpolate(source, tmp_path / "out.webm", **part)
    assert result.duration_seconds == (part.get("end", 4) - part.get("start", 0)) * part.get("slow", 1)
    if "end" not in part:
        assert lag(result.output) == pytest.approx((3.5 - part["start"]) * part.get("slow", 1), abs=0.035)


@pytest.mark.parametrize("wander", [lambda index: 30 * (index // 16 % 2), lambda index: index * 7919 % 41 - 20])
@pytest.mark.parametrize("suffix", ["webm", "mov"])
def test_times_that_only_wander_leave_the_sound_unbroken(suffix, wander, tmp_path):
    def wandering(container):
        packets = add_pieces(container, "pcm_s16le", range(0, 144000, 2400), 2400, beep_at=0)
        for index, packet in enumerate(packets[1:], 1):
            packet.pts = packet.dts = packet.pts + wander(index) * SAMPLE_RATE // 1000
        return packets

    source = write_clip(tmp_path / "in.mkv", 3, rate=1, tracks=wandering)
    samples = read_sound(interpolate(source, tmp_path / f"out.{suffix}").output).samples
    assert len(samples) == pytest.approx(144000, abs=10)
    assert np.abs(samples[960:-960] - read_sound(source).samples[960 : len(samples) - 960]).max() < 0.1


@pytest.mark.parametrize(("lossless", "expected"), [(False, "aac"), (True, "flac")])
@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_f32le"])
def test_pcm_becomes_a_codec_that_players_know_in_mp4(codec, lossless, expected, tmp_path):
    source = write_clip(tmp_path / "in.mov", 2, tracks=lambda c: add_sound(c, codec, 0.2))
    result = interpolate(source, tmp_path / "out.mp4", lossless=lossless)
    with opened(result.output) as container:
        assert container.streams.audio[0].codec_context.name == expected
    assert result.notices[0].startswith(f"converted audio track 1 ({codec}) to {expected}, because few players")


@pytest.mark.parametrize("drift", [0.002, -0.002])
def test_a_clock_that_drifts_is_followed_without_a_click(drift, tmp_path):
    def drifting(container):
        packets = add_pieces(container, "pcm_s16le", range(0, 20 * SAMPLE_RATE, 2400), 2400, beep_at=0)
        for packet in packets:
            packet.pts = packet.dts = round(packet.pts * (1 + drift))
        return packets

    source = write_clip(tmp_path / "in.mkv", 20, rate=1, tracks=drifting)
    samples = read_sound(interpolate(source, tmp_path / "out.mov").output).samples
    assert len(samples) / SAMPLE_RATE == pytest.approx(20 * (1 + drift), abs=0.012)
    assert np.abs(np.diff(samples[:-100], 2)).max() < 0.01


def test_a_gap_is_filled_piece_by_piece(tmp_path, monkeypatch):
    starts, lengths, append = [0, 30 * SAMPLE_RATE], [], EncodedSound._append
    monkeypatch.setattr(
        EncodedSound, "_append", lambda self, frame: lengths.append(frame.samples) or append(self, frame)
    )
    source = write_clip(tmp_path / "in.mkv", 2, tracks=lambda c: add_pieces(c, "pcm_s16le", starts, 480, 0))
    interpolate(source, tmp_path / "out.mov")
    assert max(lengths) < SAMPLE_RATE < 30 * SAMPLE_RATE < sum(lengths)


def test_a_last_packet_that_states_no_length_is_heard(tmp_path):
    source = write_clip(tmp_path / "in.mkv", 24, tracks=lambda c: [no_length(p) for p in add_sound(c, "alac")])
    assert len(read_sound(interpolate(source, tmp_path / "out.mov").output).samples) == SAMPLE_RATE


def no_length(packet):
    packet.duration = 0
    return packet


def test_sound_that_overlaps_itself_does_not_lag(tmp_path):
    starts = [*range(0, 14400, 4800), *range(12000, 48000, 4800)]
    source = write_clip(tmp_path / "in.mkv", 24, tracks=lambda c: add_pieces(c, "pcm_s16le", starts, 4800, 0.95))
    assert lag(interpolate(source, tmp_path / "out.webm").output) == pytest.approx(0.95, abs=0.003)


def test_converted_sound_whose_first_frames_have_no_time_is_in_sync(tmp_path, monkeypatch):
    source = write_clip(tmp_path / "in.ts", 24, tracks=lambda c: add_sound(c, "mp2", 0.7, start=0.3, beep_at=0.6))
    convert = EncodedSound.convert

    def without_the_first_times(self, packet):
        self.seen = getattr(self, "seen", 0) + 1
        if self.seen <= 3:
            packet.pts = packet.dts = None
        return convert(self, packet)

    monkeypatch.setattr(EncodedSound, "convert", without_the_first_times)
    assert lag(interpolate(source, tmp_path / "out.webm").output) == pytest.approx(lag(source), abs=0.003)


def test_broadcast_aac_that_changes_its_channels_is_heard_to_its_end(tmp_path):
    def recording(layout):
        def sound(container):
            return add_pieces(container, "aac", range(0, 48000, 4800), 4800, beep_at=0, layout=layout)

        return write_clip(tmp_path / f"{layout}.ts", 25, rate=25, tracks=sound).read_bytes()

    (tmp_path / "in.ts").write_bytes(recording("stereo") + recording("5.1"))
    result = interpolate(tmp_path / "in.ts", tmp_path / "out.mp4")
    sound = read_sound(result.output)
    assert (sound.end, "channels change" in result.notices[-1]) == (pytest.approx(2.02, abs=0.04), True)
    assert np.abs(sound.samples[-9600:-4800]).max() > 0.2


def test_wma_is_in_sync(tmp_path):
    def wma(container):
        return add_pieces(container, "wmav2", range(14400, 48000, 4800), 4800, beep_at=0.6)

    source = write_clip(tmp_path / "in.wmv", 24, "wmv2", tracks=wma)
    with opened(source) as container:
        frames = list(container.decode(audio=0))
    timed = next(frame for frame in frames if frame.pts is not None and np.abs(frame.to_ndarray()).max() > 0.2)
    onset = timed.time + np.argmax(np.abs(timed.to_ndarray()[0]) > 0.2) / SAMPLE_RATE - read_clip(source).seconds[0]
    assert lag(interpolate(source, tmp_path / "out.mp4").output) == pytest.approx(onset, abs=0.005)


def unknown_codec(path, **options):
    content = write_clip(path, **options).read_bytes()
    at = content.rindex(b"A_AC3")
    path.write_bytes(content[:at] + b"A_XYZ" + content[at + 5 :])
    return path


@pytest.mark.parametrize("kind", ["scrambled", "unknown"])
def test_sound_that_cannot_be_decoded_is_an_error_before_the_first_frame(kind, tmp_path):
    model = CrossFade()
    if kind == "scrambled":
        source = write_clip(tmp_path / "in.mkv", tracks=lambda c: [noise(packet) for packet in add_sound(c, "flac")])
    else:
        source = unknown_codec(tmp_path / "in.mkv", tracks=lambda c: add_sound(c, "ac3"))
    with pytest.raises(InputError, match=r"cannot keep the sound .* audio track 1"):
        interpolate(source, tmp_path / "out.webm", model=model)
    assert (model.calls, names_in(tmp_path)) == ({}, ["in.mkv"])
    (notice,) = interpolate(source, tmp_path / "out.webm", allow_damage=True).notices
    assert notice.startswith("dropped audio track 1")


def noise(packet):
    packet.update(b"U" * packet.size)
    return packet


def test_a_second_track_in_an_unknown_codec_is_dropped_with_a_notice(tmp_path):
    source = unknown_codec(tmp_path / "in.mkv", tracks=lambda c: add_sound(c) + add_sound(c, "ac3"))
    result = interpolate(source, tmp_path / "out.mp4")
    assert result.notices == ("dropped audio track 2, whose codec is not known here",)
    assert sound_packets(result.output) == sound_packets(source)


def test_no_nan_reaches_the_sound_encoder(tmp_path):
    def poisoned(container):
        return add_pieces(container, "pcm_f32le", range(0, 24000, 4800), 4800, beep_at=0, poison=True)

    result = interpolate(write_clip(tmp_path / "in.mkv", 12, tracks=poisoned), tmp_path / "out.webm")
    sound = read_sound(result.output)
    assert (len(result.notices), sound.pitch) == (1, pytest.approx(440, abs=3))
    assert np.abs(sound.samples[-2400:-480]).max() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        ([(200, 900, "A"), (200, 900, "B")], [(200, 900, "A\nB")]),
        ([(0, 600, "A"), (300, 900, "B")], [(0, 300, "A"), (300, 600, "A\nB"), (600, 900, "B")]),
        (
            [(1000, 39000, "Sign"), (2000, 3000, "A"), (30000, 31000, "B")],
            [
                *((1000, 2000, "Sign"), (2000, 3000, "Sign\nA"), (3000, 30000, "Sign")),
                *((30000, 31000, "Sign\nB"), (31000, 39000, "Sign")),
            ],
        ),
    ],
)
@pytest.mark.parametrize("codec", ["subrip", "ass"])
def test_cues_that_overlap_all_show_in_mp4(codec, cues, expected, tmp_path):
    source = write_clip(tmp_path / "in.mkv", 40, rate=1, tracks=lambda c: add_subtitles(c, codec, cues))
    assert read_cues(interpolate(source, tmp_path / "out.mp4").output) == expected


@pytest.mark.parametrize("suffix", ["webm", "mp4"])
def test_cues_with_little_or_no_text_are_no_fault(suffix, tmp_path):
    cues = [(0, 100, r"Hi\N"), (100, 200, r"\N"), (200, 200, "None"), (300, 400, r"{\pos(1,1)}"), (500, 600, "Last")]
    source = write_clip(tmp_path / "in.mkv", 24, tracks=lambda c: add_subtitles(c, "ass", cues))
    assert read_cues(interpolate(source, tmp_path / f"out.{suffix}").output)[-1] == (500, 600, "Last")
