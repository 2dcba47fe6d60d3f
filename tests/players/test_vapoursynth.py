"""Under real VapourSynth and mpv, which .ci/players installs."""

import json
import os
import random
import re
import shutil
import socket
import subprocess
import zlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

vs = pytest.importorskip("vapoursynth")

import dain  # noqa: E402
from dain.cli import main  # noqa: E402
from dain.vapoursynth import interpolate  # noqa: E402
from tests.pipeline.doubles import CrossFade, Curved, pan, psnr  # noqa: E402
from tests.players.sources import clip_of, decoded, planes_of  # noqa: E402
from tests.video.clips import add_sound, write_clip  # noqa: E402

ROOT = Path(__file__).parent.parent.parent
TWO_SHOTS = [*pan(5), *pan(4, seed=1)]
LEVELS = [[np.full((8, 8), level, np.uint8)] for level in (40, 80, 120, 160)]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    vs.core.num_threads = 8


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def frames_of(clip):
    """VapourSynth's own `frames()` now and then spins for ever, on a callback that waits for the interpreter lock."""
    return map(clip.get_frame, range(clip.num_frames))


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def durations(clip):
    return [Fraction(frame.props["_DurationNum"], frame.props["_DurationDen"]) for frame in frames_of(clip)]


def levels(clip):
    return [int(np.asarray(frame[0])[0, 0]) for frame in frames_of(clip)]


@pytest.mark.parametrize(
    ("format", "pix_fmt", "properties", "tags", "options"),
    [
        ("YUV420P8", "yuv420p", {}, {}, {"factor": 3}),
        ("YUV420P10", "yuv420p10le", {"_Matrix": 9}, {"colorspace": 9}, {"fps": "60000/1001"}),
        ("YUV422P12", "yuv422p12le", {"_ColorRange": 0}, {"color_range": 2}, {"factor": 2.5, "curves": False}),
        ("YUV444P16", "yuv444p16le", {}, {}, {"fps": 10}),
        ("GRAY8", "gray", {}, {}, {"cuts": False}),
        ("RGB24", "bgr0", {}, {}, {}),
        ("RGB48", "gbrp16le", {}, {}, {}),
    ],
)
def test_frames_in_any_order_are_those_of_a_lossless_job(format, pix_fmt, properties, tags, options, tmp_path):
    write_clip(tmp_path / "in.mkv", TWO_SHOTS, "ffv1", pix_fmt, **tags)
    job = dain.interpolate_video(tmp_path / "in.mkv", tmp_path / "out.mkv", lossless=True, model=Curved(), **options)
    expected = decoded(job.output)
    source = clip_of(decoded(tmp_path / "in.mkv"), getattr(vs, format), properties=lambda _: properties)
    clip = interpolate(source, model=Curved(), **options)
    assert (len(clip), clip.fps, clip.format.id) == (len(expected), job.output_fps, source.format.id)
    order = random.Random(0).sample(range(len(clip)), len(clip))
    for number, request in [(number, clip.get_frame_async(number)) for number in order]:
        assert same(planes_of(request.result()), expected[number])
    assert set(durations(clip)) == {1 / clip.fps}


@pytest.mark.parametrize("format", ["RGBS", "RGBH", "YUV420PS", "YUV444PH", "GRAYS"])
def test_floats_keep_their_range(format):
    planes = [list(frame.transpose(2, 0, 1)) for frame in pan(2)]
    source = clip_of(planes, vs.RGB24).resize.Bilinear(format=getattr(vs, format), matrix=0 if "RGB" in format else 1)
    first, middle, second, _ = map(planes_of, frames_of(interpolate(source, model=CrossFade())))
    assert same(first, planes_of(source.get_frame(0)))
    for a, between, b in zip(first, middle, second, strict=True):
        assert np.abs(between - (a.astype(float) + b) / 2).max() < 1e-3


def test_playing_reads_and_encodes_each_frame_once_and_estimates_each_pair_once():
    model, reads = CrossFade(), []
    source = clip_of([[frame[..., 0]] for frame in pan(40)], vs.GRAY8, properties=lambda n: reads.append(n) or {})
    for _ in frames_of(interpolate(source, 4, model=model)):
        pass
    assert model.calls == {"encode": 40, "estimate": 39, "render": 117}
    assert sorted(reads) == list(range(40))


@pytest.mark.parametrize("mark", ["_SceneChangeNext", "_SceneChangePrev"])
def test_marks_decide_where_a_shot_ends_and_move_with_it(mark):
    marked = 1 if mark == "_SceneChangeNext" else 2
    source = clip_of(LEVELS, vs.GRAY8, properties=lambda n: {mark: int(n == marked)})
    clip = interpolate(source, model=CrossFade())
    assert levels(clip) == [40, 60, 80, 80, 120, 140, 160, 160]
    assert [n for n, frame in enumerate(frames_of(clip)) if frame.props[mark]] == [marked + 2]


def test_a_mark_of_zero_overrules_the_pictures():
    source = clip_of([[frame[..., 0]] for frame in TWO_SHOTS[4:6]], vs.GRAY8)
    for clip, is_held in ((source, True), (source.std.SetFrameProps(_SceneChangeNext=0), False)):
        first, middle = map(planes_of, frames_of(interpolate(clip, model=CrossFade())[:2]))
        assert same(first, middle) == is_held


def test_a_varying_rate_keeps_its_length_and_other_properties():
    lengths, starts = [40, 20, 60, 40], [0, 0.04, 0.06, 0.12]

    def properties(n):
        return {"_DurationNum": lengths[n], "_DurationDen": 1000, "_AbsoluteTime": float(starts[n]), "Own": n}

    source = clip_of(LEVELS, vs.GRAY8, (0, 1), properties)
    doubled = interpolate(source, model=CrossFade())
    assert (doubled.fps, [1000 * each for each in durations(doubled)]) == (0, [20, 20, 10, 10, 30, 30, 20, 20])
    assert [frame.props["Own"] for frame in frames_of(doubled)] == [0, 0, 1, 1, 2, 2, 3, 3]
    assert doubled.get_frame(5).props["_AbsoluteTime"] == pytest.approx(0.09)
    uneven = interpolate(source, fps=62.5, input_fps=25, model=CrossFade())
    assert [1000 * each for each in durations(uneven)] == [16, 16, 12, 8, 8, 24, 24, 20, 16, 16]


def test_alpha_moves_with_the_picture():
    alpha = clip_of(LEVELS, vs.GRAY8)
    source = vs.core.std.BlankClip(alpha, format=vs.YUV420P8).std.ClipToProp(alpha)
    assert levels(interpolate(source, cuts=False, model=CrossFade()).std.PropToClip())[:4] == [40, 60, 80, 100]


@pytest.mark.parametrize("top_first", [True, False])
def test_interlaced_frames_lose_their_combing_and_whole_ones_stay(top_first, caplog):
    shots = np.array(pan(16, step=3))[..., 0]
    woven = shots[::2].copy()
    woven[:, int(top_first) :: 2] = shots[1::2, int(top_first) :: 2]
    for frames, is_combed in ((shots[::2], False), (woven, True)):
        source = clip_of(frames[:, None], vs.GRAY8).std.SetFieldBased(1 + top_first)
        made = list(frames_of(interpolate(source, model=CrossFade())))
        assert not any(frame.props["_FieldBased"] for frame in made)
        found = np.array([planes_of(frame)[0] for frame in made[::2]])
        assert psnr(found, shots[::2]) > psnr(woven, shots[::2]) + 10 if is_combed else np.array_equal(found, frames)
        assert ("first field" in caplog.text) == is_combed


def test_the_matrix_is_read_from_the_property_that_mpv_sets():
    def middle(**properties):
        planes = [list(frame.transpose(2, 0, 1)) for frame in pan(2)]
        return planes_of(interpolate(clip_of(planes, vs.YUV444P8, properties=lambda _: properties)).get_frame(1))

    assert same(middle(_ColorSpace=9), middle(_Matrix=9)) and not same(middle(_ColorSpace=9), middle())


def test_linear_light_keeps_its_highlights():
    planes = [list(frame.transpose(2, 0, 1) / np.float32(16)) for frame in pan(2)]
    source = clip_of(planes, vs.RGBS, properties=lambda _: {"_Transfer": 8})
    middle = np.array(planes_of(interpolate(source, model=CrossFade()).get_frame(1)))
    assert middle.max() > 10 and (middle > np.min(planes, 0) - 1e-3).all() and (middle < np.max(planes, 0) + 1e-3).all()


@pytest.mark.parametrize(
    ("blank", "options", "message"),
    [
        ({"varsize": True}, {}, "size varies"),
        ({"varformat": True}, {}, "format or size varies"),
        ({"format": vs.GRAY32}, {}, "Gray32 is not supported"),
        ({"fpsnum": 0}, {"fps": 60}, "needs input_fps"),
        ({}, {"input_fps": 30}, "AssumeFPS"),
        ({}, {"factor": 2, "fps": 60}, "not both"),
        ({}, {"model": "no such model"}, "fast"),
    ],
)
def test_bad_input_is_refused_when_the_script_runs(blank, options, message):
    with pytest.raises(dain.InputError, match=message):
        interpolate(vs.core.std.BlankClip(**blank), **options)


@pytest.mark.slow
@needs("vspipe")
def test_vspipe_gives_the_frames_of_the_command_in_order_and_at_random(tmp_path):
    write_clip(tmp_path / "in.mkv", TWO_SHOTS, "ffv1")
    command = ["interpolate", str(tmp_path / "in.mkv"), "-o", str(tmp_path / "out.mkv"), "--fps", "60", "--lossless"]
    assert main(command) == 0
    expected = [b"".join(plane.tobytes() for plane in planes) for planes in decoded(tmp_path / "out.mkv")]
    order = random.Random(0).sample(range(len(expected)), len(expected))
    (tmp_path / "test.vpy").write_text(
        "import vapoursynth as vs, dain.vapoursynth\n"
        "from tests.players.sources import clip_of, decoded\n"
        "source = clip_of(decoded('in.mkv'), vs.YUV420P8)\n"
        "in_order, at_random = (dain.vapoursynth.interpolate(source, fps=60) for _ in range(2))\n"
        f"vs.core.std.Splice([in_order, *(at_random[number] for number in {order})]).set_output()\n"
    )
    piped = subprocess.run(["vspipe", "--requests", "6", "test.vpy", "-"], cwd=tmp_path, capture_output=True)
    assert piped.returncode == 0, piped.stderr
    assert piped.stdout == b"".join([*expected, *(expected[number] for number in order)])


class Mpv:
    """A headless player on a display of 48 Hz, which logs each frame that leaves the script."""

    def __init__(self, film, log):
        ours, theirs = socket.socketpair()
        ours.settimeout(120)
        script = str(ROOT / "examples" / "mpv.vpy")
        command = ["mpv", "--no-config", "--no-terminal", "--vo=null", "--vo-null-fps=48", "--ao=null", "--pause"]
        command += ["--keep-open", "--framedrop=no", "--hr-seek-framedrop=no", f"--log-file={log}"]
        command += [f"--vf=vapoursynth=file=%{len(script.encode())}%{script},lavfi=[showinfo]"]
        command += [f"--input-ipc-client=fd://{theirs.fileno()}", str(film)]
        self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        theirs.close()
        self._lines = ours.makefile("rw", encoding="utf-8")

    def until(self, **wanted):
        return next(message for message in map(json.loads, self._lines) if wanted.items() <= message.items())

    def ask(self, *command):
        print(json.dumps({"command": command}), file=self._lines, flush=True)
        return self.until(request_id=0).get("data")


@pytest.mark.slow
@pytest.mark.posix
@needs("mpv")
def test_mpv_plays_the_example_at_twice_its_rate_and_seeks_in_it(tmp_path):
    """The film is the example's first second at a small size, which keeps this quick on a CPU."""
    with av.open(str(ROOT / "examples" / "bunny.mp4")) as container:
        pictures = [frame.to_ndarray(width=96, height=54, format="rgb24") for frame in container.decode(video=0)][:24]
    film, log = tmp_path / "film.mp4", tmp_path / "mpv.log"
    write_clip(film, pictures, options={"g": "12", "sc_threshold": "0"}, tracks=add_sound)
    job = dain.interpolate_video(film, tmp_path / "out.mkv", lossless=True)
    sums = [zlib.adler32(b"".join(plane.tobytes() for plane in planes), 0) for planes in decoded(job.output)]

    mpv = Mpv(film, log)
    try:
        mpv.until(event="playback-restart")
        mpv.ask("observe_property", 1, "eof-reached")
        mpv.ask("set_property", "pause", False)
        mpv.until(name="eof-reached", data=True)
        mpv.ask("set_property", "pause", True)  # Or it would play on from where the seek lands.
        mpv.ask("seek", 0.6875, "absolute+exact")
        mpv.until(event="playback-restart")
        assert mpv.ask("get_property", "time-pos") == pytest.approx(0.6875, abs=1e-3)
        assert mpv.ask("get_property", "current-ao") == "null"
        mpv.ask("quit")
        assert mpv.process.wait(60) == 0
    finally:
        mpv.process.kill()

    shown = re.findall(r"showinfo.* pts_time:(\S+) .* checksum:(\w+) ", log.read_text(encoding="utf-8"))
    numbers = [48 * float(time) for time, _ in shown]
    assert numbers[:48] == pytest.approx(list(range(48)), abs=0.01)
    assert numbers[48:58] == pytest.approx(list(range(24, 34)), abs=0.01)
    # The first pair after the seek has no frame before it to bend its paths.
    expected = [*sums, sums[24], *sums[26:34]]
    assert [int(checksum, 16) for _, checksum in (*shown[:49], *shown[50:58])] == expected
