"""Runs the links of a chain of generators in threads of their own, with short queues between them."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, TypeVar

Item = TypeVar("Item")

_POLL_SECONDS = 0.05


class _Finished(NamedTuple):
    error: BaseException | None


class _Stopped(BaseException):
    pass


class Threads:
    """An error in any link surfaces at the end of the chain. Leaving the block stops every link."""

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._threads: list[tuple[threading.Thread, float | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread, patience in self._threads:
            thread.join(patience)

    def ahead(self, name: str, items: Iterable[Item], depth: int, may_stall: bool = False) -> Iterator[Item]:
        """Makes up to `depth` items before they are asked for. A link that `may_stall` on a pipe is left behind."""
        made: queue.Queue[Any] = queue.Queue(depth)
        thread = threading.Thread(target=self._produce, args=(iter(items), made), name=f"dain {name}", daemon=True)
        self._threads.append((thread, 1 if may_stall else None))
        thread.start()
        return self._consume(made)

    def _produce(self, items: Iterator[Item], made: "queue.Queue[Any]") -> None:
        try:
            try:
                for item in items:
                    self._put(made, item)
            finally:
                # In this thread, because a generator may hold state that is tied to it, such as its CUDA device.
                getattr(items, "close", lambda: None)()
            finished = _Finished(None)
        except BaseException as error:
            finished = _Finished(error)
        try:
            self._put(made, finished)
        except _Stopped:
            return

    def _put(self, made: "queue.Queue[Any]", item: object) -> None:
        while not self._stop.is_set():
            try:
                return made.put(item, timeout=_POLL_SECONDS)
            except queue.Full:
                continue
        raise _Stopped

    def _consume(self, made: "queue.Queue[Any]") -> Iterator[Any]:
        while not self._stop.is_set():
            try:
                item = made.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not isinstance(item, _Finished):
                yield item
            elif item.error:
                raise item.error
            else:
                return
        raise _Stopped
