"""`@stage` and `@step`: functions that run as Prefect tasks inside a flow, and as they are outside one."""

import inspect
import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeVar

from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output, Store

log = logging.getLogger("fairpipe")
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Done(Generic[R]):
    """How a task ended: its value, a line for the log, and the name of its state in Prefect."""

    value: R
    message: str
    state: str = "Completed"


class Orchestrator(Protocol):
    """What a flow run offers to its tasks. Keeping it abstract keeps Prefect out of runs without one."""

    @property
    def run_id(self) -> str: ...

    @property
    def name(self) -> str: ...

    def rename(self, name: str) -> None: ...

    def run(self, task: "Task[..., R]", arguments: dict[str, Any]) -> R: ...

    def attach(self, key: str, markdown: str) -> None: ...

    def link(self, key: str, url: str, text: str) -> None: ...

    def emit(self, event: str, audit: str, payload: dict[str, Any]) -> None: ...

    def tell(self, watch: Watch, report: Report, moved: list[dict[str, Any]]) -> list[Notice]: ...


orchestrator: ContextVar[Orchestrator | None] = ContextVar("orchestrator", default=None)
_cache: ContextVar[tuple[Store, bool]] = ContextVar("cache")


@contextmanager
def caching(store: Store | None = None, *, refresh: bool = False) -> Iterator[Store]:
    """Keep the artifacts of the block's stages in `store`, or else in the workspace."""
    store = store or Store.of_workspace()
    token = _cache.set((store, refresh))
    try:
        yield store
    finally:
        _cache.reset(token)


@contextmanager
def scratch_store() -> Iterator[Store]:
    """A store for a run that leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="fairpipe-") as folder:
        yield Store(Path(folder))


@dataclass(frozen=True)
class Task(Generic[P, R]):
    """One named unit of a flow."""

    function: Callable[P, Any]
    work: Callable[[dict[str, Any]], Done[R]]
    label: str | None = None

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def run_name(self) -> str:
        return f"{self.name}-{self.label}" if self.label else self.name

    def labelled(self, label: str | None) -> Self:
        """The same task, for a flow that calls it more than once: `train.labelled("baseline")`."""
        return replace(self, label=label)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arguments = self._arguments(args, kwargs)
        if flow_run := orchestrator.get():
            return flow_run.run(self, arguments)
        return self.execute(arguments).value

    def unrecorded(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run with no task run and no log line: for a check that comes before the flow proper."""
        return self.work(self._arguments(args, kwargs)).value

    def execute(self, arguments: dict[str, Any]) -> Done[R]:
        done = self.work(arguments)
        log.info("%s%s: %s", self.run_name, " (cached)" if done.state == "Cached" else "", done.message)
        return done

    def _arguments(self, args: Any, kwargs: Any) -> dict[str, Any]:
        bound = inspect.signature(self.function).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments


def side_by_side(jobs: Mapping[str, Callable[[], R]]) -> dict[str, R]:
    """Run chains of tasks at once, each in a thread that belongs to the current flow run."""
    # Libraries change the warning filters for a moment, and in threads they would restore each other's.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(max(2, min(4, os.cpu_count() or 2))) as threads,
    ):
        started = {name: threads.submit(copy_context().run, job) for name, job in jobs.items()}
        try:
            return {name: future.result() for name, future in started.items()}
        finally:
            threads.shutdown(cancel_futures=True)


def stage(function: Callable[P, Output]) -> Task[P, Artifact]:
    """A cached task. Its arguments are its cache key, so it must read nothing but them."""

    def work(arguments: dict[str, Any]) -> Done[Artifact]:
        store, refresh = _cache.get()
        path = store.path(task.name, arguments)
        if not refresh and (found := store.find(path)):
            return Done(found, found.summary, "Cached")
        saved = store.save(path, task.function(**arguments))  # type: ignore[call-arg]
        return Done(saved, saved.summary)

    task: Task[P, Artifact] = Task(function, work)
    return task


def step(function: Callable[P, Done[R]]) -> Task[P, R]:
    """A task that runs every time."""
    return Task(function, lambda arguments: function(**arguments))  # type: ignore[call-arg]
