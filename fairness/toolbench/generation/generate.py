"""Filling every slot, and writing the benchmark.

Rows are committed in slot order, each as if the slots had run one by one. Workers only run ahead, so the
benchmark, and the calls that a replay needs, depend neither on timing nor on the concurrency.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.client.session import session
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.benchmark import Benchmark, write_benchmark
from fairpipe.fairness.toolbench.generation.attempts import Ask, SlotOutcome, fill, utterances
from fairpipe.fairness.toolbench.generation.checkpoint import Checkpoint, opened
from fairpipe.fairness.toolbench.generation.plan import Generation, Slot
from fairpipe.fairness.toolbench.generation.report import failures, generation_report, provenance


def generate(job: Generation, resume: bool = False) -> Report:
    """Write the draft benchmark, and report on it."""
    config, outcomes = job.config, []
    command = f"fairpipe toolbench generate --config {job.source} --resume"
    with opened(job, resume) as checkpoint:
        with (
            session(config.generator, config.reviewer, command=command) as models,
            progress("Generating", len(job.slots)) as advance,
            closing(_Scheduler(job, checkpoint, models.ask)) as run,
        ):
            for outcome in run.outcomes():
                outcomes.append(outcome)
                advance(1)
        rows = [outcome.row for outcome in outcomes if outcome.row]
        if not rows or (config.require_complete_coverage and len(rows) < len(job.slots)):
            why = "'require_complete_coverage' is set" if rows else "no row was accepted"
            raise DataError(
                f"nothing was written, as {why}. {failures(outcomes)}\nFailed calls are tried again by "
                "`resume`. Otherwise raise 'max_attempts', change a model, or 'exclude' the tool."
            )
        benchmark = Benchmark.of(job.catalogue, rows, config.exclude, provenance(job))
        write_benchmark(config.output, benchmark)
        if config.checkpoint is None and len(rows) == len(job.slots):
            checkpoint.remove()
    return generation_report(job, benchmark, outcomes)


class _Scheduler:
    def __init__(self, job: Generation, checkpoint: Checkpoint, ask: Ask) -> None:
        self.job, self.checkpoint, self._ask = job, checkpoint, ask
        self.used: frozenset[str] = frozenset()
        """The committed slots' utterances. It is replaced and never changed, so reading it is a snapshot."""
        self._pool = ThreadPoolExecutor(job.config.concurrency)
        self._calls = threading.Semaphore(job.config.concurrency)
        self._stopped: BaseException | None = None

    def outcomes(self) -> Iterator[SlotOutcome]:
        kept = self.checkpoint.rows
        resumed = {utterance for row in kept.values() for utterance in utterances(row)}
        pending = {slot.number: self._start(slot) for slot in self.job.slots if slot.number not in kept}
        for slot in self.job.slots:
            if row := kept.get(slot.number):
                outcome = SlotOutcome(slot, row, row.attempts)
            else:
                outcome = pending[slot.number]()
                if outcome.relied_on & self.used:
                    outcome = self._fill(slot)  # The attempts before the collision replay.
                if outcome.row and utterances(outcome.row) & resumed:
                    outcome = fill(self.job, slot, self.used | resumed, self.ask)
                if outcome.row:
                    self.checkpoint.add(slot.number, outcome.row)
            if outcome.row:
                self.used |= utterances(outcome.row)
            yield outcome

    def _start(self, slot: Slot) -> Callable[[], SlotOutcome]:
        # A replay has nothing to wait for, and running ahead could ask what was never recorded.
        if self.job.config.concurrency > 1 and live_allowed():
            return self._pool.submit(self._fill, slot).result
        return partial(self._fill, slot)

    def _fill(self, slot: Slot) -> SlotOutcome:
        return fill(self.job, slot, self.used, self.ask)

    def ask(self, endpoint: Endpoint, request: Request) -> Reply:
        """After a fatal error in any slot, no further call is paid for."""
        with self._calls:
            if self._stopped:
                raise self._stopped
            try:
                return self._ask(endpoint, request)
            except Exception as error:
                self._stopped = error
                raise

    def close(self) -> None:
        """Wait for the calls under way, so that they are recorded."""
        self._stopped = CancelledError()
        self._pool.shutdown(cancel_futures=True)
