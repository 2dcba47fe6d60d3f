"""Say which kernels run on each device, and why."""

import argparse
import importlib.metadata
import platform
import tempfile
import warnings
from pathlib import Path

import torch

import dain
import dain_ops
from dain import cards
from dain.devices import first_use, gpus
from dain.errors import DainError, one_line
from dain.models.network.kernels import LIBRARY as NETWORK_KERNELS
from dain.selftest.one_frame import trial
from dain_ops.runtime.cache import cache_folder
from dain_ops.runtime.gpu import is_nvidia
from dain_ops.runtime.trials import device_name, forget_outcomes

_DESCRIPTIONS = {"cuda": "CUDA kernels", "hip": "HIP kernels", "cpu": "C++ kernels", "reference": "PyTorch reference"}
_OPENCV_PACKAGES = [f"opencv-{kind}python{suffix}" for kind in ("", "contrib-") for suffix in ("", "-headless")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test", action="store_true", help="run a tiny job through each path, and compare it with the reference"
    )


def run(arguments: argparse.Namespace) -> int:
    print(f"dain {dain.__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}")
    _list_packages()
    print(f"kernel cache: {cache_folder()}")
    devices = {torch.device("cpu"): f"{torch.get_num_threads()} threads"}
    devices |= {device: device_name(device) for device in gpus()}
    forget_outcomes()
    with warnings.catch_warnings(action="ignore", category=dain_ops.ReferenceBackendWarning):
        working = [device for device, description in devices.items() if _examine(device, description)]
        if len(devices) == 1 or (torch.version.cuda and not gpus("cuda")):
            cause = "no NVIDIA GPU or driver was found" if torch.version.cuda else "this build of torch has no CUDA"
            print(f"\ncuda: not used, because {cards.unseen_card() or cause}")
        passed = not arguments.test or _self_test(working)
    return 0 if passed and len(working) == len(devices) else 1


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _list_packages() -> None:
    opencv = [name for name in _OPENCV_PACKAGES if _version(name)]
    print(", ".join(f"{name} {_version(name) or 'not installed'}" for name in ("torch", "av", *opencv, "ray")))
    if len(opencv) > 1:
        print(
            f"{' and '.join(opencv)} overwrite each other's files. dain runs on any one of them, so run "
            f"`pip uninstall {' '.join(opencv)}`, and install the one that your other programs need"
        )


def _examine(device: torch.device, description: str) -> bool:
    print(f"\n{device} ({description})")
    if device.type != "cpu" and (fault := cards.missing_code(device.index) if is_nvidia(device) else _check(device)):
        print(f"  not used, because {fault}")
        return False
    for name, status in (("ops", dain_ops.backend(device)), ("network", NETWORK_KERNELS.status(device))):
        print(f"  {name}: {_DESCRIPTIONS[status.backend]}; {status.reason}")
    try:
        precision, error = trial(device)
    except (DainError, RuntimeError) as failure:
        print(f"  trial: FAILED; {failure}")
        return False
    print(f"  precision: {precision}")
    works = error < 0.02
    print(f"  trial: {'passed' if works else 'FAILED'}; a pan came out {255 * error:.1f} levels from the truth")
    return works


def _check(device: torch.device) -> str | None:
    """The fault of a GPU that is not NVIDIA's."""
    print("  checking it against the CPU, which can take minutes", flush=True)
    fault, findings = first_use(device)
    if fault is None:
        own, cpu = findings["seconds"], findings["cpu_seconds"]
        choice = "" if own < cpu else ", so --device auto prefers the CPU"
        print(
            f"  check: passed; a 720p frame takes {1000 * own:.0f} ms here and {1000 * cpu:.0f} ms on the CPU{choice}"
        )
    return fault


def _self_test(devices: list[torch.device]) -> bool:
    from dain.selftest.jobs import NotAvailable, SelfTest  # The rest of the report must not depend on PyAV.

    print("\ntests")
    passed = True
    with tempfile.TemporaryDirectory(prefix="dain-doctor-", ignore_cleanup_errors=True) as folder:
        for name, check in SelfTest(Path(folder)).checks(devices):
            try:
                outcome = f"passed; {check()}"
            except NotAvailable as absence:
                outcome = f"not available; {absence}"
            except Exception as failure:  # Unknown hardware can raise anything, and the other paths still count.
                outcome, passed = f"FAILED; {one_line(failure) or type(failure).__name__}", False
            print(f"  {name}: {outcome}", flush=True)
    return passed
