"""What `dain interpolate` shows on standard error."""

import collections
import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from tqdm import tqdm

from dain.errors import one_line
from dain.jobs.handle import Outcome, RunningJob
from dain.jobs.results import BatchItem, Progress, Result
from dain.notices import clock_time

from . import say

_LISTED_CUTS = 8
_SECONDS_BEFORE_LOG_LINES, _SECONDS_BETWEEN_LOG_LINES = 2, 10


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("error" if record.levelno >= logging.ERROR else "notice", record.getMessage())


@contextlib.contextmanager
def shown_notices() -> Iterator[None]:
    logger, handler = logging.getLogger("dain"), _NoticeHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class ProgressBar:
    """One bar for each input. A terminal also shows the phase. A log file gets an update only now and then."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._input: str | None = None
        self._is_counting = False
        self._is_live = sys.stderr.isatty()
        self._due = 0.0  # tqdm has a delay of its own, but a notice within it leaves a bar that is never closed.

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._is_counting = None, False

    def show(self, progress: Progress) -> None:
        if progress.input != self._input:
            self.close()
            self._input = progress.input
            self._due = time.monotonic() + (0 if self._is_live else _SECONDS_BEFORE_LOG_LINES)
        is_counting = progress.frames_done > 0 or progress.phase == "rendering"
        if time.monotonic() < self._due or not (is_counting or self._is_live):
            return
        if self._bar is None or is_counting != self._is_counting:
            self.close()
            self._bar, self._is_counting = self._new_bar(progress, is_counting), is_counting
        self._bar.set_postfix_str(_status(progress), refresh=self._is_live)
        self._bar.update(progress.frames_done - self._bar.n)

    def _new_bar(self, progress: Progress, is_counting: bool) -> tqdm:
        count = "{percentage:3.0f}%|{bar}| {n}/{total}" if progress.frames_total else "{n} frames"
        name = one_line(progress.input)[-40:]
        return tqdm(
            desc=name or "dain",
            total=progress.frames_total,
            initial=progress.frames_done,
            unit="frame",
            bar_format="{desc}: " + count + " [{elapsed}, {rate_fmt}{postfix}]" if is_counting else "{desc}{postfix}",
            leave=not self._is_live,
            dynamic_ncols=True,
            mininterval=0.1 if self._is_live else _SECONDS_BETWEEN_LOG_LINES,
        )


def _status(progress: Progress) -> str:
    return progress.phase if progress.seconds_left is None else f"{tqdm.format_interval(progress.seconds_left)} left"


def follow(job: RunningJob[Outcome]) -> Outcome:
    """Shows the job's progress until it ends."""
    with contextlib.closing(ProgressBar()) as bar:
        for event in job.events():
            if isinstance(event, Progress):
                bar.show(event)
    return job.result()


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def print_summary(result: Result) -> None:
    times = [*map(clock_time, result.cuts[:_LISTED_CUTS]), *["..."] * (len(result.cuts) > _LISTED_CUTS)]
    cuts = _counted(len(result.cuts), "cut") + (f" ({', '.join(times)})" if times else "")
    speed = result.frames_out / max(result.elapsed_seconds, 0.001)
    work = f"{speed:.1f} frames/s" if not result.segments_resumed else f"{result.segments_resumed} segments resumed"
    lines = [
        f"wrote {result.output or 'standard output'} ({result.codec}, {result.pixel_format})",
        f"  {_counted(result.frames_in, 'frame')} in at {float(result.input_fps):.5g} fps, "
        f"{result.frames_out} out at {float(result.output_fps):.5g} fps, lasting {clock_time(result.duration_seconds)}",
        f"  {result.frames_generated} generated, {cuts}, {_counted(result.repeats, 'repeat')} replaced",
        f"  took {result.elapsed_seconds:.1f} s on {result.device}, {work}",
        *(f"  {notice}" for notice in result.notices),
    ]
    print("\n".join(map(one_line, lines)), file=sys.stderr)


def print_table(items: list[BatchItem]) -> None:
    rows = [["input", "status", "frames in", "frames out", "cuts", "repeats", "seconds", "output"]]
    for item in items:
        numbers = [""] * 5
        if result := item.result:
            counts = (result.frames_in, result.frames_out, len(result.cuts), result.repeats)
            numbers = [*map(str, counts), f"{result.elapsed_seconds:.1f}"]
        output = str(item.output) if item.output != item.input else ""
        remark = ": ".join(filter(None, [output, item.reason]))
        rows.append([one_line(item.input), item.status, *numbers, one_line(item.error or remark)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=sys.stderr)
    totals = collections.Counter(item.status for item in items)
    print(f"{totals['done']} done, {totals['skipped']} skipped, {totals['failed']} failed", file=sys.stderr)
