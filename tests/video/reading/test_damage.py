import contextlib
import os
import random
import socket
import time

import numpy as np
import pytest

from dain import DainError, InputError
from tests.pipeline.doubles import CrossFade
from tests.video.clips import add_sound, everything, interpolate, names_in, opened, read_clip, write_clip

FRAMES = 25
SEEDS = int(os.environ.get("DAIN_DAMAGE_SEEDS", "12"))


def streamable(container):
    container.container_options["movflags"] = "+faststart"
    return add_sound(container)


RECIPES = {
    "mp4": {"tracks": streamable},
    "mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le", "tracks": streamable},
    "mkv": {"tracks": everything, "options": {"g": "6"}},
    "webm": {"codec": "libvpx-vp9", "options": {"g": "6", "cpu-used": "8"}},
    "avi": {"codec": "mpeg4", "tracks": lambda container: add_sound(container, "mp3")},
    "ts": {"tracks": add_sound, "options": {"g": "6"}},
    "gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "y4m": {"codec": "rawvideo"},
}


@pytest.fixture(scope="module", params=RECIPES)
def whole(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / f"whole.{request.param}"
    return write_clip(path, FRAMES, rate=25, **RECIPES[request.param])


def variant(whole, folder, content):
    path = folder / f"in{whole.suffix}"
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("share", [0.6, 0.9])
def test_a_truncated_file_fails_before_any_frame_is_computed(whole, share, tmp_path):
    content, model = whole.read_bytes(), CrossFade()
    source = variant(whole, tmp_path, content[: int(len(content) * share)])
    with pytest.raises(InputError, match=r"truncated or damaged at 0:00:0"):
        interpolate(source, tmp_path / "out.mp4", model=model)
    assert (names_in(tmp_path), model.calls) == ([source.name], {})

    salvaged = interpolate(source, tmp_path / "out.mp4", allow_damage=True)
    assert any("truncated or damaged" in notice for notice in salvaged.notices)
    assert 0 < salvaged.frames_in <= FRAMES
    assert interpolate(source, tmp_path / "start.mp4", end=0.1).frames_out > 0


# The further seeds are ones that once got past the checks.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS), 63, 82, 165, 212}))
def test_damaged_bytes_never_give_a_silent_short_output(whole, seed, tmp_path):
    rng, content = random.Random(seed), bytearray(whole.read_bytes())
    for _ in range(rng.choice([1, 4, 30])):
        at, length = rng.randrange(len(content)), rng.choice([1, 1, 8, 200])
        content[at : at + length] = rng.randbytes(length)
    source, started = variant(whole, tmp_path, content), time.monotonic()
    try:
        result = interpolate(source, tmp_path / "out.mp4")
    except DainError:
        assert names_in(tmp_path) == [source.name]
    else:
        made = read_clip(result.output)
        assert len(made.frames) == result.frames_out
        assert result.frames_out == 2 * FRAMES or result.notices
    assert time.monotonic() - started < 20


def test_a_recording_that_starts_between_keyframes_is_no_damage(tmp_path):
    whole = write_clip(tmp_path / "whole.ts", 24, rate=25, options={"g": "8", "bf": "0"})
    with opened(whole) as container:
        third = [packet.pos for packet in container.demux()][3]
    content = whole.read_bytes()
    result = interpolate(
        variant(whole, tmp_path, content[: 3 * 188] + content[third:]), tmp_path / "out.mp4", lossless=True
    )
    assert np.array_equal(read_clip(result.output).samples[::2], read_clip(whole).samples[8:])
    assert ["starts with 5 frames that do not decode" in notice for notice in result.notices] == [True]


def test_an_input_that_changes_during_the_job_is_noticed(tmp_path):
    source = write_clip(tmp_path / "in.mp4")
    with pytest.raises(InputError, match="changed while"):
        interpolate(source, tmp_path / "out.mp4", progress=lambda _: source.touch())
    assert names_in(tmp_path) == ["in.mp4"]


@pytest.mark.parametrize("size", ["W16385 H16", "W16 H20000", "W100000 H100000"])
def test_a_huge_frame_is_refused_from_its_header(size, tmp_path):
    source = tmp_path / "in.y4m"
    source.write_bytes(f"YUV4MPEG2 {size} F25:1 Ip C420\nFRAME\n".encode() + bytes(100))
    with pytest.raises(InputError, match="16384 pixels a side"):
        interpolate(source, tmp_path / "out.mp4")


PLAYLISTS = {
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{address}/a.ts\n#EXT-X-ENDLIST\n",
    "disguised.mp4": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{address}/a.ts\n#EXT-X-ENDLIST\n",
    "concat.mkv": "ffconcat version 1.0\nfile http://{address}/a.ts\n",
}


@pytest.mark.parametrize("name", [*PLAYLISTS, "url"])
def test_opening_an_input_never_reaches_the_network(name, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        source = f"http://{address}/a.ts" if name == "url" else tmp_path / name
        if name != "url":
            source.write_text(PLAYLISTS[name].format(address=address))
        with pytest.raises(InputError, match=r"playlist|not a video|only local files"):
            interpolate(source, tmp_path / "out.mp4")
        server.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            server.accept()
            pytest.fail("the input opened a connection")
