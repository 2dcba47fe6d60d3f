"""What a job tells its user about things it converted, dropped or passed over."""

import logging
from collections.abc import Callable
from fractions import Fraction

from dain.errors import InputError


def clock_time(seconds: Fraction | float) -> str:
    minutes, milliseconds = divmod(max(0, round(seconds * 1000)), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


class Notices:
    """Keeps the first notice on each topic, logs it as a warning of the logger `dain`, and tells `listener`."""

    def __init__(self, quiet: bool = False, prefix: str = "", listener: Callable[[str], None] | None = None) -> None:
        self.by_topic: dict[str, str] = {}
        self._quiet = quiet
        self._prefix = prefix
        self._listener = listener

    def add(self, text: str, topic: str | None = None) -> None:
        if (topic or text) not in self.by_topic:
            self.by_topic[topic or text] = text
            if not self._quiet:
                logging.getLogger("dain").warning("%s%s", self._prefix, text)
            if self._listener:
                self._listener(text)

    def damage(self, name: str, cause: str, seconds: Fraction, allowed: bool) -> None:
        """Damage ends the job, unless the user allowed it."""
        text = f"{name} is truncated or damaged at {clock_time(seconds)}: {cause}"
        if not allowed:
            raise InputError(f"{text}; --allow-damage carries on with what can be read")
        self.add(text, topic="damage")
