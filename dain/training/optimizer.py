"""Muon for the hidden convolutions and Adam for the rest, on one flat gradient.

torch.optim.Muon takes only matrices and orthogonalises them one by one, which costs hundreds of small launches a
step. Here all convolutions of one width go through the iteration together.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

_MUON_RATE = 2.0  # relative to Adam's
# A head's inputs are all positive, so Adam's steps on its weights add up, and at the full rate its output jitters.
_HEAD_RATE = 0.2
_MUON_DECAY = 0.05
_MUON_MOMENTUM, _ADAM_MOMENTUM, _ADAM_MEMORY = 0.95, 0.9, 0.99
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients


def _is_hidden(name: str, parameter: Tensor) -> bool:
    return parameter.ndim == 4 and (".pairs." in name or (".stem." in name and "encoder_quarter" not in name))


def _adam_rate(name: str, part_rates: Mapping[str, float]) -> float:
    share = next((rate for part, rate in part_rates.items() if name.startswith(part)), 1.0)
    return share * (_HEAD_RATE if name.endswith(".head.weight") else 1.0)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings all singular values of each matrix near 1. Columns of zeros stay zero and change nothing."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.transpose(1, 2)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Optimizer:
    """A step reads its rate from a tensor and never waits for the device, so it fits in a CUDA graph."""

    def __init__(self, model: nn.Module, part_rates: Mapping[str, float] | None = None) -> None:
        named = [(name, parameter) for name, parameter in model.named_parameters() if parameter.requires_grad]
        hidden: list[Tensor] = [parameter for name, parameter in named if _is_hidden(name, parameter)]
        others = [parameter for name, parameter in named if not _is_hidden(name, parameter)]
        self._parameters: list[Tensor] = [*hidden, *others]
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._hidden, self._hidden_size = hidden, sum(self._sizes[: len(hidden)])
        device = others[0].device
        self.state = {
            "momentum": torch.zeros(sum(self._sizes), device=device),
            "variance": torch.zeros(sum(self._sizes) - self._hidden_size, device=device),
            "steps": torch.zeros((), device=device),
        }
        # For each width, where each matrix's entries lie in the flat vector. Padding points one past its end.
        places: defaultdict[int, list[Tensor]] = defaultdict(list)
        self._scale = torch.empty(self._hidden_size, device=device)
        flat_places = torch.arange(self._hidden_size, device=device).split(self._sizes[: len(hidden)]) if hidden else ()
        for parameter, place in zip(hidden, flat_places, strict=True):
            places[len(parameter)].append(place.view(len(parameter), -1).T)
            # This makes an update as large as Adam's typically is.
            self._scale[place] = 0.2 * _MUON_RATE * max(len(parameter), parameter[0].numel()) ** 0.5
        rates = [_adam_rate(name, part_rates or {}) for name, parameter in named if not _is_hidden(name, parameter)]
        self._adam_scale = torch.tensor(rates).repeat_interleave(torch.tensor(self._sizes[len(hidden) :])).to(device)
        self._groups = [
            nn.utils.rnn.pad_sequence(group, True, self._hidden_size).transpose(1, 2).contiguous()
            for group in places.values()
        ]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """Clips the gradient to a norm of 1, applies it and clears it."""
        gradient = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in self._parameters])
        gradient /= gradient.norm().clamp(min=1)
        split = self._hidden_size
        update = torch.cat([self._muon(gradient[:split]), self._adam(gradient[split:])]) * rate
        if self._hidden:
            torch._foreach_mul_(self._hidden, 1 - rate * (_MUON_RATE * _MUON_DECAY))
        parts = [part.view_as(p) for part, p in zip(update.split(self._sizes), self._parameters, strict=True)]
        torch._foreach_sub_(self._parameters, parts)
        for parameter in self._parameters:
            parameter.grad = None

    def _muon(self, gradient: Tensor) -> Tensor:
        momentum = self.state["momentum"][: self._hidden_size].lerp_(gradient, 1 - _MUON_MOMENTUM)
        ahead = nn.functional.pad(gradient.lerp(momentum, _MUON_MOMENTUM), (0, 1))
        update = torch.empty_like(ahead)
        for places in self._groups:
            update.scatter_(0, places.flatten(), orthogonalise(ahead[places]).flatten())
        return update[:-1] * self._scale

    def _adam(self, gradient: Tensor) -> Tensor:
        steps = self.state["steps"].add_(1)
        momentum = self.state["momentum"][self._hidden_size :].lerp_(gradient, 1 - _ADAM_MOMENTUM)
        variance = self.state["variance"].lerp_(gradient.square(), 1 - _ADAM_MEMORY)
        first, second = (1 - (steps * math.log(decay)).exp() for decay in (_ADAM_MOMENTUM, _ADAM_MEMORY))
        return self._adam_scale * momentum / first / ((variance / second).sqrt() + 1e-10)
