"""Working ahead on other cores. Results and errors come in the order that one thread would give them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 8


def mapped(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, a few items ahead of its reader. It pays only if `function` releases the GIL."""
    items = iter(items)
    # Whoever wants only the first rows starts no thread.
    yield from map(function, islice(items, 1))
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for future in _submitted(pool, function, items):
            pending.append(future)
            if len(pending) > 2 * threads:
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


def prefetched(items: Generator[T, None, None]) -> Iterator[T]:
    """The items, none of which is None. Each is made on another thread while the one before it is used."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        yield from islice(items, 1)
        pending = deque(pool.submit(next, items, None) for _ in range(2))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
