"""One small frame from the network, against the truth. It needs no video library."""

import torch

from dain.loading import load_model
from dain.notices import Notices
from dain.pipeline.device.precision import choose_precision, pan, trial_frame


def trial(device: torch.device) -> tuple[str, float]:
    """The precision that a job would get, with its cause if that is not the fastest, and the frame's mean error."""
    model, notices = load_model("fast", device), Notices(quiet=True)
    precision = choose_precision(model, device, None, notices)
    error = trial_frame(model, device, precision) - pan([0, 5, 10], 128, 128)[1]
    return next(iter(notices.by_topic.values()), precision), float(error[..., 16:-16].abs().mean())
