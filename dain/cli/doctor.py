"""Say which kernels run on each device, and why."""

import argparse
import importlib.metadata
import platform
import warnings

import torch

import dain
import dain_ops
from dain.errors import DainError
from dain.loading import load_model
from dain.models.network.kernels import LIBRARY as NETWORK_KERNELS
from dain_ops.runtime.cache import cache_folder

_DESCRIPTIONS = {"cuda": "CUDA kernels", "cpu": "C++ kernels", "reference": "PyTorch reference"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> int:
    print(f"dain {dain.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    print(", ".join(f"{name} {_version(name)}" for name in ("torch", "av", "opencv-python-headless", "ray")))
    print(f"kernel cache: {cache_folder()}")
    devices = {torch.device("cpu"): f"{torch.get_num_threads()} threads"}
    for index in range(torch.cuda.device_count()):
        devices[torch.device("cuda", index)] = torch.cuda.get_device_name(index)
    if torch.backends.mps.is_available():
        devices[torch.device("mps")] = "Apple GPU"
    working = [_examine(device, description) for device, description in devices.items()]
    if not torch.cuda.device_count():
        cause = "this build of torch has no CUDA" if torch.version.cuda is None else "no NVIDIA GPU or driver was found"
        print(f"\ncuda: not used, because {cause}")
    return 0 if all(working) else 1


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _examine(device: torch.device, description: str) -> bool:
    print(f"\n{device} ({description})")
    for name, status in (("ops", dain_ops.backend(device)), ("network", NETWORK_KERNELS.status(device))):
        print(f"  {name}: {_DESCRIPTIONS[status.backend]}; {status.reason}")
    try:
        with warnings.catch_warnings(action="ignore", category=dain_ops.ReferenceBackendWarning):
            error = _trial_error(device)
    except (DainError, RuntimeError) as failure:
        print(f"  trial: FAILED; {failure}")
        return False
    works = error < 0.02
    print(f"  trial: {'passed' if works else 'FAILED'}; a pan came out {255 * error:.1f} levels from the truth")
    return works


def _trial_error(device: torch.device) -> float:
    """Interpolates a pan over a smooth pattern, which a plain blend would miss by far."""
    pattern = torch.rand(1, 3, 16, 18, generator=torch.Generator().manual_seed(0))
    picture = torch.nn.functional.interpolate(pattern, scale_factor=8, mode="bicubic").to(device)
    first, middle, last = (picture[..., shift : shift + 128].contiguous() for shift in (0, 5, 10))
    stream = load_model("fast", device).stream()
    stream.push(first)
    stream.push(last)
    return float((stream.render(0.5) - middle)[..., 16:-16].abs().mean())
