"""Deals a job's segments out to workers in other processes, and follows their progress."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Sequence

from dain.errors import DainError
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.plan import Job

SECONDS_BETWEEN_LOOKS = 1


def plan_tasks(job: Job, folder: SegmentFolder, indices: Sequence[int], workers: int) -> list[range]:
    """Most tasks are one segment. Neighbours in one long GOP go together, or each would decode it from the top."""

    def stretch(item: tuple[int, int]) -> object:
        position, index = item
        return index - position, job.source.decoding_start(folder.starts[index])

    tasks: list[range] = []
    for _, items in itertools.groupby(enumerate(indices), stretch):
        group = [index for _, index in items]
        count = min(workers, len(group))
        edges = [group[0] + len(group) * piece // count for piece in range(count + 1)]
        tasks += itertools.starmap(range, itertools.pairwise(edges))
    return tasks


class TaskProgress:
    """Counts the frames of each segment once, as it appears in the folder."""

    def __init__(self, folder: SegmentFolder, tasks: list[range], advance: Callable[[int], None]) -> None:
        self._folder = folder
        self._advance = advance
        self._waiting = {task: collections.deque(task) for task in tasks}
        self._long = [task for task in tasks if len(task) > 1]

    def look(self, finished: Sequence[range]) -> None:
        for task in (*finished, *self._long):
            waiting = self._waiting[task]
            while waiting and (frames := self._frames(waiting[0])) is not None:
                waiting.popleft()
                self._advance(frames)

    def _frames(self, index: int) -> int | None:
        with contextlib.suppress(FileNotFoundError, DainError):
            return self._folder.summary(index).tally.frames_out
        return None
