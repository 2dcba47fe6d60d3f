"""A job that is planned just as the queue would plan it, but writes nothing."""

import dataclasses
import functools
import threading
from pathlib import Path

import av

from dain.app.form import Keywords, settings_of
from dain.jobs.engines import start_engine
from dain.jobs.engines.local import Engine
from dain.jobs.folder.disk import stamp
from dain.jobs.planning.destination import find_destination
from dain.jobs.planning.plan import Job, plan_job
from dain.jobs.worker import job_pipeline
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.device.model_settings import check_scale
from dain.pipeline.pipeline import Pipeline

from .sources import checked_inputs, open_clip
from .wording import without_folders

NETWORK = threading.Lock()  # Tasks take turns with it. Two at once would halve each one's speed.


class Rehearsal:
    def __init__(self, inputs: list[str], output: str, keywords: Keywords) -> None:
        self._names, self._keywords = inputs, keywords
        self.inputs, self.settings = checked_inputs(inputs), settings_of(keywords)
        self.destination = find_destination(output, self.inputs, self.settings)
        self.notices = Notices(quiet=True)

    @functools.cached_property
    def engine(self) -> Engine:
        """Always on one device of this machine."""
        weights, device = self._keywords["weights"], self._keywords["device"].partition(",")[0]
        device = "auto" if self._keywords["ray"] else device
        version = stamp(Path(weights)) if weights and Path(weights).is_file() else None
        engine = _engine(self._keywords["model"], weights, device, str(version))
        check_scale(engine.unplaced_model.model, self.settings)
        return engine

    @functools.cached_property
    def job(self) -> Job:
        source = open_clip(self.inputs, self.settings, self.notices)
        cards = self.engine.cards if self.settings.hardware_codecs else ()
        return plan_job(source, self.destination.container, self.settings, cards, self.notices)

    @functools.cached_property
    def whole_settings(self) -> Settings:
        """For looking at all of the clip, whichever part is chosen."""
        return dataclasses.replace(self.settings, start=None, end=None, loop=False, allow_damage=True)

    @functools.cached_property
    def whole_source(self) -> Source:
        return open_clip(self.inputs, self.whole_settings, Notices(quiet=True))

    def pipeline(self) -> Pipeline[av.VideoFrame]:
        return job_pipeline(self.job, self.engine.local_worker(self.notices), self.notices)

    def worded_notices(self) -> list[str]:
        return [without_folders(text, self._names) for text in self.notices.by_topic.values()]


@functools.lru_cache(maxsize=2)
def _engine(model: str, weights: str | None, device: str, _version: str) -> Engine:
    return start_engine(model, weights, device, None)
