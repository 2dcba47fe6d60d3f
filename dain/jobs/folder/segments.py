"""Finished segments: the encoder's packets with their exact times, kept until they are joined."""

import collections
import contextlib
import json
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from dain.errors import DainError
from dain.jobs.results import Tally
from dain.media.write.video.idr import has_idr, renumber_idr
from dain.notices import Notices
from dain_ops.runtime.files import atomic_write

SEGMENT_VERSION = 1

# Each packet: its time, duration, keyframe flag, the sizes of its data and of VP9's alpha, and their checksum.
_PACKET = struct.Struct("<qq?III")
_FOOTER = struct.Struct("<II")  # The size and the checksum of the JSON summary that precedes it.
_ALPHA: av.packet.PktSideDataT = "matroska_block_additional"


class Summary(NamedTuple):
    tally: Tally
    notices: dict[str, str]
    ticks: list[int]  # In the order of decoding.


class SegmentWriter:
    def __init__(self, file: BinaryIO, labels: dict[str, object]) -> None:
        self._file = file
        self._labels = labels
        self._ticks: list[int | None] = []

    def write(self, packet: av.Packet) -> None:
        alpha = bytes(packet.get_sidedata(_ALPHA)) if packet.has_sidedata(_ALPHA) else b""
        checksum = zlib.crc32(alpha, zlib.crc32(packet))
        header = _PACKET.pack(packet.pts, packet.duration, packet.is_keyframe, packet.size, len(alpha), checksum)
        self._file.writelines([header, memoryview(packet), alpha])
        self._ticks.append(packet.pts)

    def finish(self, tally: Tally, notices: Notices) -> None:
        summary = {**self._labels, "tally": vars(tally), "notices": dict(notices.by_topic), "ticks": self._ticks}
        content = json.dumps(summary).encode()
        self._file.write(content + _FOOTER.pack(len(content), zlib.crc32(content)))


@dataclass(frozen=True)
class SegmentFolder:
    """One job's segments. Each carries the job's id, so that one from a stray worker of another job is never used."""

    path: Path
    job_id: str
    starts: list[Fraction]
    inherited: frozenset[int] = frozenset()  # Made by another release, whose notices may no longer be true.

    def file(self, index: int) -> Path:
        return self.path / f"{index:06}.segment"

    def _labels(self, index: int) -> dict[str, object]:
        return {"version": SEGMENT_VERSION, "job": self.job_id, "index": index}

    @contextlib.contextmanager
    def writer(self, index: int) -> Iterator[SegmentWriter]:
        """The segment gets its name only once it is whole and on the disk."""
        with atomic_write(self.file(index), concurrent=True) as file:  # A retried task may overlap its first try.
            yield SegmentWriter(file, self._labels(index))

    def summary(self, index: int) -> Summary:
        with self.file(index).open("rb") as file:
            if file.seek(0, os.SEEK_END) >= _FOOTER.size:
                end = file.seek(-_FOOTER.size, os.SEEK_END)
                size, checksum = _FOOTER.unpack(file.read())
                file.seek(max(0, end - size))
                if size and zlib.crc32(content := file.read(size)) == checksum:
                    record = json.loads(content)
                    if self._labels(index).items() <= record.items():
                        notices = {} if index in self.inherited else record["notices"]
                        return Summary(Tally(**record["tally"]), notices, record["ticks"])
        raise self._damaged(index)

    def is_finished(self, index: int) -> bool:
        try:
            collections.deque(self.packets(index), maxlen=0)
        except (FileNotFoundError, DainError):
            return False
        return True

    def joined(self, is_h264: bool) -> Iterator[av.Packet]:
        """Every packet, with a DTS that rises across the segments: the sorted PTS, delayed by a few frames."""
        indices = range(len(self.starts))
        delay = max(_reordering(self.summary(index).ticks) for index in indices)
        times: collections.deque[int] = collections.deque()
        is_first, follows_idr = True, False
        for index in indices:
            times += sorted(self.summary(index).ticks)
            for position, packet in enumerate(self.packets(index)):
                # H.264 forbids two IDR pictures in a row with one idr_pic_id. Changing every second one is enough.
                clashes, follows_idr = follows_idr and not position, is_h264 and has_idr(packet)
                if clashes and follows_idr:
                    packet, follows_idr = renumber_idr(packet), False
                if is_first:
                    times.extendleft([times[0] - (back + 1) * (packet.duration or 1) for back in range(delay)])
                    is_first = False
                packet.dts = times.popleft()
                yield packet

    def packets(self, index: int) -> Iterator[av.Packet]:
        ticks = self.summary(index).ticks
        with self.file(index).open("rb") as file:
            limit = os.fstat(file.fileno()).st_size
            for expected in ticks:
                header = file.read(_PACKET.size).ljust(_PACKET.size)
                tick, duration, is_keyframe, size, alpha_size, checksum = _PACKET.unpack(header)
                if tick != expected or not 0 < size <= limit - alpha_size:
                    raise self._damaged(index)
                packet = av.Packet(size)
                file.readinto(memoryview(packet))
                alpha = file.read(alpha_size)
                if zlib.crc32(alpha, zlib.crc32(packet)) != checksum:
                    raise self._damaged(index)
                packet.pts, packet.duration, packet.is_keyframe = tick, duration, is_keyframe
                if alpha:
                    kind = packet_sidedata_type_from_literal(_ALPHA)
                    side_data = PacketSideData(kind, alpha_size)  # type: ignore[call-arg]
                    side_data.update(alpha)
                    packet.set_sidedata(side_data)
                yield packet

    def _damaged(self, index: int) -> DainError:
        return DainError(f"{self.file(index)} is damaged; run the same command again to redo it")


def _reordering(ticks: list[int]) -> int:
    """By how many places a frame comes later in decoding than in display, at most."""
    by_display = sorted(range(len(ticks)), key=ticks.__getitem__)
    return max((decoded - shown for shown, decoded in enumerate(by_display)), default=0)
