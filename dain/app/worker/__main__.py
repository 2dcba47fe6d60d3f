"""Runs each request from the server in a thread, and ends when the server closes the pipe or dies."""

import contextlib
import importlib
import json
import logging
import os
import sys
import threading
import traceback
import warnings
from typing import Any, BinaryIO

from dain.cancellation import CANCEL_REQUEST, Cancelled
from dain.errors import CancelledError, DainError
from dain.jobs.libraries import import_libraries

from .wording import without_folders

# Each is a generator of events, in the module named here.
TASKS = {
    "machine": "machine",
    "describe": "describing",
    "plan": "planning",
    "estimate": "planning",
    "preview": "previewing",
    "filmstrip": "timeline",
    "cuts": "timeline",
    "playable_copy": "playback",
    "render": "rendering",
    "discard": "rendering",
}
_SECONDS_TO_STOP = 1
_NICENESS = 5


class Requests:
    """Those that are under way, and the pipe for their replies."""

    def __init__(self, replies: BinaryIO) -> None:
        self._replies, self._sending, self._importing = replies, threading.Lock(), threading.Lock()
        self._running: dict[int, tuple[threading.Thread, threading.Event, str]] = {}

    def start(self, number: int, task: str, arguments: dict[str, Any]) -> None:
        cancel = threading.Event()
        thread = threading.Thread(target=self._run, args=(number, task, arguments, cancel), daemon=True)
        self._running[number] = thread, cancel, task
        thread.start()

    def cancel(self, number: int) -> None:
        if running := self._running.get(number):
            running[1].set()

    def stop(self) -> None:
        """A job is waited for, because it may be giving its output its name."""
        running = list(self._running.values())
        for _, cancel, _ in running:
            cancel.set()
        for thread, _, task in running:
            thread.join(None if task == "render" else _SECONDS_TO_STOP)

    def _run(self, number: int, task: str, arguments: dict[str, Any], cancel: threading.Event) -> None:
        CANCEL_REQUEST.set(cancel)
        ending: dict[str, Any] = {}
        try:
            with self._importing:  # Threads that import the same packages at once can see them half made.
                module = importlib.import_module(f"{__package__}.{TASKS[task]}")
            with contextlib.closing(getattr(module, task)(**arguments)) as events:
                for event in events:
                    self._send({"number": number, "event": event})
        except (Cancelled, CancelledError):
            ending = {"cancelled": True}
        except (DainError, OSError) as error:
            ending = {"error": without_folders(str(error), arguments.get("inputs", []))}
        except Exception as error:
            traceback.print_exc()
            ending = {"error": f"something unexpected went wrong ({type(error).__name__}: {error})"}
        del self._running[number]
        self._send({"number": number, **ending})

    def _send(self, reply: dict[str, Any]) -> None:
        line = json.dumps(reply).encode() + b"\n"
        with self._sending, contextlib.suppress(OSError):  # If the server has died, `stop` is on its way.
            self._replies.write(line)
            self._replies.flush()


def main() -> None:
    # The pipes move to descriptors of their own, so that no library can read from them or print into them.
    lines, requests = os.fdopen(os.dup(0), "rb"), Requests(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("dain").addHandler(logging.NullHandler())  # The page shows the notices.
    warnings.filterwarnings("ignore", "running on ")  # And the cards that lie idle.
    if "--background" not in sys.argv:
        import_libraries()
        importlib.import_module(f"{__package__}.previewing")
    elif sys.platform != "win32":  # There, the server has set the priority.
        os.nice(_NICENESS)
    for line in lines:
        if not line.endswith(b"\n"):  # The server died as it wrote.
            break
        if "cancel" in (request := json.loads(line)):
            requests.cancel(request["cancel"])
        else:
            requests.start(**request)
    requests.stop()
    os._exit(0)  # Python may abort if it shuts down while a cancelled task is still inside PyTorch.


if __name__ == "__main__":
    main()
