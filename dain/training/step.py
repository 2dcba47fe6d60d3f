"""One training step: data, forward, backward and optimiser. On a single GPU it replays as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from dain.models import Interpolator, Network
from dain.training.batches import Batch, BatchMaker
from dain.training.objective import Objective
from dain.training.optimizer import Optimizer
from dain.training.pool import FramePool
from dain.training.settings import Settings

_WARM_UP_STEPS = 150
_DECAY_SHARE = 0.7


class TrainingStep:
    def __init__(self, model: Interpolator, pool: FramePool, settings: Settings, compiled: bool) -> None:
        self.optimizer = Optimizer(model)
        self._model, self._pool, self._settings = model, pool, settings
        self._device = device = pool.pixels.device
        self._rank = distributed.get_rank() if distributed.is_initialized() else 0
        self._rate, self._guidance, self._loss_sum = (torch.zeros((), device=device) for _ in range(3))
        self._make_batch: Callable[[], Batch] = BatchMaker(pool, settings)
        self._objective: Callable[[Batch, Tensor], Tensor] = Objective(model, settings.sharpness_weight)
        if distributed.is_initialized():
            self._objective = DistributedDataParallel(
                self._objective, find_unused_parameters=not isinstance(model, Network)
            )
        if compiled:
            self._make_batch = torch.compile(self._make_batch, dynamic=False)
            self._objective = torch.compile(self._objective, dynamic=False)
        self._graph: torch.cuda.CUDAGraph | None = None

    def warm_up(self, step: int) -> None:
        """Loads the first shard, and does the compiling and capturing that should not count as training time."""
        self._pool.prepare(step)
        if self._device.type != "cuda" or distributed.is_initialized() or not isinstance(self._model, Network):
            return
        # Capturing needs a few real steps first. Their rate is 0, and the optimiser's state is put back.
        saved = {name: tensor.clone() for name, tensor in self.optimizer.state.items()}
        stream = torch.cuda.Stream(self._device)
        stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for _ in range(2):
                self._run()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=stream):
                self._run()
        torch.cuda.synchronize(self._device)
        for name, tensor in saved.items():
            self.optimizer.state[name].copy_(tensor)
        self._loss_sum.zero_()

    def __call__(self, step: int, progress: float) -> None:
        """`progress` runs from 0 to 1. The samples depend only on the seed, the step and the process."""
        self._pool.prepare(step)
        warmth = min(1, max((step + 1) / _WARM_UP_STEPS, 10 * progress))
        self._rate.fill_(self._settings.learning_rate * warmth * min(1, (1 - progress) / _DECAY_SHARE))
        self._guidance.fill_(max(0.15, 1 - 1.5 * progress))
        seed = hash((self._settings.seed, self._rank, step)) % 2**63
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.manual_seed(seed)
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
        with torch.no_grad():
            batch = self._make_batch()
        loss = self._objective(batch, self._guidance)
        loss.backward()
        self.optimizer.step(self._rate)
        self._loss_sum += loss.detach()
