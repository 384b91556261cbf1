"""Working ahead on other cores. Results and errors come in the order that one thread would give them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")
THREADS = min(pa.cpu_count(), 4)
"""Each holds up to 60 MB of rows, so memory must not grow with the cores."""
_AHEAD = 3


def mapped(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, a few items ahead of its reader. It pays only if `function` releases the GIL."""
    items = iter(items)
    # Whoever wants only the first rows starts no thread.
    yield from map(function, islice(items, 1))
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for future in _submitted(pool, function, items):
            pending.append(future)
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _submitted(
    pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterator[T]
) -> Iterator[Future[R]]:
    try:
        for item in items:
            yield pool.submit(function, item)
    except Exception as error:  # It waits for its turn, as an earlier item may hold another.
        failed: Future[R] = Future()
        failed.set_exception(error)
        yield failed


def prefetched(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """The items, none of which is None. Each is made on another thread while the one before it is used."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        yield from islice(items, 1)
        pending = deque(pool.submit(next, items, None) for _ in range(_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item


def interleaved(lanes: Iterable[Generator[T, None, None]]) -> Iterator[T]:
    """The items of all the lanes, taking turns. Each lane has a thread."""
    with ExitStack() as stack:
        going = deque(stack.enter_context(closing(prefetched(lane))) for lane in lanes)
        while going:
            if (item := next(going[0], None)) is None:
                going.popleft()
            else:
                going.rotate(-1)
                yield item
