"""The server's end of a worker process. Requests and replies are lines of JSON on the worker's pipes."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from dain.errors import CancelledError, DainError

Event = dict[str, Any]

_LONGEST_LINE = 256 << 20
_CRASHED = "dain's worker stopped without warning, perhaps because memory ran out"


class Worker:
    """Starts when it is first asked, and again after a crash. It ends by itself if the server dies."""

    def __init__(self, in_background: bool = False) -> None:
        self._in_background = in_background
        self._process: asyncio.subprocess.Process | None = None
        self._reader: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._replies: dict[int, asyncio.Queue[Event]] = {}
        self._numbers = itertools.count()

    async def start(self) -> None:
        async with self._starting:
            if self._process is None:
                self._process = await _spawn(self._in_background)
                self._reader = asyncio.create_task(self._read(self._process))

    async def run(self, task: str, **arguments: Any) -> AsyncGenerator[Event, None]:
        """The events of one of the worker's `TASKS`. Closing the generator cancels it."""
        await self.start()
        number = next(self._numbers)
        replies = self._replies[number] = asyncio.Queue()
        try:
            self._send({"number": number, "task": task, "arguments": arguments})
            while "event" in (reply := await replies.get()):
                yield reply["event"]
        finally:
            del self._replies[number]
            self._send({"cancel": number})
        if reply.get("cancelled"):
            raise CancelledError("the job was cancelled")
        if reply.get("error"):
            raise DainError(reply["error"])

    def cancel_all(self) -> None:
        """Each `run` then raises CancelledError, once its task has stopped."""
        for number in self._replies:
            self._send({"cancel": number})

    async def stop(self) -> None:
        if self._process and self._process.stdin and self._reader:
            self._process.stdin.close()
            await self._reader

    def _send(self, request: Event) -> None:
        if self._process is None:
            self._fail_all()
        elif self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(request).encode() + b"\n")

    async def _read(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        try:
            while (line := await process.stdout.readline()).endswith(b"\n"):
                reply = json.loads(line)
                if replies := self._replies.get(reply["number"]):
                    replies.put_nowait(reply)
        finally:
            self._process = None
            self._fail_all()
        await process.wait()

    def _fail_all(self) -> None:
        for replies in self._replies.values():
            replies.put_nowait({"error": _CRASHED})


async def _spawn(in_background: bool) -> asyncio.subprocess.Process:
    # Ctrl-C is for the server, which then stops its workers in order.
    system: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        priority = subprocess.BELOW_NORMAL_PRIORITY_CLASS * in_background
        system = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW | priority}
    # It imports dain from where this process did, and nothing from the working folder.
    import_paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    # OpenMP's threads spin as they wait for each other. Beside a busy browser, that is many times slower.
    environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ, "PYTHONPATH": os.pathsep.join(import_paths)}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dain.app.worker", *["--background"] * in_background),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=sys.stderr,
        env=environment,
        limit=_LONGEST_LINE,
        **system,
    )
