"""One planned job, from the lock on its output to the result."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dain.cancellation import check_cancelled
from dain.errors import DainError
from dain.media.containers import GIF
from dain.media.extent import Extent
from dain.media.read.opening import read_failures
from dain.media.source import Source
from dain.media.write.file_muxers import open_muxer
from dain.media.write.images.image_muxer import ImageMuxer
from dain.media.write.muxer import Muxer, OutputPlan
from dain.media.write.trial import prove_output
from dain.notices import Notices
from dain.options import Settings

from .engines.local import Engine
from .folder.disk import stamp
from .folder.migrations import old_finished_key
from .folder.ownership import Ownership
from .folder.segments import SegmentFolder
from .folder.workspace import Workspace
from .further_videos import FurtherVideos
from .monitor import Monitor
from .planning.destination import Destination, write_failures
from .planning.plan import Job, plan_job
from .planning.signing import json_hash, sign, stored_options
from .results import Progress, Result, Tally
from .resuming import begin, resume
from .verifying import check_output
from .worker import render_whole


@contextlib.contextmanager
def opened_muxer(path: Path | None, destination: Destination, output: OutputPlan, notices: Notices) -> Iterator[Muxer]:
    """Writes to `path` what `destination` is to hold."""
    with contextlib.ExitStack() as stack:
        if feed := output.source.open_tracks():
            stack.callback(feed.close)
        if path and destination.names:
            muxer: Muxer = ImageMuxer(path, destination.names, destination.first_number, output, feed, notices)
        else:
            muxer = open_muxer(path, output, feed, notices)
        stack.callback(muxer.close)
        yield muxer


class JobRun:
    def __init__(
        self,
        source: Source,
        ownership: Ownership,
        settings: Settings,
        engine: Engine,
        notices: Notices,
        monitor: Monitor,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self._started = time.perf_counter()
        self._ownership, self._destination = ownership, ownership.destination
        self._workspace: Workspace | None = None
        self._engine = engine
        self._notices = notices
        self._monitor = monitor
        self._progress = progress
        self._planned_tracks: list[Extent] = []
        self._frames_done = 0
        self._segments, self._resumed = 1, 0
        self._device = engine.name
        self._cards = engine.cards if settings.hardware_codecs else ()
        self._plan = functools.partial(plan_job, source, ownership.destination.container, cards=self._cards)
        self._use(self._plan(settings, notices=notices))

    def _use(self, job: Job) -> None:
        is_piped = self._destination.path is None
        self._job, self._output = job, prove_output(job.source, job.encoding, job.part, job.settings, is_piped)
        self._further = FurtherVideos(job, self._output, self._cards, self._notices)
        self._frames_total = job.frames_total and job.frames_total + self._further.frames_total
        if job.source.files:
            with read_failures(job.source.name):
                signature = sign(job.source.files[0], job.settings, self._engine.model_label)
            self._output = self._output._replace(signature=signature)

    def execute(self) -> Result:
        with write_failures(self._destination):
            if self._destination.path is None:
                return self._result(self._write(None, None))
            with self._monitor.holding(Workspace(self._ownership)) as self._workspace:
                return self._result(self._write_and_publish(self._workspace))

    def _write_and_publish(self, workspace: Workspace) -> Tally:
        publisher = workspace.publisher
        # Another run may have finished before the lock came free, and only now is the number of images known.
        self._ownership.files_to_replace(self._frames_total or 1)
        if (tally := publisher.verified_tally(self._keys_of_this_job(workspace), self._notices)) is None:
            tally = self._write(workspace.unfinished_output, self._segment_folder(workspace))
            self._monitor.enter("checking")
            publisher.stage(workspace.unfinished_output)
            check_output(publisher.finished, self._job, tally, self._planned_tracks)
            publisher.mark_verified(self._key(self._engine.model_label), tally, self._notices)
        self._monitor.enter("publishing")
        publisher.publish(self._notices)
        return tally

    def _key(self, model: str) -> str | None:
        """A hash that two runs share only if they ask for the same output, with all its tracks. A pipe has none."""
        source, options = self._job.source, stored_options(self._job.settings)
        stamps = list(map(stamp, source.files))
        return source.identity and json_hash(source.identity, stamps, options, model, self._destination.names)

    def _keys_of_this_job(self, workspace: Workspace) -> Iterator[str | None]:
        yield from map(self._key, self._engine.model_labels())
        yield old_finished_key(workspace.path, self._job, self._engine.model_identity, self._destination.names)

    def _segment_folder(self, workspace: Workspace) -> SegmentFolder | None:
        """The folder of segments, resumed or new. None if the job is rendered in one piece."""
        replan = functools.partial(self._plan, notices=Notices(quiet=True))
        if resumed := resume(workspace, self._job, replan, self._engine, self._notices):
            job, folder = resumed
            if job is not self._job:
                self._use(job)
            return folder
        # Each frame of a GIF is stored as a change to the one before.
        if self._job.encoding.container == GIF or self._job.source.identity is None:
            return None
        starts = self._job.segment_starts(self._engine.workers, self._engine.on_cpu)
        if len(starts) == 1 and self._engine.is_local:
            return None
        return begin(workspace, self._job, self._engine, starts)

    def _write(self, path: Path | None, folder: SegmentFolder | None) -> Tally:
        if folder:
            # The header's notices are due now, but a muxer that stayed open would hold an idle encoder.
            with self._muxer(path):
                pass
            tally = self._render_segments(folder)
        if self._workspace and self._further.frames_total:
            key = self._key(self._engine.model_label)
            self._output = self._further.render(self._output, self._workspace, key, self._engine, self._advance)
        if folder:
            self._monitor.enter("joining")
        with self._muxer(path) as muxer:
            if folder:
                for packet in folder.joined(is_h264=muxer.context.codec.canonical_name == "h264"):
                    check_cancelled()
                    muxer.write(packet)
            else:
                tally = self._render_whole(muxer)
                self._monitor.enter("joining")
            self._job.source.check_unchanged()
            if not tally.frames_out:
                raise DainError(f"no frames of {self._job.source.name} could be read")
            self._check_folder()
            muxer.finish()
            self._planned_tracks = muxer.planned
        return tally

    def _muxer(self, path: Path | None) -> contextlib.AbstractContextManager[Muxer]:
        self._check_folder()
        return opened_muxer(path, self._destination, self._output, self._notices)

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
        self._device, tally = self._engine.name, Tally()
        for summary in map(folder.summary, indices):
            tally += summary.tally
            for topic, text in summary.notices.items():
                self._notices.add(text, topic)
        return tally

    def _advance(self, frames: int) -> None:
        self._frames_done += frames
        progress = self._monitor.count(self._frames_done, self._frames_total)
        self._check_folder()
        if self._progress:
            self._progress(progress)

    def _check_folder(self) -> None:
        if self._workspace:
            self._workspace.check_ours()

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
