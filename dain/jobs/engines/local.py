"""The engine that renders in the calling process. The others build on it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import torch

from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.destination import write_failures
from dain.jobs.planning.identity import model_identity, shipped_name
from dain.jobs.planning.plan import Job
from dain.jobs.worker import render_segments
from dain.models import Interpolator
from dain.notices import Notices
from dain.pipeline.device.placement import CPU, PlacedModel, place
from dain_ops.runtime.gpu import is_nvidia

Advance = Callable[[int], None]


def cards_of(devices: Sequence[torch.device]) -> tuple[int, ...]:
    """The NVIDIA card on which each worker would encode. Empty unless each has one."""
    return tuple(device.index or 0 for device in devices) if all(map(is_nvidia, devices)) else ()


class Engine:
    """Holds the model for any number of jobs."""

    workers = 1
    is_local = True
    model_name = ""  # If the caller asked for a shipped model by its name.

    def __init__(self, model: Interpolator, device: torch.device) -> None:
        model.compile_ahead(device)
        self._model = model
        self._device = device
        self._worker: PlacedModel | None = None
        self.name = str(device)
        self.cards = cards_of([device])
        self.on_cpu = device.type == "cpu"

    @functools.cached_property
    def model_identity(self) -> str:
        return model_identity(self._model)

    @property
    def model_label(self) -> str:
        """How an output's tag names the model. A shipped model goes by name, which still matches after an upgrade."""
        return self.model_name or self.model_identity

    def model_labels(self) -> Iterator[str]:
        """Each label under which a run may have recorded this model."""
        yield self.model_label
        yield self.model_identity if self.model_name else shipped_name(self.model_identity)

    @property
    def unplaced_model(self) -> PlacedModel:
        """The model, not yet moved to its device, for planning frames without rendering them."""
        return PlacedModel(self._model, CPU)

    def local_worker(self, notices: Notices) -> PlacedModel:
        """A worker in this process. If the device was full last time, it is tried again."""
        if self._worker is None or self._worker.device != self._device:
            self._worker = place(self._model, self._device, notices)
        if self.is_local:
            self.name = str(self._worker.device)
        return self._worker

    def render(
        self, job: Job, folder: SegmentFolder, indices: Sequence[int], notices: Notices, advance: Advance
    ) -> None:
        for _, pairs in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            render_segments(job, self.local_worker(notices), folder, range(run[0], run[-1] + 1), notices, advance)

    def close(self) -> None:
        """Stops any workers."""


def run_task(engine: Engine, job: Job, folder: SegmentFolder, task: range, threads: int) -> range:
    """Renders one task's segments in a worker process, and returns the task. Notices are stored in the segments."""
    torch.set_num_threads(threads)  # On a CPU, a convolution's last bits depend on it.
    with write_failures(folder.path):
        missing = [index for index in task if not folder.is_finished(index)]  # The task may be a second try.
        engine.render(job, folder, missing, Notices(quiet=True), lambda _: None)
    return task
