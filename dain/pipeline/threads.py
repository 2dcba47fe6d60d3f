"""Runs the stages of a chain of generators in threads of their own, with short queues between them."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self, TypeVar

from dain.cancellation import check_cancelled

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_POOL_THREADS = 3
_DEEP_QUEUE = 8


class _Finished(NamedTuple):
    error: BaseException | None


class _Stopped(BaseException):
    pass


class _Queue:
    """A bounded queue that wakes its producer only when it is half empty. Waking it for each item is far slower.

    A deep one likewise wakes its consumer only when it is half full. Fewer items are found at the next poll.
    """

    def __init__(self, depth: int, stop: threading.Event) -> None:
        self._depth, self._stop = depth, stop
        self._burst = depth // 2 if depth >= _DEEP_QUEUE else 1
        self._items: collections.deque[Any] = collections.deque()
        self._changed = threading.Condition(threading.Lock())

    def put(self, item: object) -> None:
        with self._changed:
            self._wait(lambda: len(self._items) < self._depth)
            self._items.append(item)
            if len(self._items) >= self._burst or isinstance(item, _Finished):
                self._changed.notify()

    def get(self) -> Any:
        with self._changed:
            self._wait(self._items.__len__)
            if len(self._items) <= self._depth // 2 + 1:
                self._changed.notify()
            return self._items.popleft()

    def _wait(self, is_ready: Callable[[], object]) -> None:
        while not self._stop.is_set():
            if is_ready():
                return
            check_cancelled()
            self._changed.wait(_POLL_SECONDS)
        raise _Stopped


class Threads:
    """The threads of one chain of stages. An error in any stage is raised at the end of the chain.

    Leaving the `with` block stops every stage.
    """

    def __init__(self) -> None:
        self._stop = threading.Event()
        self._threads: list[tuple[threading.Thread, float | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread, patience in self._threads:
            thread.join(patience)

    def prefetch(self, name: str, items: Iterable[Item], depth: int, may_stall: bool = False) -> Iterator[Item]:
        """Iterates over `items` in a new thread, up to `depth` items ahead of the consumer.

        If the stage `may_stall`, as on a pipe, leaving the block waits only briefly for its thread.
        """
        made = _Queue(depth, self._stop)
        thread = threading.Thread(target=_produce, args=(iter(items), made), name=f"dain {name}", daemon=True)
        self._threads.append((thread, 1 if may_stall else None))
        thread.start()
        return _consume(made)


def inline(name: str, items: Iterable[Item], depth: int, may_stall: bool = False) -> Iterator[Item]:
    """Stands in for `Threads.prefetch` where a stage runs in its consumer's thread."""
    return iter(items)


def read_ahead(name: str, items: Iterable[Item], depth: int, may_stall: bool = False) -> Iterator[Item]:
    """Like `inline`, but it keeps up to `depth` items ahead of its consumer."""
    waiting: collections.deque[Item] = collections.deque()
    with closing(items):
        for item in items:
            waiting.append(item)
            if len(waiting) > depth:
                yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: Callable[[Iterable[Future[Result]]], Iterator[Future[Result]]],
) -> Iterator[Result]:
    """Like `lazy_map`, but in a pool of threads. `ahead` reads the items early, which starts their calls."""
    pool = ThreadPoolExecutor(_POOL_THREADS, "dain pool")
    started = ahead(lazy_map(lambda item: pool.submit(function, item), items))

    def results() -> Iterator[Result]:
        with pool:
            yield from lazy_map(Future.result, started)

    return results()


def lazy_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but closing it closes `items`."""
    with closing(items):
        for item in items:
            yield function(item)


@contextlib.contextmanager
def closing(items: Iterable[Item]) -> Iterator[Iterable[Item]]:
    """Closes them afterwards, if they come from a generator."""
    try:
        yield items
    finally:
        getattr(items, "close", lambda: None)()


def _produce(items: Iterator[Item], made: _Queue) -> None:
    try:
        with closing(items):  # In this thread, because a generator may hold state that is tied to it.
            for item in items:
                made.put(item)
        finished = _Finished(None)
    except BaseException as error:
        finished = _Finished(error)
    with contextlib.suppress(_Stopped):
        made.put(finished)


def _consume(made: _Queue) -> Iterator[Any]:
    while not isinstance(item := made.get(), _Finished):
        yield item
    if item.error:
        raise item.error
