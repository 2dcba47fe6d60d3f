"""The inputs. All are made from one shot, which goes forth and back, so that it can be repeated without a cut."""

import functools
import itertools
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from dain.media.planes import layout_of, plane_views

RATE = 24
LAP = 2 * RATE
_SAMPLE_RATE = 48_000
_X264 = {"preset": "veryfast", "crf": "20"}


def forth_and_back(items: list, count: int) -> list:
    return list(itertools.islice(itertools.cycle(items + items[-2:0:-1]), count))


class Clips:
    def __init__(self, clip: Path, size: tuple[int, int], folder: Path) -> None:
        self.size, self._folder = size, folder
        with av.open(str(clip)) as container:
            shot = list(itertools.islice(container.decode(video=0), LAP // 2 + 1))
        self._shot = [frame.reformat(*size, "yuv420p", interpolation="BICUBIC") for frame in shot]
        self._encoded = functools.cache(self._encoded)
        self.video, self.images = functools.cache(self.video), functools.cache(self.images)

    @functools.cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [np.ascontiguousarray(frame.to_ndarray(format="rgb24")) for frame in self._shot]

    def arrays(self, count: int) -> list[np.ndarray]:
        return forth_and_back(self._arrays, count)

    def frames(self, count: int) -> list[av.VideoFrame]:
        return forth_and_back(self._shot, count)

    def video(self, count: int, kind: str = "plain") -> Path:
        """H.264 that is plain, interlaced, HDR or full of repeats, or plain with sound. One lap's packets repeat."""
        path = self._folder / f"{kind}-{count}.mkv"
        whole_laps, rest = divmod(count, LAP)
        lengths = [LAP] * whole_laps + [rest] * (rest > 0)
        laps = [self._encoded(length, "plain" if kind == "sound" else kind) for length in lengths]
        with av.open(str(path), "w") as output:
            with av.open(str(laps[0])) as source:
                stream = output.add_stream_from_template(source.streams.video[0])
            sound = output.add_stream("flac", _SAMPLE_RATE, layout="stereo") if kind == "sound" else None
            for number, lap in enumerate(laps):
                with av.open(str(lap)) as source:
                    shift = round(number * LAP / RATE / source.streams.video[0].time_base)
                    for packet in filter(lambda packet: packet.size, source.demux()):
                        packet.stream, packet.pts, packet.dts = stream, packet.pts + shift, packet.dts + shift
                        output.mux(packet)
            if sound:
                output.mux([*sound.encode(_music(count / RATE)), *sound.encode(None)])
        return path

    def _encoded(self, count: int, kind: str) -> Path:
        path, frames, options = self._folder / f"lap-{kind}-{count}.mp4", self.frames(count), _X264
        if kind == "interlaced":
            fields = self.frames(2 * count)
            frames = list(map(_woven, fields[::2], fields[1::2]))
            options = _X264 | {"flags": "+ildct+ilme", "x264-params": "tff=1"}
        elif kind == "repeats":
            frames = [frames[index - index % 2] for index in range(count)]
        elif kind == "hdr":
            frames = [frame.reformat(format="yuv420p10le") for frame in frames]
            options = _X264 | {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "smpte2084"}
        with av.open(str(path), "w") as output:
            stream = output.add_stream("libx264", RATE, options, width=self.size[0], height=self.size[1])
            stream.codec_context.pix_fmt, stream.codec_context.thread_type = frames[0].format.name, "AUTO"
            for frame in _numbered(frames):
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
        return path

    def images(self, count: int, suffix: str) -> Path:
        (folder := self._folder / f"{suffix[1:]}-{count}").mkdir()
        for index, first in enumerate(forth_and_back(list(range(len(self._shot))), count)):
            if not (original := self._folder / f"{first}{suffix}").exists():
                cv2.imwrite(str(original), self._arrays[first][..., ::-1])
            (folder / f"{index:04d}{suffix}").hardlink_to(original)
        return folder

    def photos(self) -> list[Path]:
        """Two photos between which the camera has moved by a tenth of the picture, so that they must be aligned."""
        width, height = self.size
        paths = [self._folder / "first.jpg", self._folder / "second.jpg"]
        for index, path in enumerate(paths):
            view = np.array([[1.15, 0, -0.1 * width * index], [0, 1.15, -0.05 * height]])
            cv2.imwrite(str(path), cv2.warpAffine(self._arrays[2 * index][..., ::-1], view, self.size))
        return paths

    def mask(self) -> np.ndarray:
        """A band for subtitles."""
        white = np.zeros(self.size[::-1], bool)
        white[-self.size[1] // 6 :] = True
        return white


def _numbered(frames: Iterable[av.VideoFrame]) -> Iterable[av.VideoFrame]:
    for index, frame in enumerate(frames):
        frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
        yield frame


def _woven(first: av.VideoFrame, second: av.VideoFrame) -> av.VideoFrame:
    woven = av.VideoFrame.from_ndarray(first.to_ndarray().copy(), "yuv420p")
    for plane, other in zip(*(plane_views(frame, layout_of("yuv420p")) for frame in (woven, second)), strict=True):
        plane[1::2] = other[1::2]
    return woven


def _music(seconds: float) -> av.AudioFrame:
    """A chord, and a drum twice a second."""
    time = np.arange(round(seconds * _SAMPLE_RATE)) / _SAMPLE_RATE
    chord = sum(np.sin(2 * np.pi * hertz * time) for hertz in (220, 277, 330)) / 6
    drum = np.random.default_rng(0).uniform(-0.4, 0.4, (2, len(time))) * np.exp(-40 * (time % 0.5))
    frame = av.AudioFrame.from_ndarray((chord + drum).astype(np.float32), "fltp", "stereo")
    frame.sample_rate, frame.pts = _SAMPLE_RATE, 0
    return frame
