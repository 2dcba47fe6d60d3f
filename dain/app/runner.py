"""Works through the queue, one job at a time."""

import asyncio
import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable
from pathlib import Path

from dain.errors import CancelledError, DainError

from .form import Choices, Form
from .outputs import free_name
from .store import QueuedJob, Store
from .workers import Worker

_IDLE_SECONDS = 30  # After this long without a job, the worker gives its memory back.
_JOBS_PER_WORKER = 50  # A process that has run many jobs holds on to a little memory from each.


class Runner:
    def __init__(self, store: Store, form: Form, on_done: Callable[[QueuedJob], None]) -> None:
        self._store, self._jobs, self._form, self._on_done = store, store.jobs, form, on_done
        self._worker = Worker(in_background=True)
        self._cancelling: str | None = None

    def taken_names(self) -> set[str]:
        return {job.output.casefold() for job in self._jobs}

    def cancel(self, id: str) -> None:
        if self._jobs[id].state == "waiting":
            self._jobs.change(id, state="cancelled")
        elif self._jobs[id].state == "running":
            self._cancelling = id
            self._worker.cancel_all()

    def resume(self, id: str, more_options: Choices) -> None:
        """The same options and the same output make a job carry on from its finished segments."""
        if (job := self._jobs[id]).state in ("failed", "cancelled"):
            self._jobs.change(id, state="waiting", error=None, options={**job.options, **more_options})

    async def run(self) -> None:
        """Until it is cancelled. The job that ran then stays marked as running, and goes first at the next start."""
        jobs_run = 0
        try:
            while True:
                changed = self._store.next_change
                unfinished = [job for job in self._jobs if job.state in ("running", "waiting")]
                if unfinished:
                    await self._run_job(min(unfinished, key=lambda job: job.state != "running"))
                    if (jobs_run := jobs_run + 1) % _JOBS_PER_WORKER == 0:
                        await self._worker.stop()
                    continue
                try:
                    await asyncio.wait_for(changed.wait(), _IDLE_SECONDS)
                except TimeoutError:
                    await self._worker.stop()
        finally:
            await self._worker.stop()

    async def _run_job(self, job: QueuedJob) -> None:
        try:
            await self._render(job)
            outcome = {"state": "done"}
        except CancelledError:
            outcome = {"state": "cancelled"}
        except (DainError, OSError, sqlite3.Error) as error:
            outcome = {"state": "failed", "error": str(error)}
        self._cancelling = None
        self._jobs.change_in_memory(job.id, **outcome)
        try:
            self._jobs.change(job.id)
        except sqlite3.Error as error:  # A full disk fails the job and this too. The queue must still go on.
            logging.getLogger("dain").error("could not save the queue: %s", error)
        if outcome["state"] == "done":
            self._on_done(job)

    async def _render(self, job: QueuedJob) -> None:
        output = job.output
        if os.path.lexists(Path(output)):  # Something took its name while it waited.
            output = free_name(output, self.taken_names())
        self._jobs.change(job.id, state="running", output=output, progress=None, notices=[])
        events = self._worker.run("render", inputs=job.inputs, output=output, keywords=self._form.keywords(job.options))
        await self._worker.start()
        if self._cancelling == job.id:  # While the worker was being started.
            raise CancelledError
        async with contextlib.aclosing(events):
            async for event in events:
                self._jobs.change_in_memory(job.id, **event)
