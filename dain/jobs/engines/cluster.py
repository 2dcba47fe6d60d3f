"""Several machines through Ray, which places the tasks, and retries after a crash."""

import contextlib
import logging
import os
import socket
from collections.abc import Sequence
from typing import Any

import torch

from dain.errors import DainError, InputError
from dain.jobs.folder.segments import SegmentFolder
from dain.jobs.planning.plan import Job
from dain.loading import resolve_device
from dain.models import Interpolator
from dain.notices import Notices
from dain.pipeline.device.placement import CPU, on_device

from .local import Advance, Engine, run_task
from .tasks import POLL_SECONDS, TaskProgress, plan_tasks

_RETRIES = 5
_CONNECT_SECONDS = 5


def _render(model: Interpolator, device: str, job: Job, folder: SegmentFolder, task: range, threads: int) -> range:
    for path in (job.source.files[0], folder.path):
        if not path.exists():
            raise InputError(f"{socket.gethostname()} cannot see {path}; every node needs it under that same path")
    return run_task(Engine(model, resolve_device(device)), job, folder, task, threads)


def _connect(ray: Any, address: str) -> None:
    host, colon, port = address.removeprefix("ray://").rpartition(":")
    try:
        if address != "auto":
            if not colon or not port.isdecimal():
                raise ValueError("give HOST:PORT, or auto")
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}"
        ) from error


class ClusterEngine(Engine):
    """Uses the Ray connection that the caller already has, if there is one."""

    is_local = False

    def __init__(self, model: Interpolator, address: str, device: str) -> None:
        try:
            import ray
        except ImportError as error:
            raise InputError("--ray needs Ray: install dain[cluster]") from error
        super().__init__(model, CPU)
        self._ray = ray
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _connect(ray, address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = int(sum(node.get("GPU", 0) for node in nodes)) if device != "cpu" else 0
        cores = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU") or not gpus]
        if not any(cores) or (device == "cuda" and not gpus):
            self.close()
            raise InputError(f"the Ray cluster at {address} has no {'GPUs' if device == 'cuda' else 'CPUs'}")
        # A task that asks for more cores than any node has would wait for ever.
        self._threads = min(torch.get_num_threads(), max(cores))
        self._task_device = "cuda" if gpus else "cpu"
        self.on_cpu = not gpus
        self.workers = gpus or sum(count // self._threads for count in cores)
        self.name = f"{self._task_device} on Ray"
        resources: Any = {"num_gpus": 1, "num_cpus": 1} if gpus else {"num_cpus": self._threads}
        self._task = ray.remote(max_retries=_RETRIES, max_calls=0, **resources)(_render)
        self._shared_model = ray.put(on_device(model, CPU))

    def render(
        self, job: Job, folder: SegmentFolder, indices: Sequence[int], notices: Notices, advance: Advance
    ) -> None:
        ray, waiting = self._ray, []
        try:
            shared = (self._shared_model, self._task_device, ray.put(job), ray.put(folder))
            tasks = plan_tasks(job, folder, indices, self.workers)
            progress = TaskProgress(folder, tasks, notices, advance)
            waiting = [self._task.remote(*shared, task, self._threads) for task in tasks]
            while waiting:
                done, waiting = ray.wait(waiting, timeout=POLL_SECONDS)
                progress.poll(ray.get(done))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, DainError):
                raise cause from None
            reason = str(cause).strip().splitlines()[-1:]
            raise DainError(f"a Ray task failed ({type(cause).__name__}: {''.join(reason)})") from error
        finally:
            for task in waiting:
                with contextlib.suppress(ray.exceptions.RayError):
                    ray.cancel(task, force=True)

    def close(self) -> None:
        if self._owns_connection:
            self._ray.shutdown()
