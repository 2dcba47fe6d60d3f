"""Seeded cases over container in, video codec, sound codec and layout, container out and timing, and their judge.

The judge decodes both files with FFmpeg's decoders, and shares no code with dain.
"""

import random
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageSequence

from dain import InputError
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import NTSC_FILM, Clip, codec_and_profile, interpolate, opened, read_clip, write_clip

SECONDS, FIRST_BEEP, BEEP_EVERY = 2, 0.25, 0.5
LONGEST_SHIFT = 0.02
TITLE = "A title"
BT709 = {"colorspace": 1, "color_primaries": 1, "color_trc": 1}

PIXEL_FORMATS = {"prores_ks": "yuv422p10le", "mjpeg": "yuvj420p", "libx265": "yuv420p10le", "dnxhd": "yuv422p"}
VIDEO_OPTIONS = {
    **{"mpeg4": {"bf": "2"}, "mpeg2video": {"bf": "2"}, "libvpx-vp9": {"cpu-used": "8"}},
    **{"prores_ks": {"profile": "lt"}, "dnxhd": {"profile": "dnxhr_lb"}},
}
BIT_RATES = {"wmav2": 128_000}
PCM = ["pcm_s16le", "pcm_s24le", "pcm_f32le"]
# What each container is found to hold: video codecs, and sound codecs.
INPUTS = {
    "mp4": (["libx264", "libx265", "mpeg4", "libsvtav1"], ["aac", "mp3", "ac3", "eac3", "alac", "flac", "libopus"]),
    "mov": (["libx264", "libx265", "prores_ks", "mjpeg"], ["aac", "alac", "ac3", "pcm_s16be", "pcm_mulaw", *PCM]),
    "mkv": (
        ["libx264", "libx265", "libvpx-vp9", "ffv1", "mpeg2video"],
        ["aac", "mp3", "ac3", "eac3", "flac", "alac", "libopus", "vorbis", "wavpack", "tta", *PCM],
    ),
    "webm": (["libvpx", "libvpx-vp9", "libsvtav1"], ["libopus", "vorbis"]),
    "avi": (["mpeg4", "mjpeg", "libx264", "ffv1"], ["mp3", "mp2", "ac3", "pcm_u8", "adpcm_ms", "adpcm_ima_wav", *PCM]),
    "ts": (["libx264", "libx265", "mpeg2video"], ["aac", "mp2", "mp3", "ac3", "eac3", "libopus"]),
    "m2ts": (["libx264", "mpeg2video"], ["ac3", "pcm_bluray"]),
    "mpg": (["mpeg1video", "mpeg2video"], ["mp2", "ac3"]),
    "vob": (["mpeg2video"], ["ac3", "mp2", "pcm_dvd"]),
    "flv": (["flv", "libx264"], ["aac", "mp3"]),
    "wmv": (["wmv2", "msmpeg4"], ["wmav2", "mp3"]),
    "mxf": (["mpeg2video"], ["pcm_s16le", "pcm_s24le"]),
    "nut": (["ffv1", "libx264"], ["mp2", "pcm_s16le"]),
}
LAYOUTS = ["mono", "stereo", "stereo", "5.1", "5.1(side)", "7.1", "quad"]
SAMPLE_RATES = [48000, 48000, 44100, 22050, 96000]
OUTPUTS = ["mp4", "mp4", "mov", "mkv", "mkv", "webm", "gif", "y4m"]
# Every third seed draws again from these, which leaves the other seeds the cases that they have always had.
EDITING_INPUTS = {"mov": ["prores_ks", "dnxhd"], "mxf": ["prores_ks", "dnxhd", "mpeg2video"]}
FURTHER_OUTPUTS = ["mxf", "mxf", "mxf", "mov", "webp", "apng", "%04d.exr", "%04d.dpx"]
FASTEST = {"gif": 50, "webp": 90, "apng": 90}
MXF_RATES = [24, 25, 30, 48, 50, 60, NTSC_FILM, 2 * NTSC_FILM, Fraction(30000, 1001), Fraction(60000, 1001)]
TIMECODE, TIMECODE_SECONDS, TIMECODE_FRAME, REEL = "10:00:00:20", 36_000, 20, "A001"
TIMINGS = [
    *({}, {"factor": 3}, {"factor": 2.5}, {"fps": 50}, {"fps": 15}, {"slow": 2}, {"slow": 1.5, "fps": 30}),
    *({"start": 0.55}, {"end": 1.55}, {"start": 0.55, "end": 1.55}, {"start": 0.55, "slow": 2}),
    {"segment_seconds": 0.7},
]


def is_beyond_mxf(case):
    """The only reason for which a drawn case may be refused."""
    factor = case.timing.get("factor", 1 if "slow" in case.timing else 2)
    return case.output == "mxf" and (case.timing.get("fps") or case.rate * factor) not in MXF_RATES


class Case(NamedTuple):
    container: str
    video: str
    rate: Fraction
    sound: str
    layout: str
    sample_rate: int
    output: str
    timing: dict


def write_case(seed, folder):
    """Draws until FFmpeg can write the source, and play it."""
    rng = random.Random(seed)
    container, output, timing = rng.choice(list(INPUTS)), rng.choice(OUTPUTS), rng.choice(TIMINGS)
    video, sound = map(rng.choice, INPUTS[container])
    if seed % 3 == 1:
        container = rng.choice([container, container, *EDITING_INPUTS])
        video, sound = rng.choice(EDITING_INPUTS.get(container, INPUTS[container][0])), rng.choice(INPUTS[container][1])
        output = rng.choice(FURTHER_OUTPUTS)
    failure = None
    for _ in range(200):
        rate, layout = rng.choice([25, NTSC_FILM]), rng.choice(LAYOUTS)
        case = Case(container, video, rate, sound, layout, rng.choice(SAMPLE_RATES), output, timing)
        try:
            source = _write_source(case, folder / f"in.{container}")
            if hear(source).beeps.shape[1] == SECONDS / BEEP_EVERY:
                return case, source
        except (av.FFmpegError, ValueError) as error:
            failure = error
    raise AssertionError(f"FFmpeg cannot write {case}: {failure}")


def _write_source(case, path):
    def tracks(container):
        container.metadata["title"] = TITLE
        if case.container in EDITING_INPUTS:
            place = container if case.container == "mxf" else container.streams.video[0]
            place.metadata.update(timecode=TIMECODE, reel_name=REEL)
        stream = container.add_stream(case.sound, case.sample_rate, {"strict": "experimental"}, layout=case.layout)
        stream.metadata["language"] = "eng"
        stream.codec_context.bit_rate = BIT_RATES.get(case.sound, 0)
        time = np.arange(SECONDS * case.sample_rate) / case.sample_rate
        beeps = 0.5 * np.sin(2 * np.pi * 1000 * time) * ((time - FIRST_BEEP) % BEEP_EVERY < 0.1)
        samples = np.tile(beeps.astype(np.float32), (stream.codec_context.channels, 1))
        packets = []
        for start in range(0, len(time), 1024):
            frame = av.AudioFrame.from_ndarray(samples[:, start : start + 1024].copy(), "fltp", case.layout)
            frame.sample_rate, frame.time_base, frame.pts = case.sample_rate, Fraction(1, case.sample_rate), start
            packets += stream.encode(frame)
        return packets + stream.encode(None)

    pictures = pan(round(SECONDS * case.rate), *((256, 128) if case.video == "dnxhd" else (64, 64)), step=1)
    # An encoder's bytes depend on its number of threads, and a seed must mean one file on every machine.
    pix_fmt, options = PIXEL_FORMATS.get(case.video, "yuv420p"), {"threads": "4", **VIDEO_OPTIONS.get(case.video, {})}
    return write_clip(path, pictures, case.video, pix_fmt, case.rate, options=options, tracks=tracks, **BT709)


class Heard(NamedTuple):
    start: float
    end: float
    beeps: np.ndarray


def hear(path):
    """As a player that starts at the first time and counts samples, and as one that obeys each frame's time."""
    with opened(path) as container:
        frames = list(container.decode(audio=0))
    resampler, rate = av.AudioResampler("dbl", frames[0].layout), frames[0].sample_rate
    pieces = [resampler.resample(frame)[0].to_ndarray()[0, :: frame.layout.nb_channels] for frame in frames]
    firsts = np.cumsum([0, *map(len, pieces)])
    timed = [(first, frame.time) for first, frame in zip(firsts, frames, strict=False) if frame.pts is not None]
    known, times = np.transpose(timed)
    loud = np.flatnonzero(np.abs(np.concatenate(pieces)) > 0.15)
    onsets = loud[np.diff(loud, prepend=-rate) > 0.15 * rate]
    start, latest = times[0] - known[0] / rate, np.maximum(np.searchsorted(known, onsets, "right") - 1, 0)
    counted, obeyed = start + onsets / rate, times[latest] + (onsets - known[latest]) / rate
    return Heard(start, start + firsts[-1] / rate, np.stack([counted, obeyed]))


def labels(path):
    with opened(path) as container:
        sound = container.streams.audio[0]
        places = [*container.streams.data, container.streams.video[0], container]
        tags = {key.lower(): value for place in places for key, value in place.metadata.items()}
        return {
            "title": tags.get("material_package_name", tags.get("title")),
            "language": sound.language,
            "channels": sound.codec_context.channels,
            "reel": tags.get("reel_name"),
            "timecode": tags.get("timecode"),
        }


def check_timecode(text, frames_skipped, source_rate, rate):
    """It names the same moment as the source's, to within a frame."""
    if abs(rate / round(rate) - 1) > 0.005:
        assert text is None, f"no timecode counts {rate} frames a second"
        return
    hours, minutes, seconds, frame = map(int, text.split(":"))
    found = 3600 * hours + 60 * minutes + seconds + frame / round(rate)
    expected = TIMECODE_SECONDS + (TIMECODE_FRAME + frames_skipped) / round(source_rate)
    assert abs(found - expected) < 1 / round(rate), f"the timecode is {text}"


def read_animation(path):
    """FFmpeg cannot play a WebP, so Pillow does."""
    with Image.open(path) as image:
        lengths = [frame.load() and frame.info["duration"] / 1000 for frame in ImageSequence.Iterator(image)]
    return Clip(lengths, np.cumsum([0, *lengths[:-1]]), sum(lengths), "webp", None, None)


def frame_edges(path, clip, rate):
    """When each frame starts, and the last one ends. FFmpeg's times may skip a frame in AVI and in MPEG-PS."""
    starts = clip.seconds[0] + np.round((np.array(clip.seconds) - clip.seconds[0]) * rate) / rate
    if path.suffix in (".mpg", ".vob"):  # Its frames were written at a steady rate.
        starts = clip.seconds[0] + np.arange(len(clip.frames)) / rate
    if path.suffix == ".avi":  # It has only the order of decoding.
        with opened(path) as container:
            starts = [float(packet.dts * packet.time_base) for packet in container.demux(video=0) if packet.size]
    return np.array([*starts, starts[-1] + 1 / rate])


class Verdict(NamedTuple):
    refusal: str | None = None
    shift: float = 0


def judge(case, source):
    """Raises AssertionError for a wrong output, or for a refusal that came after the first frame."""
    model, timing = CrossFade(), case.timing
    try:
        output = interpolate(source, source.with_name(f"out.{case.output}"), model=model, **timing).output
    except InputError as error:
        assert not model.calls, f"refused too late: {error}"
        return Verdict(refusal=str(error))
    before, heard = read_clip(source), hear(source)
    edges = frame_edges(source, before, float(case.rate))
    times, first = edges[:-1], edges[0]
    with opened(source) as container:
        packet = next(container.demux(audio=0))
        zero = min(first, max(float(packet.pts * packet.time_base), 0))
    kept = times[(times >= zero + timing.get("start", -1)) & (times < zero + timing.get("end", np.inf))]
    slow = timing.get("slow", 1)
    length = (edges[np.searchsorted(times, kept[-1]) + 1] - kept[0]) * slow
    factor = timing.get("factor", 1 if "slow" in timing else 2)
    rate = timing.get("fps") or factor * (len(times) - 1) / (times[-1] - first)
    is_capped = rate > FASTEST.get(case.output, np.inf) + 0.001
    rate = FASTEST[case.output] if is_capped else rate
    splits_frames = (
        "fps" not in timing and factor * slow % 1 == 0 and case.output not in ("y4m", "mxf") and not is_capped
    )
    count = len(kept) * factor * slow if splits_frames else length * rate
    if output.is_dir():
        images = [read_clip(path).frames[0] for path in output.glob(f"out.*{case.output[-4:]}")]
        assert abs(len(images) - count) <= 0.5 + 1e-6, f"{len(images)} images, not {count}"
        return Verdict()
    after = read_animation(output) if case.output == "webp" else read_clip(output)
    assert abs(len(after.frames) - count) <= 0.5 + 1e-6, f"{len(after.frames)} frames, not {count}"
    assert abs(float(after.end - after.times[0]) - length) <= 0.5 / rate + 0.011, "the video's length"
    if case.output in (*FASTEST, "y4m"):
        return Verdict()

    for tag in BT709:
        stated = getattr(before.frames[0], tag)
        assert stated != 1 or getattr(after.frames[0], tag) == 1, f"{tag} was lost"
    for name, value in labels(source).items():
        kept_value = labels(output)[name]
        if name == "timecode" and value:
            check_timecode(kept_value, np.searchsorted(times, kept[0]), case.rate, rate)
        elif (name, case.output) != ("language", "mxf"):
            assert value in (None, "und", kept_value), f"the {name} was lost"
    if case.video in ("prores_ks", "dnxhd") and case.output in EDITING_INPUTS:
        assert codec_and_profile(output) == codec_and_profile(source), "the codec or its profile changed"

    made = hear(output)
    expected = (heard.beeps[0] - kept[0]) * slow
    expected = expected[(expected > 0) & (expected < length)]
    assert made.beeps.shape[1] == len(expected) > 1, f"beeps at {made.beeps[0]}, not {expected}"
    shift = float(np.abs(made.beeps - after.seconds[0] - expected)[:, [0, -1]].max())
    assert shift <= LONGEST_SHIFT, f"the sound is {shift * 1000:.0f} ms off: {made.beeps - after.seconds[0] - expected}"
    sound_end = min((heard.end - kept[0]) * slow, length if "end" in timing else np.inf)
    sound_end = length if case.output == "mxf" else sound_end
    # Copied sound is cut at whole packets, and encoders pad their last one.
    assert abs(made.end - after.seconds[0] - sound_end) <= 0.11 * slow, f"the sound ends at {made.end}, not {sound_end}"
    return Verdict(shift=shift)
