"""Why an NVIDIA card cannot be used, and which build of torch would use it."""

import csv
import importlib.util
import os
import re
import shutil
import subprocess
import sys

import torch

from dain.errors import one_line

_OLDEST_CARD = (5, 0)  # The oldest compute capability that any build of torch 2.11 supports.
_OLDEST_CARD_OF_CUDA_13, _OLDEST_DRIVER_OF_CUDA_13 = (7, 5), 580
_NEWEST_CARD_OF_CUDA_12_6, _OLDEST_DRIVER_OF_CUDA_12 = (9, 0), 528 if os.name == "nt" else 525


def missing_code(index: int) -> str | None:
    """The cause and the cure, if this torch sees the card but has no code for it."""
    capability = torch.cuda.get_device_capability(index)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, major, minor in builds:
        # Machine code serves the later cards of its generation. The driver translates PTX for any later card.
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return None
    if not builds:
        return None
    card = f"cuda:{index}, {torch.cuda.get_device_name(index)}"
    return f"torch {torch.__version__} has no code for {card}; {_cure(capability)}"


def launch_failure(index: int) -> str | None:
    """The cause, if the card cannot run one small kernel. A full card passes, because a job adapts to that."""
    try:
        torch.ones(1, device=torch.device("cuda", index)).item()
    except torch.OutOfMemoryError:
        return None
    except RuntimeError as error:
        return f"cuda:{index} does not run ({one_line(error).split('. ')[0][:160]}); check `nvidia-smi`"
    return None


def unseen_card() -> str | None:
    """The cause and the cure, if the driver lists a card while torch sees none and nobody has hidden it."""
    program = shutil.which("nvidia-smi")
    if program is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = [program, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if "mismatch" in listing.stdout:
        return "NVIDIA's driver was updated while it ran, so torch sees no card; restart the machine"
    if "compute_cap" in listing.stdout:  # It repeats a field that it is too old to know.
        return "NVIDIA's driver is too old for torch; update it, then run `dain doctor`"
    for row in csv.reader(listing.stdout.splitlines(), skipinitialspace=True):
        if len(row) == 3 and (numbers := re.match(r"(\d+)\.(\d+) (\d+)", f"{row[1]} {row[2]}")):
            major, minor, driver = map(int, numbers.groups())
            return _why_unseen(row[0], (major, minor), driver)
    return None


def _why_unseen(name: str, capability: tuple[int, int], driver: int) -> str:
    this_torch = f"torch {torch.__version__}"
    if torch.version.cuda is None:
        return f"this machine has an {name}, but {this_torch} is built without CUDA; {_cure(capability, driver)}"
    needed = _OLDEST_DRIVER_OF_CUDA_12 if torch.version.cuda.startswith("12.") else _OLDEST_DRIVER_OF_CUDA_13
    if driver < needed:
        return f"the {name} has driver {driver}, which is too old for {this_torch}; {_cure(capability, driver)}"
    return f"{this_torch} does not see the {name}; check CUDA_VISIBLE_DEVICES, or restart the machine"


def _cure(capability: tuple[int, int], driver: int = _OLDEST_DRIVER_OF_CUDA_13) -> str:
    if capability < _OLDEST_CARD:
        return "the card is too old for any torch that dain runs on, so pass --device cpu"
    needs_12 = capability < _OLDEST_CARD_OF_CUDA_13
    suits_12 = capability <= _NEWEST_CARD_OF_CUDA_12_6 and driver >= _OLDEST_DRIVER_OF_CUDA_12
    if needs_12 or (suits_12 and driver < _OLDEST_DRIVER_OF_CUDA_13):
        build, needed = "cu126", _OLDEST_DRIVER_OF_CUDA_12
    else:
        build, needed = "cu130", _OLDEST_DRIVER_OF_CUDA_13
    command = f"{_installer()} --force-reinstall torch --index-url https://download.pytorch.org/whl/{build}"
    return f"{'update the driver, then ' if driver < needed else ''}run: {command}"


def _installer() -> str:
    """The command that installs a package into this Python. One that uv set up has no pip."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if importlib.util.find_spec("pip") is None:
        return f"uv pip install --python {python}"
    return f"{'& ' if os.name == 'nt' and ' ' in python else ''}{python} -m pip install"  # PowerShell needs the &.
