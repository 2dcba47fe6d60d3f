"""Deals a job's segments out to workers in other processes, and follows their progress."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Sequence

from dain.cancellation import check_cancelled
from dain.errors import DainError
from dain.jobs.folder.segments import SegmentFolder, Summary
from dain.jobs.planning.plan import Job
from dain.notices import Notices

POLL_SECONDS = 0.1


def plan_tasks(job: Job, folder: SegmentFolder, indices: Sequence[int], workers: int) -> list[range]:
    """Groups segments into tasks, usually one each.

    Segments within one long GOP share a task. Otherwise each would decode that GOP from its keyframe.
    """

    def gop_of(item: tuple[int, int]) -> object:
        position, index = item
        return index - position, job.source.decoding_start(folder.starts[index])

    tasks: list[range] = []
    for _, items in itertools.groupby(enumerate(indices), gop_of):
        group = [index for _, index in items]
        count = min(workers, len(group))
        edges = [group[0] + len(group) * piece // count for piece in range(count + 1)]
        tasks += itertools.starmap(range, itertools.pairwise(edges))
    return tasks


class TaskProgress:
    """Passes on the frame count and the notices of each segment once, as it appears in the folder."""

    def __init__(
        self, folder: SegmentFolder, tasks: list[range], notices: Notices, advance: Callable[[int], None]
    ) -> None:
        self._folder = folder
        self._notices = notices
        self._advance = advance
        self._waiting = {task: collections.deque(task) for task in tasks}
        self._long = [task for task in tasks if len(task) > 1]

    def poll(self, finished: Sequence[range]) -> None:
        check_cancelled()
        for task in (*finished, *self._long):
            waiting = self._waiting[task]
            while waiting and (summary := self._summary(waiting[0])):
                waiting.popleft()
                for topic, text in summary.notices.items():
                    self._notices.add(text, topic)
                self._advance(summary.tally.frames_out)

    def _summary(self, index: int) -> Summary | None:
        with contextlib.suppress(FileNotFoundError, DainError):
            return self._folder.summary(index)
        return None
