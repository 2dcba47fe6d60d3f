"""One planned job, from the lock on its output to the result."""

import contextlib
import dataclasses
import functools
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dain.errors import DainError
from dain.media.containers import GIF
from dain.media.extent import Extent
from dain.media.source import Source
from dain.media.write.file_muxers import open_muxer
from dain.media.write.images.image_muxer import ImageMuxer
from dain.media.write.muxer import Muxer
from dain.media.write.trial import prove_output
from dain.notices import Notices
from dain.options import Settings

from .engines.local import Engine
from .folder.disk import stamp
from .folder.inheriting import Continuation, Fault, inherit
from .folder.ownership import Ownership
from .folder.segments import SegmentFolder
from .folder.workspace import Workspace
from .planning.destination import write_failures
from .planning.identity import describe_job
from .planning.plan import Job, plan_job
from .results import Progress, Result, Tally
from .verifying import check_output
from .worker import render_whole


class Run:
    def __init__(
        self,
        source: Source,
        ownership: Ownership,
        settings: Settings,
        engine: Engine,
        notices: Notices,
        progress: Callable[[Progress], None] | None,
    ) -> None:
        self._started = time.perf_counter()
        cards = engine.cards if settings.hardware_codecs else ()
        self._plan = functools.partial(plan_job, source, ownership.destination.container, cards=cards)
        self._use(self._plan(settings, notices=notices))
        self._planned_tracks: list[Extent] = []
        self._ownership, self._destination = ownership, ownership.destination
        self._workspace: Workspace | None = None
        self._engine = engine
        self._notices = notices
        self._progress = progress
        self._frames_done = 0
        self._segments, self._resumed = 1, 0
        self._device = engine.name

    def _use(self, job: Job) -> None:
        self._job, self._output = job, prove_output(job.source, job.encoding, job.part, job.settings)

    def execute(self) -> Result:
        with write_failures(self._destination):
            if self._destination.path is None:
                return self._result(self._write(None, None))
            with Workspace(self._ownership) as self._workspace:
                return self._result(self._write_and_publish(self._workspace))

    def _write_and_publish(self, workspace: Workspace) -> Tally:
        inherited = self._inherit(workspace)
        job, publisher = self._job, workspace.publisher
        # Another run may have finished before the lock came free, and only now is the number of images known.
        self._ownership.replaced(job.frames_total or 1)
        description = inherited.description if inherited else describe_job(job, self._engine.model_identity)
        key = self._key(description)
        if (tally := publisher.approved(key, self._notices)) is None:
            folder = self._segment_folder(workspace, description)
            if folder and inherited and inherited.wrong_from is not None:
                folder = folder.ending_with(inherited.wrong_from)
            tally = self._write(workspace.unfinished_output, folder)
            workspace.check_ours()
            publisher.keep(workspace.unfinished_output)
            check_output(publisher.finished, job, tally, self._planned_tracks)
            publisher.approve(key, tally, self._notices)
        publisher.publish(self._notices)
        return tally

    def _inherit(self, workspace: Workspace) -> Continuation | None:
        """Takes over a job that release 0.1 began with this command, if there is one."""
        if (begun := workspace.begun_by_release_0_1()) is None:
            return None
        plan = functools.partial(self._plan, notices=Notices(quiet=True))
        outcome = inherit(begun, self._job, plan, self._engine.model_identity)
        if isinstance(outcome, Fault):
            self._notices.add(f"making the segments that release 0.1 left again, because {outcome.cause}")
            workspace.set_aside()
            return None
        if outcome is None or not workspace.can_resume(outcome.description):
            return None
        if outcome.job.encoding.codec != self._job.encoding.codec:
            self._notices.add(f"going on with {outcome.job.encoding.codec}, in which release 0.1 began this job")
        if outcome.wrong_from is not None:
            self._notices.add("release 0.1 would have held the last frame past --end, so its segment is made anew")
        self._use(outcome.job)
        return outcome

    def _key(self, description: dict[str, str]) -> str | None:
        """Equal for two runs only if they would write the same output, with all its tracks. A pipe has none."""
        source, settings = self._job.source, dataclasses.replace(self._job.settings, overwrite=False)
        facts = (description, settings, self._destination.names, list(map(stamp, source.files)))
        return source.identity and hashlib.sha256(ascii(facts).encode()).hexdigest()

    def _segment_folder(self, workspace: Workspace, description: dict[str, str]) -> SegmentFolder | None:
        """None if the job is rendered in one piece."""
        job = self._job
        # Each frame of a GIF is stored as a change to the one before.
        can_split = job.encoding.container != GIF and job.source.identity is not None
        starts = job.segment_starts(self._engine.workers) if can_split else [job.source.first]
        folder = workspace.segments(description, starts, job.settings.overwrite, self._notices)
        return folder if len(folder.starts) > 1 or (can_split and not self._engine.is_local) else None

    def _write(self, path: Path | None, folder: SegmentFolder | None) -> Tally:
        if folder:
            # The header's notices are due now, but a muxer that stayed open would hold an idle encoder.
            with self._muxer(path):
                pass
            tally = self._render_segments(folder)
        with self._muxer(path) as muxer:
            if folder:
                for packet in folder.joined(is_h264=muxer.context.codec.canonical_name == "h264"):
                    muxer.write(packet)
            else:
                tally = self._render_whole(muxer)
            self._job.source.check_unchanged()
            if not tally.frames_out:
                raise DainError(f"no frames of {self._job.source.name} could be read")
            if self._workspace:
                self._workspace.check_ours()
            muxer.finish()
            self._planned_tracks = muxer.planned
        return tally

    @contextlib.contextmanager
    def _muxer(self, path: Path | None) -> Iterator[Muxer]:
        job, names = self._job, self._destination.names
        if self._workspace:
            self._workspace.check_ours()
        with contextlib.ExitStack() as stack:
            if feed := job.source.open_tracks():
                stack.callback(feed.close)
            if path and names:
                muxer: Muxer = ImageMuxer(
                    path, names, self._destination.first_number, self._output, feed, self._notices
                )
            else:
                muxer = open_muxer(path, self._output, feed, self._notices)
            stack.callback(muxer.close)
            yield muxer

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
        if self._workspace:
            self._workspace.check_ours()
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
