"""What a job needs to know of its input, whatever kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from av.container import InputContainer

from dain.errors import InputError
from dain.notices import Notices
from dain.options import Settings
from dain.timing.clock import Clock
from dain.timing.spans import SourceFrame

from .captions import CaptionLog
from .metadata import Metadata
from .picture import PictureFormat
from .sound_survey import SoundSurvey
from .timecode import Timecode
from .video_survey import VideoSurvey

Frames = Iterator[SourceFrame[list[np.ndarray]]]


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Source(ABC):
    """Times are on the input's own clock. All but a pipe can be pickled, and read any number of times."""

    codec_name: str
    profile: str | None = None  # Of the codec.
    picture: PictureFormat
    clock: Clock
    zero: Fraction  # Where a player's time bar starts.
    origin: Fraction  # Where the chosen part starts. Other tracks may begin before the video.
    first: Fraction  # The first frame's time.
    end: Fraction | None  # Where the last frame ends, if that is known beforehand.
    trimmed_end: Fraction | None = None  # Where other tracks are cut off.
    frame_count: int | None
    identity: str | None  # Changes when the pictures or their times do.
    timecode: Timecode | None = None  # Of the chosen part's first frame.
    reel: str | None = None
    image_header: Mapping[str, Any] = {}  # What EXR or DPX images say of the whole shot, in their own terms.
    may_have_fields: bool = True  # False for formats that know no interlacing.
    is_pair: bool = False  # Two images, which are never taken for a cut.
    is_hand_held: bool = False  # Photos between which the camera may have moved far.
    master_format: str | None = None  # The name of the container's muxer, if the video is a lossless master.
    metadata: Metadata = Metadata()
    plays: int = 0  # How often an animation shows. 0 is for ever.

    def __init__(self, name: str, files: list[Path]) -> None:
        self.name = name
        self.files = [path.absolute() for path in files]
        self.captions = CaptionLog()
        self._versions = list(map(_version, self.files))

    def check_unchanged(self) -> None:
        for path, version in zip(self.files, self._versions, strict=True):
            if _version(path) != version:
                raise InputError(f"{path} changed while it was being read")

    @abstractmethod
    def frames(self, since: Fraction, notices: Notices, gpu: int | None = None) -> Frames:
        """The frames of the chosen part, from `since` or a little earlier. `gpu` is the NVDEC device to try."""

    def open_tracks(self) -> "TrackReader | None":
        return None

    def open_samples(self) -> "TrackReader | None":
        """The first packets of each track, for trials. Reading them takes nothing from `open_tracks`."""
        return None

    def further_video(self, index: int, settings: Settings, notices: Notices) -> "Source":
        """Another video track of the same file, with the same `zero` and `origin`."""
        raise NotImplementedError

    def start_again_as_file(self) -> None:  # noqa: B027
        """For what only a file can do. A pipe that has kept a copy of itself raises NeedsFileError."""

    def decoding_start(self, time: Fraction) -> Fraction:
        """Where decoding has to begin, to come to the frame at `time`."""
        return time


class TrackReader(ABC):
    """The packets of everything but the main video."""

    container: InputContainer
    video_index: int
    sounds: dict[int, SoundSurvey]  # By stream. Empty for a pipe.
    videos: Mapping[int, VideoSurvey | None]  # The further ones, by stream. A pipe has no surveys.

    @abstractmethod
    def until(self, time: Fraction | None) -> Iterator:
        """The next packets up to about `time`, or all that remain."""

    @abstractmethod
    def close(self) -> None: ...
