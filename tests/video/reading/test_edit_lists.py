"""MP4 and MOV that were trimmed or cut together without encoding, as QuickTime and phones do."""

import struct

import numpy as np
import pytest

from dain import InputError
from dain.media.formats import mp4
from tests.video import pipes
from tests.video.clips import add_sound, interpolate, opened, read_clip, read_sound, write_clip

BEEP = 25  # The frame with which the tone starts.


@pytest.mark.parametrize("way", ["file", "part", "pipe"])
def test_an_edit_list_over_negative_offsets_keeps_the_sound_in_sync(way, tmp_path):
    """As a phone trims a clip: the list hides the first frames, and the rest have offsets below 0."""

    def sound(container):
        container.container_options["movflags"] = "negative_cts_offsets+faststart"
        return add_sound(container, "flac", beep_at=0.5)

    source = write_clip(tmp_path / "in.mp4", 12, rate=10, options={"x264-params": "b-adapt=0"}, tracks=sound)
    whole, content = read_clip(source).samples, bytearray(source.read_bytes())
    (step,) = struct.unpack_from(">i", content, content.index(b"stts") + 16)
    offsets = np.ndarray((content[content.index(b"ctts") + 11], 2), ">i4", content, content.index(b"ctts") + 12)
    offsets[:, 1] -= 3 * step
    struct.pack_into(">i", content, content.index(b"elst") + 16, 2 * step)
    source.write_bytes(content)
    assert read_clip(source).times[0] < 0
    given, skipped = pipes.piped(source) if way == "pipe" else source, 2 * (way == "part")
    output = interpolate(given, tmp_path / "out.mkv", lossless=True, slow=2, start=skipped / 10 or None).output
    made = read_clip(output)
    assert np.array_equal(made.samples[::2], whole[5 + skipped :])
    assert made.times[0] == 0 and read_sound(output).onset == pytest.approx(1 - skipped / 5, abs=0.03)


def edited(path, edits, codec="libx264", rate=1):
    """Each edit is its first frame, or None for a pause, and its count of frames. Returns all 40 frames' samples."""
    options = {"g": "10"} | ({"x264-params": "b-adapt=0:scenecut=0"} if codec == "libx264" else {})
    greys = [np.full((32, 32, 3), 20 + 5 * number, np.uint8) for number in range(40)]

    def sound(container):
        container.container_options["movie_timescale"] = "1000"
        return add_sound(container, "aac", 4, beep_at=BEEP / 10)

    write_clip(path, greys, codec, rate=10, options=options, tracks=sound)
    whole = read_clip(path).samples
    for index in (0, 1):
        with path.open("rb") as file:
            at, movie = mp4.read_movie(file)
        track = mp4.tracks(movie)[index]
        boxes, clock = mp4.descend(movie, track, b"edts", b"elst"), mp4.descend(movie, track, b"mdia", b"mdhd")[-1]
        ((scale,), (zero,)) = (struct.unpack_from(">i", movie, box.body + 12) for box in (clock, boxes[-1]))
        entries = [
            struct.pack(">Iii", 100 * count, -1 if first is None else zero + first * scale // 10, int(rate * 2**16))
            for first, count in edits
        ]
        new = mp4.full_box(b"elst", len(entries).to_bytes(4), *entries)
        whole_movie = mp4.Box(b"moov", 0, len(movie))
        path.write_bytes(path.read_bytes()[:at] + mp4.replaced(movie, [whole_movie, track, *boxes], new))
    return whole


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("segment_seconds", [None, 0.3])
@pytest.mark.parametrize(
    "edits",
    [
        *([(0, 7), (23, 10)], [(3, 5), (22, 6)], [(22, 6), (3, 5)], [(0, 12), (13, 3), (17, 12)]),
        *([(None, 5), (22, 8)], [(0, 5), (None, 5), (22, 8)], [(22, 8), (None, 30), (5, 4)]),
    ],
    ids=str,
)
def test_each_edit_shows_its_frames_in_sync(edits, segment_seconds, codec, tmp_path):
    whole = edited(source := tmp_path / "in.mov", edits, codec)
    shown = [None if first is None else first + step for first, count in edits for step in range(count)]
    shown = shown[edits[0][1] :] if edits[0][0] is None else shown
    result = interpolate(source, tmp_path / "out.mp4", lossless=True, factor=1, segment_seconds=segment_seconds)
    made = read_clip(result.output)
    assert np.array_equal(made.samples, whole[[number for number in shown if number is not None]])
    assert made.seconds == pytest.approx([at / 10 for at, number in enumerate(shown) if number is not None])
    assert (result.duration_seconds, result.notices) == (pytest.approx(len(shown) / 10), ())
    with opened(result.output) as container:
        loud = [frame.time for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.2]
    assert loud[0] == pytest.approx(shown.index(BEEP) / 10, abs=0.03)
    assert len(loud) * 1024 / 48000 == pytest.approx(sum((number or 0) >= BEEP for number in shown) / 10, abs=0.07)


def test_edits_that_change_the_speed_are_refused(tmp_path):
    edited(source := tmp_path / "in.mov", [(0, 10), (20, 20)], rate=0.5)
    with pytest.raises(InputError, match="edit list that changes its speed"):
        interpolate(source, tmp_path / "out.mp4")
