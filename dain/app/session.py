"""What the page can ask of the app, apart from HTTP."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from dain.errors import InputError
from dain.options import Settings

from . import desktop
from .chooser import find_clips, photo_clip
from .form import Form, Keywords, settings_of
from .outputs import FORMATS, free_name, output_name
from .runner import Runner
from .store import Clip, Preferences, QueuedJob, Store
from .uploads import Uploads
from .workers import Event, Worker

EXAMPLE = Path(str(resources.files("dain.examples") / "bunny.mp4"))
_MAX_NAMES_IN_A_COMMAND = 100


class Session:
    def __init__(self, folder: Path, form: Form) -> None:
        self.form = form
        self.store = Store(folder / "app.sqlite")
        self.uploads = Uploads(folder / "dropped")
        self.runner = Runner(self.store, form, lambda job: self._release([job]))
        self.previewer = Worker()
        self.delete_unused(self.uploads.all_drops())

    async def add_clips(self, paths: Sequence[Path]) -> dict[str, Any]:
        found, remarks = await asyncio.to_thread(find_clips, paths)
        clips = self.store.clips
        # Two photos make a clip, also if they come one at a time.
        lone = [clip for clip in [*clips, *found] if clip.kind == "one photo"]
        if len(lone) == 2 and lone[1] in found and lone[0].inputs != lone[1].inputs:
            found[found.index(lone[1])] = photo_clip([Path(clip.inputs[0]) for clip in lone])
            clips.remove([lone[0].id])
        known = {tuple(clip.inputs): clip for clip in clips}
        found = [known.setdefault(tuple(clip.inputs), clip) for clip in found]
        clips.put(found)
        return {"ids": [clip.id for clip in found], "remarks": remarks}

    def remove_clips(self, ids: Iterable[str]) -> None:
        self._release(self.store.clips.remove(ids))

    def examine(self, task: str, clip: Clip, preferences: Preferences, **more: Any) -> AsyncGenerator[Event, None]:
        """Runs a task of the worker on the job that this clip and these preferences would make."""
        keywords = self._keywords(clip, preferences)
        output = self._output(clip, preferences, settings_of(keywords), self.runner.taken_names())
        return self.previewer.run(task, inputs=clip.inputs, output=output, keywords=keywords, **more)

    def destination(self, clip: Clip, preferences: Preferences) -> dict[str, Any]:
        settings = settings_of(self._keywords(clip, preferences))
        output = self._output(clip, preferences, settings, self.runner.taken_names())
        command = self.form.command_line(clip.inputs, output, self.form.combined(preferences.options, clip.options))
        fits = len(clip.inputs) <= _MAX_NAMES_IN_A_COMMAND
        return {"name": Path(output).name, "folder": str(Path(output).parent), "command": command if fits else None}

    def enqueue(self, clips: Sequence[Clip], preferences: Preferences) -> None:
        jobs, taken = [], self.runner.taken_names()
        for clip in clips:
            output = self._output(clip, preferences, settings_of(self._keywords(clip, preferences)), taken)
            taken.add(output.casefold())
            jobs.append(
                QueuedJob(clip.name, clip.inputs, output, self.form.combined(preferences.options, clip.options))
            )
        if any(Path(job.output).parent == desktop.results_folder() for job in jobs):
            desktop.results_folder().mkdir(parents=True, exist_ok=True)
        self.store.jobs.put(jobs)

    async def remove_jobs(self, ids: Iterable[str]) -> None:
        """Results stay where they are. Only the parts of an unfinished one are deleted."""
        jobs = self.store.jobs
        removed = jobs.remove(id for id in ids if id in jobs.by_id and jobs[id].state != "running")
        self._release(removed)
        if unfinished := [job.output for job in removed if job.progress and job.state != "done"]:
            async for _ in self.previewer.run("discard", outputs=unfinished):
                pass

    def result_of(self, id: str) -> Path:
        job = self.store.jobs[id]
        if job.state != "done":
            raise InputError("that job has no result yet")
        if not (path := Path(job.output)).exists():
            raise InputError(f"{path.name} is no longer in {path.parent}")
        return path

    def delete_unused(self, drops: set[str]) -> None:
        if drops:
            readers = [*self.store.clips, *(job for job in self.store.jobs if job.state != "done")]
            self.uploads.delete(drops - self.uploads.drops_of(_inputs(readers)))

    def _release(self, records: Iterable[Clip | QueuedJob]) -> None:
        self.delete_unused(self.uploads.drops_of(_inputs(records)))

    def _keywords(self, clip: Clip, preferences: Preferences) -> Keywords:
        return self.form.keywords(self.form.combined(preferences.options, clip.options))

    def _output(self, clip: Clip, preferences: Preferences, settings: Settings, taken: set[str]) -> str:
        if preferences.format and preferences.format not in FORMATS:
            raise InputError(f"the app cannot write {preferences.format!r}")
        source = Path(clip.inputs[0])
        if preferences.folder:
            folder = Path(os.path.abspath(preferences.folder))
            if self.uploads.holds(str(folder)):
                raise InputError(f"{folder} is where dain keeps its temporary copies; choose another folder")
        elif source == EXAMPLE or self.uploads.holds(str(source)) or not os.access(source.parent, os.W_OK):
            folder = desktop.results_folder()
        else:
            folder = source.parent
        return free_name(output_name(clip, settings, preferences.format, folder), taken)


def _inputs(records: Iterable[Any]) -> Iterable[str]:
    return (path for record in records for path in record.inputs)
