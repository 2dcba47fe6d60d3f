"""What dain runs on here."""

from collections.abc import Iterator

from dain.app.workers import Event
from dain.devices import best_device
from dain.loading import load_model
from dain.models.network.kernels import LIBRARY as KERNELS
from dain.pipeline.device.precision import trial_frame
from dain_ops.runtime.trials import device_name

from .rehearsal import NETWORK


def machine() -> Iterator[Event]:
    """Also makes one tiny frame, so that the first preview need not wait for kernels to load or compile."""
    device, faults = best_device()
    name = None if device.type == "cpu" else device_name(device)
    yield {"device": device.type, "card": name, "faults": faults}
    with NETWORK:
        model = load_model(device=device)
        trial_frame(model, device, model.precisions[0])
    status = KERNELS.status(device)
    if status.backend == "reference" and device.type in ("cpu", "cuda"):  # No kernels exist for the others.
        yield {"withoutKernels": status.reason}
