"""Video tracks beside the main one, such as a second angle, the other eye or a depth map. Each is a job of its own."""

import dataclasses
import functools
from collections.abc import Callable

import av

from dain import __version__
from dain.errors import InputError
from dain.media.write.muxer import OutputPlan
from dain.media.write.track_methods import TrackMethod
from dain.media.write.video_streams import RenderedVideo
from dain.notices import Notices

from .engines.local import Engine
from .folder.segments import SegmentFolder
from .folder.workspace import Workspace
from .planning.identity import describe_plan
from .planning.plan import Job, plan_job
from .planning.signing import json_hash


class FurtherVideos:
    """Plans the tracks that `output` wants rendered."""

    def __init__(self, main: Job, output: OutputPlan, cards: tuple[int, ...], notices: Notices) -> None:
        self._jobs: dict[int, Job] = {}
        self._notices = notices
        for index in (index for index, method in output.methods.items() if method.is_rendered):
            try:
                self._jobs[index] = _plan(main, index, cards, self._notices_of(index))
            except InputError as error:
                notices.add(f"dropped video track {index}, because {error}")
        self.frames_total = sum(job.frames_total or 0 for job in self._jobs.values())

    def render(
        self, output: OutputPlan, workspace: Workspace, key: str | None, engine: Engine, advance: Callable[[int], None]
    ) -> OutputPlan:
        """Returns `output` with these tracks. `key` tells this job's segments from those of any other."""
        methods = dict(output.methods)
        for index, job in self._jobs.items():
            starts = job.segment_starts(engine.workers, engine.on_cpu)
            identity = json_hash(key, __version__, describe_plan(job), list(map(str, starts)))
            folder = SegmentFolder(workspace.track_folder(index), identity, starts)
            finished = set(filter(folder.is_finished, range(len(starts))))
            advance(sum(folder.summary(segment).tally.frames_out for segment in finished))
            missing = [segment for segment in range(len(starts)) if segment not in finished]
            engine.render(job, folder, missing, self._notices_of(index), advance)
            packets = folder.joined(is_h264=av.Codec(job.encoding.codec, "w").canonical_name == "h264")
            methods[index] = TrackMethod(functools.partial(RenderedVideo, encoding=job.encoding, packets=packets))
        return output._replace(methods=methods)

    def _notices_of(self, index: int) -> Notices:
        def tell(text: str) -> None:
            if text not in self._notices.by_topic.values():
                self._notices.add(f"video track {index}: {text}")

        return Notices(quiet=True, listener=tell)


def _plan(main: Job, index: int, cards: tuple[int, ...], notices: Notices) -> Job:
    """The same part as the main job's, on the same clock. Frames' numbers and masks belong to the main track."""
    start, end = (None if time is None else time - main.source.zero for time in (main.part.start, main.part.end))
    settings = dataclasses.replace(main.settings, start=start, end=end, start_frame=None, end_frame=None)
    source = main.source.further_video(index, settings, notices)
    if source.picture.plane_shapes[0] != main.source.picture.plane_shapes[0]:
        settings = dataclasses.replace(settings, still_mask=None)
    return plan_job(source, main.encoding.container, settings, cards, notices)
