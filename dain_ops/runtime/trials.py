"""Tries a kind of GPU that the tests have never run on, once, in a process of its own that may crash or hang.

A trial is a module with `trial(device)`, which returns what it measured, or raises the reason not to use the device.
"""

import contextlib
import hashlib
import importlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from . import cache
from .sources import source_digest

_MOST_SECONDS = 600  # AMD's library compiles each convolution at its first use.
_START = (
    "import sys, json; sys.path[:] = json.loads(sys.argv[1]);"
    "from dain_ops.runtime import trials; trials.serve(*sys.argv[2:])"
)


class Outcome(NamedTuple):
    fault: str | None = None
    findings: Mapping[str, float] = {}


_lock = threading.Lock()
_outcomes: dict[tuple[str, torch.device, str], Outcome] = {}
_is_serving = False


@contextlib.contextmanager
def backend_for_all_threads(name: str) -> Iterator[None]:
    chosen = os.environ.get("DAIN_OPS_BACKEND")
    os.environ["DAIN_OPS_BACKEND"] = name
    try:
        yield
    finally:
        del os.environ["DAIN_OPS_BACKEND"]
        if chosen is not None:
            os.environ["DAIN_OPS_BACKEND"] = chosen


def device_name(device: torch.device) -> str:
    if device.type == "mps":
        return "Apple's GPU"
    return getattr(torch.get_device_module(device), "get_device_name", lambda _: device.type)(device.index)


def outcome_of(module: str, device: torch.device, backend: str) -> Outcome:
    """The outcome with this DAIN_OPS_BACKEND. It is kept until the card, the system, torch or dain changes."""
    if _is_serving:
        return Outcome()
    with _lock:
        if (module, device, backend) not in _outcomes:
            _outcomes[module, device, backend] = _stored_or_new(module, device, backend)
        return _outcomes[module, device, backend]


def forget_outcomes() -> None:
    with _lock:
        _outcomes.clear()
        for path in cache.cache_folder().glob("trial-*.json"):
            path.unlink(missing_ok=True)


def _stored_or_new(module: str, device: torch.device, backend: str) -> Outcome:
    package = importlib.import_module(module.partition(".")[0])
    release = getattr(package, "__version__", None), source_digest(Path(__file__).parents[1])
    card = device_name(device), os.environ.get("HSA_OVERRIDE_GFX_VERSION")
    key = repr((module, backend, release, card, torch.__version__, platform.platform()))
    name = f"trial-{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    with contextlib.suppress(OSError):
        if entry := cache.find(name):
            return Outcome(*json.loads(entry.read_bytes()))
    outcome = _run(module, device, backend)
    if outcome is None:
        return Outcome("the check could not be started from this program")
    if "out of memory" not in (outcome.fault or "").lower():  # Another program may have filled the card for now.
        with contextlib.suppress(OSError):
            cache.store(name, json.dumps(outcome).encode())
    return outcome


def _python() -> Path | None:
    """Where a player embeds Python, sys.executable may be the player."""
    candidates = Path(sys.executable), Path(sys.exec_prefix, "bin/python3"), Path(sys.exec_prefix, "python.exe")
    return next((path for path in candidates if path.name.lower().startswith("python") and path.is_file()), None)


def _run(module: str, device: torch.device, backend: str) -> Outcome | None:
    """None if the trial never began."""
    if (python := _python()) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="dain-trial-", ignore_cleanup_errors=True) as folder:
        report, paths = Path(folder, "outcome.json"), json.dumps(list(map(str, sys.path)))
        try:
            ended = subprocess.run(
                [str(python), "-P", "-c", _START, paths, module, str(device), str(report)],
                env={**os.environ, "DAIN_OPS_BACKEND": backend},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_MOST_SECONDS,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except subprocess.TimeoutExpired:
            return Outcome(f"it did not finish in {_MOST_SECONDS} s")
        except OSError:
            return None
        if not report.exists():
            return None
        if text := report.read_bytes():
            return Outcome(*json.loads(text))
        last_words = "".join(f": {line[:160]}" for line in ended.stderr.strip().splitlines()[-1:])
        return Outcome(f"it crashed with status {ended.returncode}{last_words}")


def serve(module: str, device: str, report: str) -> None:
    """The other process. It leaves the report empty if it crashes, and leaves none if it is interrupted."""
    global _is_serving
    _is_serving = True
    trial = importlib.import_module(module).trial
    Path(report).touch()
    try:
        outcome = Outcome(None, trial(torch.device(device)))
    except KeyboardInterrupt:
        Path(report).unlink()
        raise
    except Exception as error:  # Unknown hardware can raise anything.
        outcome = Outcome(" ".join(str(error).split())[:240] or type(error).__name__)
    Path(report).write_text(json.dumps(outcome), encoding="ascii")
