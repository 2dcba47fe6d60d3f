"""One planned job, from the lock on its output to the result."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from dain.errors import DainError
from dain.media.containers import GIF
from dain.media.source import Source
from dain.media.write.muxer import ContainerMuxer, ImageMuxer, Muxer
from dain.notices import Notices
from dain.options import Settings

from .destination import Destination, write_failures
from .engines.local import Engine
from .plan import plan_job
from .results import Progress, Result, Tally
from .segments import SegmentFolder
from .worker import render_whole
from .workspace import Workspace, describe_job


class Run:
    def __init__(
        self,
        source: Source,
        destination: Destination,
        settings: Settings,
        engine: Engine,
        notices: Notices,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self._started = time.perf_counter()
        try_nvenc = engine.may_use_nvenc and settings.hardware_codecs
        self._job = plan_job(source, destination.container, settings, try_nvenc, notices)
        self._destination = destination
        self._engine = engine
        self._notices = notices
        self._progress = progress
        self._frames_done = 0
        self._segments, self._resumed = 1, 0
        self._device = engine.name

    def execute(self) -> Result:
        with write_failures(self._destination):
            if self._destination.path is None:
                return self._result(self._write(None, None))
            with Workspace(self._destination) as workspace:
                return self._result(self._write_and_publish(workspace))

    def _write_and_publish(self, workspace: Workspace) -> Tally:
        job, overwrite = self._job, self._job.settings.overwrite
        self._destination.check(job.source.files, overwrite)  # Another run may have finished before the lock came free.
        # Each frame of a GIF is stored as a change to the one before.
        starts = [job.source.first] if job.encoding.container == GIF else job.segment_starts(self._engine.workers)
        folder = workspace.segments(describe_job(job, self._engine.model_identity), starts, overwrite, self._notices)
        can_split = job.encoding.container != GIF and job.source.identity is not None
        in_segments = len(folder.starts) > 1 or (can_split and not self._engine.is_local)
        tally = self._write(workspace.unfinished_output, folder if in_segments else None)
        self._destination.publish(workspace.unfinished_output, overwrite)
        return tally

    def _write(self, path: Path | None, folder: SegmentFolder | None) -> Tally:
        with contextlib.closing(self._open_muxer(path)) as muxer:
            if folder is None:
                tally = self._render_whole(muxer)
            else:
                tally = self._render_segments(folder)
                for packet in folder.joined():
                    muxer.write(packet)
            self._job.source.check_unchanged()
            muxer.finish()
        if not tally.frames_out:
            raise DainError(f"no frames of {self._job.source.name} could be read")
        return tally

    def _open_muxer(self, path: Path | None) -> Muxer:
        job = self._job
        if path and self._destination.names:
            return ImageMuxer(path, self._destination.names, job.encoding, job.source, self._notices)
        return ContainerMuxer(path, job.encoding, job.source, job.part, job.settings.lossless, self._notices)

    def _render_whole(self, muxer: Muxer) -> Tally:
        worker = self._engine.local_worker(self._notices)
        self._device = str(worker.device)
        if not self._engine.is_local:
            self._notices.add(f"GIFs and pipes are not split into segments, so only {worker.device} here was used")
        self._advance(0)
        return render_whole(self._job, worker, muxer, self._notices, self._advance)

    def _render_segments(self, folder: SegmentFolder) -> Tally:
        indices = range(len(folder.starts))
        finished = set(filter(folder.is_finished, indices))
        self._segments, self._resumed = len(indices), len(finished)
        self._advance(sum(folder.summary(index).tally.frames_out for index in finished))
        missing = [index for index in indices if index not in finished]
        self._engine.render(self._job, folder, missing, self._notices, self._advance)
        tally = Tally()
        for summary in map(folder.summary, indices):
            tally += summary.tally
            for topic, text in summary.notices.items():
                self._notices.add(text, topic)
        return tally

    def _advance(self, frames: int) -> None:
        self._frames_done += frames
        if self._progress:
            self._progress(Progress(self._job.source.name, self._frames_done, self._job.frames_total))

    def _result(self, tally: Tally) -> Result:
        job = self._job
        return Result(
            input=job.source.name,
            output=self._destination.path,
            frames_in=tally.frames_in,
            frames_out=tally.frames_out,
            frames_generated=tally.frames_generated,
            input_fps=job.source.clock.rate,
            output_fps=job.timeline.rate,
            duration_seconds=round(tally.duration_seconds, 6),
            cuts=tuple(tally.cuts),
            repeats=tally.repeats,
            notices=tuple(self._notices.by_topic.values()),
            codec=job.encoding.codec,
            pixel_format=job.encoding.pixel_format,
            device=self._device,
            segments=self._segments,
            segments_resumed=self._resumed,
            elapsed_seconds=round(time.perf_counter() - self._started, 3),
        )
