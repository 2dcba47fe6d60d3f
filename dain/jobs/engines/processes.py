"""Several devices of one machine, each with a process of its own, so that they share no GIL and no CUDA state."""

import concurrent.futures
import contextlib
import os
import pickle
import signal
import threading
import types
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

import torch

from dain.errors import DainError
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.plan import Job
from dain.models import Interpolator
from dain.notices import Notices
from dain.pipeline.device.placement import CPU, on_device

from .local import Advance, Engine, cards_of, run_task
from .tasks import POLL_SECONDS, TaskProgress, plan_tasks

_this_worker = types.SimpleNamespace(device=None, engine=None)


class _SpawnContext(SpawnContext):
    """Remembers the processes that a pool starts, because a pool can only wait for them."""

    def __init__(self) -> None:
        self.processes: list[SpawnProcess] = []

    def Process(self, *arguments: Any, **keywords: Any) -> SpawnProcess:  # type: ignore[override]
        self.processes.append(SpawnProcess(*arguments, **keywords))
        return self.processes[-1]


def _start_worker(devices: Any, lifeline: Connection) -> None:
    def end_with_parent() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    device = devices.get()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    _this_worker.device = device


def _render(model: bytes, job: Job, folder: SegmentFolder, task: range, threads: int) -> range:
    """Runs one task in a worker process.

    The model is sent with the tasks. Passing it when the process starts would block until that has imported torch.
    """
    _this_worker.engine = _this_worker.engine or Engine(pickle.loads(model), _this_worker.device)
    return run_task(_this_worker.engine, job, folder, task, threads)


@contextlib.contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Processes that start in this block inherit the signal mask, so Ctrl-C prints no traceback while they import."""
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
        self._context = context = _SpawnContext()
        unclaimed = context.SimpleQueue()
        for device in self._devices:
            unclaimed.put(device)
        # Workers end when this pipe closes, which it does even if this process is killed.
        watched, self._lifeline = context.Pipe(duplex=False)
        return concurrent.futures.ProcessPoolExecutor(self.workers, context, _start_worker, (unclaimed, watched))

    def render(
        self, job: Job, folder: SegmentFolder, indices: Sequence[int], notices: Notices, advance: Advance
    ) -> None:
        try:
            self._pool = pool = self._pool or self._start_pool()
            tasks = plan_tasks(job, folder, indices, self.workers)
            progress = TaskProgress(folder, tasks, notices, advance)
            model, threads = pickle.dumps(on_device(self._model, CPU)), torch.get_num_threads()
            with _sigint_blocked():
                running = {pool.submit(_render, model, job, folder, task, threads) for task in tasks}
            while running:
                done, running = concurrent.futures.wait(running, POLL_SECONDS, "FIRST_COMPLETED")
                progress.poll([future.result() for future in done])
        except BaseException as error:
            self.close()
            if isinstance(error, concurrent.futures.BrokenExecutor):
                raise DainError("a worker process died; run the same command again to carry on") from error
            raise

    def close(self) -> None:
        if self._pool:
            self._lifeline.close()
            for process in filter(SpawnProcess.is_alive, self._context.processes):
                process.kill()  # One that is still importing does not watch the pipe yet.
            self._pool.shutdown()
            self._pool = None
