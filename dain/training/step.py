"""One training step: data, forward, backward and optimiser. On a single GPU it replays as one CUDA graph."""

import contextlib

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from dain.models import Interpolator
from dain.models.graphs import can_capture
from dain.training.batches import Batch, BatchMaker
from dain.training.data.flat_pictures import Stills
from dain.training.data.pool import FramePool
from dain.training.optimizer import Optimizer
from dain.training.recipe import LASTING_GUIDANCE, Recipe

from .losses.objective import objective_for
from .losses.perception import Perception

_WARM_UP_STEPS = 150
_DECAY_SHARE = 0.7
_MIN_FADING_STEPS, _MAX_FADING_STEPS = 1000, 10_000


class TrainingStep:
    def __init__(
        self,
        model: Interpolator,
        pool: FramePool,
        settings: Recipe,
        stills: Stills | None = None,
        perception: Perception | None = None,
    ) -> None:
        self.optimizer = Optimizer(model, settings.part_rates)
        self._pool, self._settings = pool, settings
        self._device = device = pool.pixels.device
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._rate, self._guidance, self._loss_sum = (torch.zeros((), device=device) for _ in range(3))
        self._make_batch = BatchMaker(pool, settings, stills, accelerates=model.has_curves)
        objective = objective_for(model, settings, perception)
        self._objective: nn.Module = objective
        self._is_captured = objective.fits_in_a_graph and can_capture(device) and not distributed.is_initialized()
        if distributed.is_initialized():
            # Only generated scenes teach the wide search, and nothing is known of another architecture's layers.
            has_unused_layers = not objective.fits_in_a_graph or settings.real_per_batch == settings.batch_size
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=has_unused_layers)
        self._graph: torch.cuda.CUDAGraph | None = None
        # Each step makes the next one's batch. In a graph, that fills the gaps between the network's small kernels.
        self._batch_stream: torch.cuda.Stream | None = None

    def start(self, step: int) -> None:
        """Does the loading and capturing that should not count as training time."""
        self._seed(step)
        self._batch = Batch(*(part.contiguous() for part in self._make_batch()))
        if self._is_captured:
            self._capture()

    def _capture(self) -> None:
        # Capturing needs real steps first. Their rate is 0, and all else that they change is put back.
        changed = [*self.optimizer.state.values(), *self._batch, self._loss_sum]
        saved = [tensor.clone() for tensor in changed]
        stream, self._batch_stream = torch.cuda.Stream(priority=-1), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self._run()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream):
                self._run()
        torch.cuda.synchronize()
        for tensor, value in zip(changed, saved, strict=True):
            tensor.copy_(value)

    def _seed(self, step: int) -> None:
        """Makes a step's samples depend only on the seed, the step and the process."""
        self._pool.prepare(step)
        seed = hash((self._settings.seed, self._rank, step)) % 2**63
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.manual_seed(seed)

    def __call__(self, step: int, progress: float) -> None:
        """`progress` runs from 0 to 1. Steps must come in order, from the one given to `start`."""
        warmth = min(1, max((step + 1) / _WARM_UP_STEPS, 10 * progress))
        self._rate.fill_(self._settings.learning_rate * warmth * min(1, (1 - progress) / _DECAY_SHARE))
        # The guidance fades over a third of the run, but never too soon: the terms that replace it spoil a network
        # that has had too few steps.
        guidance = self._settings.flow_guidance
        faded = min(max(3 * progress, step / _MAX_FADING_STEPS), step / _MIN_FADING_STEPS)
        self._guidance.fill_(max(min(guidance, LASTING_GUIDANCE), guidance - faded))
        self._seed(step + 1)
        if self._graph is None:
            self._run()
        else:
            self._graph.replay()

    def take_loss_sum(self) -> Tensor:
        """The sum of the losses since the last call."""
        total = self._loss_sum.clone()
        self._loss_sum.zero_()
        return total

    def _run(self) -> None:
        side = self._batch_stream
        if side is not None:
            side.wait_stream(torch.cuda.current_stream())
        with contextlib.nullcontext() if side is None else torch.cuda.stream(side):
            upcoming = self._make_batch()
        loss = self._objective(self._batch, self._guidance)
        loss.backward()
        self.optimizer.step(self._rate)
        self._loss_sum += loss.detach()
        if side is not None:
            torch.cuda.current_stream().wait_stream(side)
        for part, next_part in zip(self._batch, upcoming, strict=True):
            part.copy_(next_part)
