"""The training loop, for one process or for each of torchrun's."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import distributed

from dain.errors import DainError, InputError
from dain.training.checkpoint import CHECKPOINT_NAME, Checkpoint
from dain.training.data.clips import Clip
from dain.training.data.flat_pictures import Stills
from dain.training.data.pool import FramePool, plan_shards
from dain.training.data.split import validation_triplets
from dain.training.report import Report
from dain.training.step import TrainingStep

from .losses.objective import convolution_type
from .losses.perception import Perception

_SECONDS_BETWEEN_SAVES = 60
_SECONDS_BETWEEN_VALIDATIONS = 180
_GPU_STEPS_BETWEEN_CHECKS = 20  # A check waits for the GPU.


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def train(
    run: Checkpoint,
    training: Sequence[Clip],
    validation: Sequence[Clip],
    folder: Path,
    device: torch.device,
    *,
    pictures: Sequence[Path] = (),
    resnet: Path | None = None,
    tensorboard: bool = False,
) -> None:
    """Takes `run` to its end, saving it in `folder`. Ctrl-C and SIGTERM save it and raise KeyboardInterrupt."""
    with contextlib.ExitStack() as stack:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", device.index)))
            stack.enter_context(torch.cuda.device(device))
        rank = 0
        if process_count() > 1:
            distributed.init_process_group(
                "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
            )
            stack.callback(distributed.destroy_process_group)
            rank = distributed.get_rank()
        settings = run.settings
        shards = plan_shards(training, int(settings.pool_gigabytes * 1e9), settings.seed)
        pool = FramePool(shards, device, settings.real_per_batch, rank * len(shards) // process_count())
        stack.callback(pool.close)
        stills = Stills(pictures, device) if pictures else None
        perception = None if resnet is None else Perception(resnet, device, convolution_type(device))
        run.model.to(device).train().requires_grad_()
        if settings.keep_motion:
            run.model.get_submodule("motion").requires_grad_(False)
        step = TrainingStep(run.model, pool, settings, stills, perception)
        _adopt_optimizer_state(run, step, folder)
        step.start(run.step)
        report = None
        if rank == 0:
            board_folder = folder / "tensorboard" if tensorboard else None
            report = Report(validation_triplets(validation), run.progress, board_folder)
            stack.callback(report.close)
            report.validate(run.model, run.step, "before")
            run.save(folder)
        _loop(run, step, report, folder, device, stack.enter_context(_stop_requests()))


def _adopt_optimizer_state(run: Checkpoint, step: TrainingStep, folder: Path) -> None:
    state = step.optimizer.state
    if run.step:
        for name, tensor in state.items():
            if name not in run.optimizer_state or run.optimizer_state[name].shape != tensor.shape:
                raise InputError(f"{folder / CHECKPOINT_NAME} is damaged: its optimiser's {name} does not fit")
            tensor.copy_(run.optimizer_state[name])
    run.optimizer_state = state


def _loop(
    run: Checkpoint,
    step: TrainingStep,
    report: Report | None,
    folder: Path,
    device: torch.device,
    stop: threading.Event,
) -> None:
    saved_step, saved_at, validated_at = run.step, run.seconds, run.seconds
    while run.progress < 1:
        loss, stopping = _advance(run, step, device, stop)
        if not math.isfinite(loss):
            raise DainError(
                f"the loss or the weights became NaN by step {run.step}; "
                f"{folder} keeps step {saved_step}. Try a lower --learning-rate"
            )
        finished = run.progress >= 1
        if finished or stopping or run.seconds - saved_at >= _SECONDS_BETWEEN_SAVES:
            saved_step, saved_at = run.step, run.seconds
            if report is not None:
                run.save(folder)
        if report is not None:
            report.loss(run.step, run.progress, loss)
            if finished or run.seconds - validated_at >= _SECONDS_BETWEEN_VALIDATIONS:
                validated_at = run.seconds
                report.validate(run.model, run.step, "after" if finished else "so far")
        if stopping and not finished:
            raise KeyboardInterrupt


def _advance(run: Checkpoint, step: TrainingStep, device: torch.device, stop: threading.Event) -> tuple[float, bool]:
    """Runs a few steps. Returns their mean loss and whether to stop; all processes get the same answers and clock."""
    started, steps = time.monotonic(), 0
    while steps < (_GPU_STEPS_BETWEEN_CHECKS if device.type == "cuda" else 1) and run.progress < 1:
        step(run.step, run.progress)
        run.step += 1
        steps += 1
    # The last update can break the weights before any loss shows it.
    broken = 0 * torch.cat([parameter.detach().flatten() for parameter in run.model.parameters()]).sum()
    facts = [float(step.take_loss_sum() + broken) / steps, time.monotonic() - started, float(stop.is_set())]
    if distributed.is_initialized():
        shared = torch.tensor(facts, device=device) / distributed.get_world_size()
        distributed.all_reduce(shared)
        facts = shared.tolist()
    loss, seconds, stopping = facts
    run.seconds += seconds
    return loss, stopping > 0


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that the run stops between two steps. Their own handlers run then."""
    requested, received = threading.Event(), []

    def postpone(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        requested.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, postpone) for number in numbers}
    try:
        yield requested
    except KeyboardInterrupt:
        if received and callable(handler := previous[received[0]]):
            handler(received[0], None)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
