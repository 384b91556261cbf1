"""Reading a table's partitions on a Dask cluster."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import metadata, util
from typing import Any, TypeVar

from fairpipe.fairness.core.errors import ConfigError, DataError, FairpipeError
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.data.table import Table
from fairpipe.tasks.stage import orchestrator

log = logging.getLogger("fairpipe")
R = TypeVar("R")

CONNECT_SECONDS = 10.0
WORKER_SECONDS = 30.0
"""How long the cluster may be without workers, as it is while one restarts."""
TASKS_PER_THREAD = 4
"""Enough that a slow or lost worker costs little, and few enough that the price of a task does not count."""
_DISTRIBUTION = "fairpipe-flows"


class ClusterError(FairpipeError):
    """A Dask cluster that cannot do the work."""


def check_cluster(address: str, table: Table) -> None:
    """What can be told without connecting."""
    if not address.strip() or "@" in address:
        raise ConfigError("`dask` takes a scheduler's address, such as tcp://host:8786.")
    if table.reading.join or table.reading.where:
        raise ConfigError("`join` and `where` run on this machine, out of core. Leave `dask` out.")
    if not table.divisible:
        raise ConfigError(
            f"`dask` reads Parquet, which {table.name} is not. Convert it, or leave `dask` out."
        )
    if not all(map(util.find_spec, ("distributed", "prefect_dask"))):
        raise ConfigError(f"`dask` needs an extra. Install it with: pip install '{_DISTRIBUTION}[dask]'")


@contextmanager
def spread_over(address: str | None, table: Table) -> Iterator[None]:
    """Within the block, the passes over the table run on the cluster at `address`, if there is one."""
    if address is None:
        yield
        return
    if orchestrator.get():
        from prefect_dask import PrefectDaskClient as Client
    else:
        from distributed import Client  # type: ignore[no-redef,unused-ignore]
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError):
        log.debug("Dask did not connect.", exc_info=True)
        raise ClusterError(
            f"no Dask scheduler answers at {address}. Check the address, which looks like tcp://host:8786, "
            "and that the scheduler is running."
        ) from None
    try:
        cluster = _Cluster(client, address)
        with cluster.explaining():
            cluster.check()
        table.spread = cluster.map
        yield
    finally:
        table.spread = None
        client.close()


@dataclass
class _Cluster:
    client: Any
    address: str
    recorded: bool = False
    """Whether each partition is a Prefect task run."""

    def check(self) -> None:
        self._threads()
        # Asked through the standard library, since they may have no fairpipe at all.
        versions = self.client.run(metadata.version, _DISTRIBUTION, on_error="return")
        try:
            versions[self.address] = self.client.run_on_scheduler(metadata.version, _DISTRIBUTION)
        except metadata.PackageNotFoundError as error:
            versions[self.address] = error
        for process, version in versions.items():
            # A worker that has just died has no answer, and will get no work.
            if version != VERSION and not isinstance(version, OSError):
                raise _other_version(f"the Dask process at {process}", version, VERSION)
        if orchestrator.get():
            from fairpipe.flows.cluster_tasks import workers_reach_prefect

            self.recorded = workers_reach_prefect(self.client)

    def map(self, function: Callable[[Table], R], table: Table) -> Iterator[R]:
        """The partitions' results, in their order, so that the first bad row is the one reported."""
        with self.explaining():
            pieces = table.split(TASKS_PER_THREAD * self._threads())
            log.info("Reading %s in %d partitions on %s", table.name, len(pieces), self.address)
            futures = deque(self._submit(partial(read_partition, function, p, VERSION)) for p in pieces)
            while futures:
                try:
                    result = futures[0].result(timeout=1)
                except TimeoutError:
                    if futures[0].status == "error":
                        raise
                    self._threads()  # Dask itself would wait for a worker for ever.
                else:
                    futures.popleft()
                    yield result.result() if self.recorded else result

    def _submit(self, work: Callable[[], Any]) -> Any:
        if not self.recorded:
            return self.client.submit(work, pure=False)
        from fairpipe.flows.cluster_tasks import submit_task_run

        return submit_task_run(self.client, work)

    def _threads(self) -> int:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (threads := sum(self._ask(self.client.nthreads).values())):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"the Dask scheduler at {self.address} has had no workers for {WORKER_SECONDS:g} s. "
                    f"Start some with: dask worker {self.address}"
                )
            time.sleep(0.2)
        return int(threads)

    def _ask(self, question: Callable[..., Any]) -> Any:
        if self.client.status != "running":
            raise ConnectionError
        # A scheduler answers nothing while it imports what the first tasks need.
        return question(callback_timeout=4 * CONNECT_SECONDS)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except FairpipeError:
            raise
        except KilledWorker:
            raise ClusterError(
                "a partition ended every Dask worker that tried it. See their logs; they may need memory."
            ) from None
        except ImportError:
            raise _other_version("a Dask worker", None, VERSION) from None
        except (OSError, CancelledError):
            log.debug("Dask failed.", exc_info=True)
            raise ClusterError(
                f"the Dask scheduler at {self.address} was lost during the audit. Check it, and run again."
            ) from None


def read_partition(function: Callable[[Table], R], piece: Table, version: str) -> R:
    """Runs on a worker, which may have joined after the check."""
    if version != VERSION:
        raise _other_version("a Dask worker", VERSION, version)
    wording = (
        "a Dask worker does not see the data as this machine does: {} Every worker needs the same files at "
        "the same path or URL, and credentials of its own."
    )
    try:
        piece.check_unchanged()
        wording = "{}"
        return function(piece)
    except FairpipeError as error:
        message = wording.format(error)
    # Raised out here it has no cause attached, which Dask would have to serialize, and would log.
    raise DataError(message)


def _other_version(who: str, found: object, wanted: str) -> ClusterError:
    has = f"fairpipe {found}" if isinstance(found, str) else "no usable fairpipe"
    return ClusterError(
        f"{who} has {has}, and the audit runs {wanted}. "
        f"Install there: pip install '{_DISTRIBUTION}[dask]=={wanted}'"
    )
