"""Writes small clips and reads results back, with PyAV alone."""

import contextlib
import os
import struct
import subprocess
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from av.stream import Disposition

import dain
from dain.media.write.video.priority import same_priority
from tests.pipeline.doubles import CrossFade, pan, texture

NTSC_FILM = Fraction(24000, 1001)
SAMPLE_RATE = 48000
CUES = [(100, 400, "Hello"), (600, 900, "Grüße <b>")]
COVER = cv2.imencode(".png", texture(16, 16))[1].tobytes()
TITLE = "Фильм <script> & co"
ASS_HEADER = (
    b"[Script Info]\nScriptType: v4.00+\nPlayResX: 384\nPlayResY: 288\n\n[V4+ Styles]\n"
    b"Format: Name, Fontname, Fontsize, PrimaryColour, Alignment\nStyle: Default,Arial,16,&Hffffff,2\n\n[Events]\n"
    b"Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
)


def interpolate(source, output, **options):
    return dain.interpolate_video(source, output, **{"model": CrossFade(), **options})


def as_frame(picture):
    if isinstance(picture, av.VideoFrame):
        return picture
    return av.VideoFrame.from_ndarray(picture, "rgba" if picture.shape[2] == 4 else "rgb24")


def add_sound(container, codec="aac", seconds=1.0, start=0.0, beep_at=None, **labels):
    """A 440 Hz tone, which is silent before `beep_at`. Returns its packets."""
    stream = container.add_stream(codec, SAMPLE_RATE, layout="mono")
    stream.metadata.update(labels)
    time = start + np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    samples = 0.5 * np.sin(2 * np.pi * 440 * time) * (time >= (beep_at or 0))
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), round(start * SAMPLE_RATE)
    return [*stream.encode(frame), *stream.encode(None)]


def add_pieces(container, codec, starts, samples, beep_at, layout="mono", poison=False):
    """A tone from `beep_at` on, in frames of so many samples, which begin at the samples `starts`."""
    stream, packets = container.add_stream(codec, SAMPLE_RATE, layout=layout), []
    stream.codec_context.bit_rate = 64_000
    for start in starts:
        time = (start + np.arange(samples)) / SAMPLE_RATE
        tone = (0.5 * np.sin(2 * np.pi * 440 * time) * (time >= beep_at)).astype(np.float32)
        if poison:
            tone[:2] = np.nan, -np.inf
        frame = av.AudioFrame.from_ndarray(np.tile(tone, (stream.codec_context.channels, 1)), "fltp", layout)
        frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), start
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def add_subtitles(container, codec, cues, **labels):
    """Each cue is (start, end, text), in milliseconds."""
    stream = container.add_stream(codec, time_base=Fraction(1, 1000))
    stream.metadata.update(labels)
    stream.codec_context.subtitle_header = ASS_HEADER
    packets = []
    for index, (start, end, text) in enumerate(cues):
        cue = av.subtitles.subtitle.SubtitleSet.create(
            f"{index},0,Default,,0,0,0,,{text}".encode(), 0, end - start, start
        )
        packets.append(stream.codec_context.encode_subtitle(cue))
        packets[-1].stream, packets[-1].time_base = stream, Fraction(1, 1000)
    return packets


def everything(container):
    """A second's worth of every kind of track and label that Matroska holds."""
    container.metadata.update(title=TITLE, comment="kept")
    container.streams.video[0].metadata.update(language="jpn", title="Picture")
    container.set_chapters(
        [
            {
                "id": n + 1,
                "start": 500 * n,
                "end": 500 * n + 500,
                "time_base": Fraction(1, 1000),
                "metadata": {"title": title},
            }
            for n, title in enumerate(["One", "Two"])
        ]
    )
    packets = add_sound(container, "aac", beep_at=0.5, language="eng", title="Main")
    packets += add_sound(container, "flac", beep_at=0.5, language="deu", title="Commentary")
    packets += add_subtitles(container, "subrip", CUES[:1], language="fra")
    packets += add_subtitles(container, "ass", CUES, language="deu", title="Signs")
    container.streams[1].disposition = Disposition.default
    container.streams[2].disposition = Disposition.comment
    container.streams[4].disposition = Disposition.forced
    container.add_attachment("font.ttf", "font/ttf", b"not really a font")
    container.add_attachment("cover.png", "image/png", COVER)
    return packets


def write_clip(
    path, pictures=8, codec="libx264", pix_fmt="yuv420p", rate=24, times=None, options=None, tracks=None, **tags
):
    """`times` has one more entry than there are pictures: the end. `tracks(container)` returns further packets."""
    pictures = pan(pictures) if isinstance(pictures, int) else pictures
    frames = [as_frame(picture) for picture in pictures]
    time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
    ticks = [round(Fraction(time) / time_base) for time in times] if times else range(len(frames) + 1)
    options = {**({"x265-params": "log-level=none"} if codec == "libx265" else {}), **(options or {})}
    with av.open(f"file:{path}", "w", container_options={"strict": "unofficial"}) as container:
        stream = container.add_stream(codec, rate, options, width=frames[0].width, height=frames[0].height)
        stream.codec_context.pix_fmt, stream.time_base, stream.codec_context.time_base = pix_fmt, time_base, time_base
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        with same_priority():
            stream.codec_context.open()
        packets = tracks(container) if tracks else []
        for frame, tick in zip(frames, ticks, strict=False):
            frame = frame.reformat(format=pix_fmt)
            frame.pts, frame.time_base, frame.pict_type = tick, time_base, 0
            for name in set(tags) & {"colorspace", "color_range", "color_primaries", "color_trc"}:
                setattr(frame, name, tags[name])
            packets += stream.encode(frame)
        packets += stream.encode(None)
        for packet in packets:
            if packet.stream is stream:
                packet.duration = ticks[ticks.index(packet.pts) + 1] - packet.pts
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * (packet.time_base or 1)))
    return path


def with_video_boxes(path, boxes, before=b"avcC"):
    """Adds to the video's sample entry, in an MP4 or MOV whose header is at its end."""
    content = path.read_bytes()
    at, start = content.rindex(before) - 4, content.rindex(b"moov")
    grown = bytearray(content[:at] + boxes + content[at:])
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", None):
        start = grown.index(name, start) if name else start + 16
        struct.pack_into(">I", grown, start - 4, struct.unpack_from(">I", grown, start - 4)[0] + len(boxes))
    path.write_bytes(grown)
    return path


@contextlib.contextmanager
def piped(source):
    """A named pipe that gives this file's bytes."""
    os.mkfifo(pipe := source.with_name("pipe"))
    with subprocess.Popen(["cp", source, pipe]):
        yield pipe


def planes_of(frame):
    sample = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    rows = [np.frombuffer(plane, sample).reshape(plane.height, -1) for plane in frame.planes]
    step = 1 if frame.format.is_planar else frame.format.padded_bits_per_pixel // (8 * np.dtype(sample).itemsize)
    return [values[:, : plane.width * step].copy() for values, plane in zip(rows, frame.planes, strict=True)]


@dataclass
class Clip:
    frames: list
    times: list
    end: Fraction
    codec: str
    rate: Fraction
    pixel_aspect: Fraction

    @property
    def samples(self):
        """(frames, samples) with each frame's planes in a row."""
        return np.array([np.concatenate([plane.ravel() for plane in planes_of(frame)]) for frame in self.frames], int)

    def arrays(self, format="rgb24"):
        return np.array([frame.to_ndarray(format=format) for frame in self.frames], int)

    @property
    def seconds(self):
        return [float(time) for time in self.times]


@contextlib.contextmanager
def opened(path):
    with av.open(f"file:{path}") as container:
        yield container


def codec_and_profile(path):
    with opened(path) as container:
        decoder = container.streams.video[0].codec_context
        return decoder.codec.canonical_name, decoder.profile


def read_clip(path, decoder=None):
    with opened(path) as container:
        stream = container.streams.video[0]
        context = av.CodecContext.create(decoder, "r") if decoder else stream.codec_context
        packets = list(container.demux(stream))
        frames = [frame for packet in packets for frame in context.decode(packet)]
        end = max((packet.pts or 0) + packet.duration for packet in packets) * stream.time_base
        times = [(frame.pts or 0) * stream.time_base for frame in frames]
        return Clip(
            frames,
            times,
            end,
            stream.codec_context.codec.canonical_name,
            stream.guessed_rate,
            stream.sample_aspect_ratio,
        )


@dataclass
class Sound:
    start: float
    samples: np.ndarray

    @property
    def end(self):
        return self.start + len(self.samples) / SAMPLE_RATE

    @property
    def onset(self):
        return self.start + np.argmax(np.abs(self.samples) > 0.2) / SAMPLE_RATE

    @property
    def pitch(self):
        return np.argmax(np.abs(np.fft.rfft(self.samples))) * SAMPLE_RATE / len(self.samples)


def read_sound(path, track=0):
    with opened(path) as container:
        frames = list(container.decode(audio=track))
        resampler = av.AudioResampler("fltp", "mono", SAMPLE_RATE)
        pieces = [piece.to_ndarray()[0] for frame in frames for piece in resampler.resample(frame)]
        return Sound(frames[0].time, np.concatenate(pieces))


def sound_packets(path, track=0):
    with opened(path) as container:
        return [bytes(packet) for packet in container.demux(audio=track) if packet.size]


def read_cues(path, track=0):
    """Times count from the first frame, because Matroska delays all streams by the run-in of AAC."""
    with opened(path) as container:
        first = round(container.streams.video[0].start_time * container.streams.video[0].time_base * 1000)
        cues = []
        for packet in container.demux(subtitles=track):
            for cue in packet.decode() if packet.size else ():
                start, end = (
                    round(tick * packet.time_base * 1000) for tick in (packet.pts, packet.pts + packet.duration)
                )
                cues.append((start - first, end - first, cue.dialogue.decode()))
        return cues


def read_chapters(path):
    with opened(path) as container:
        return [
            (float(chapter["start"] * chapter["time_base"]), chapter["metadata"]["title"])
            for chapter in container.chapters()
        ]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
