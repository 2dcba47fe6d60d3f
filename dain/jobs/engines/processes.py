"""Several devices of one machine, each with a process of its own, so that they share no GIL and no CUDA state."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch

from dain.errors import DainError
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.plan import Job
from dain.models import Interpolator
from dain.notices import Notices
from dain.pipeline.device.placement import CPU, on_device

from .local import Advance, Engine, cards_of, render_alone
from .tasks import SECONDS_BETWEEN_LOOKS, TaskProgress, plan_tasks

_engine_of_this_process: list[Engine] = []


def _start_worker(model: bytes, devices: Any, lifeline: Connection) -> None:
    def end_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    device = devices.get()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    _engine_of_this_process.append(Engine(pickle.loads(model), device))


def _render(job: Job, folder: SegmentFolder, task: range, threads: int) -> range:
    return render_alone(_engine_of_this_process[0], job, folder, task, threads)


@contextlib.contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Processes that start in this block inherit that, and so print no traceback while they import."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class DevicesEngine(Engine):
    is_local = False

    def __init__(self, model: Interpolator, devices: list[torch.device]) -> None:
        super().__init__(model, devices[0])
        self._devices = devices
        self.workers, self.cards = len(devices), cards_of(devices)
        self.name = ",".join(map(str, devices))
        self._pool: concurrent.futures.ProcessPoolExecutor | None = None

    def _start_pool(self) -> concurrent.futures.ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        unclaimed = context.SimpleQueue()
        for device in self._devices:
            unclaimed.put(device)
        # Workers end when this pipe closes, which it does even if this process is killed.
        watched, self._lifeline = context.Pipe(duplex=False)
        arguments = (pickle.dumps(on_device(self._model, CPU)), unclaimed, watched)
        return concurrent.futures.ProcessPoolExecutor(self.workers, context, _start_worker, arguments)

    def render(
        self, job: Job, folder: SegmentFolder, indices: Sequence[int], notices: Notices, advance: Advance
    ) -> None:
        try:
            self._pool = pool = self._pool or self._start_pool()
            tasks = plan_tasks(job, folder, indices, self.workers)
            progress = TaskProgress(folder, tasks, advance)
            with _ctrl_c_held_back():
                running = {pool.submit(_render, job, folder, task, torch.get_num_threads()) for task in tasks}
            while running:
                done, running = concurrent.futures.wait(running, SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED")
                progress.look([future.result() for future in done])
        except BaseException as error:
            self.close()
            if isinstance(error, concurrent.futures.BrokenExecutor):
                raise DainError("a worker process died; run the same command again to carry on") from error
            raise

    def close(self) -> None:
        if self._pool:
            self._lifeline.close()
            self._pool.shutdown()
            self._pool = None
