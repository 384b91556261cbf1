"""A generation's checkpoint, as JSON Lines: a fingerprint of the run, then each accepted row."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairpipe.fairness.client.endpoint import described
from fairpipe.fairness.client.recordings.writing import exclusive, writing
from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import ConfigError, DataError, StorageError, listed
from fairpipe.fairness.core.json_files import parse_json
from fairpipe.fairness.toolbench.benchmark import Row
from fairpipe.fairness.toolbench.generation.attempts import checked, utterances
from fairpipe.fairness.toolbench.generation.plan import Generation
from fairpipe.fairness.toolbench.generation.prompts import GENERATOR, REVIEWER
from fairpipe.fairness.toolbench.review import decide

FORMAT, FORMAT_VERSION = "fairpipe-toolbench-checkpoint", 1
CONTRACT_VERSION = 1
"""Raised when the rules for accepting a row change."""
_RELEASED_PROMPTS = ("351f7dd2b032f199785d32bcae66c14adfdedd5d808c83189357d70f90fce25b",)
"""The fingerprint of each released wording of this contract. A rewording misses every recording, so refusing
these would have their rows paid for again."""
_AFRESH = "Delete the checkpoint to start again; recorded replies are not paid for twice."


def fingerprint(job: Generation) -> dict[str, str]:
    """A digest of each thing that decides the rows, so that a refusal can name what changed."""
    config = job.config
    parts = {
        "contract": CONTRACT_VERSION,
        "catalogue": job.catalogue.digest,
        "anchors": [slot.anchor for slot in job.slots if slot.anchor],
        "case_count": len(job.slots),
        **config.model_dump(include={"gen_case_count", "max_attempts", "require_complete_coverage"}),
        "generator": described(config.generator),
        "reviewer": described(config.reviewer),
        "schedule": [slot.id for slot in job.slots],
        "prompts": [GENERATOR, REVIEWER],
    }
    return {name: digest(part) for name, part in parts.items()}


class Checkpoint:
    """The accepted rows by slot. The file is made with the first, so a run that got none leaves none."""

    def __init__(self, job: Generation, resume: bool) -> None:
        self.job, self.path = job, job.checkpoint
        self.rows: dict[int, Row] = {}
        self._header = {"format": FORMAT, "formatVersion": FORMAT_VERSION, "fingerprint": fingerprint(job)}
        self._whole = 0
        """The bytes in whole lines. What follows them was cut off by a kill."""
        if self.path.exists():
            if not resume:
                raise ConfigError(f"the checkpoint {self.path} exists. Continue it with `resume`. {_AFRESH}")
            try:
                self._read(self.path.read_bytes())
            except FileNotFoundError:  # the run that it belonged to has just finished
                pass
            except PermissionError:
                raise StorageError(f"{self.path} cannot be read. Check its permissions.") from None

    def add(self, slot: int, row: Row) -> None:
        lines = [*([] if self._whole else [self._header]), {"slot": slot, "row": row.plain()}]
        data = "".join(json.dumps(line) + "\n" for line in lines).encode()
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(self._whole)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        self._whole += len(data)
        self.rows[slot] = row

    def remove(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)

    def _read(self, content: bytes) -> None:
        self._whole = content.rfind(b"\n") + 1
        opening = json.dumps({"format": FORMAT}).encode()[:-1]
        if not opening.startswith(content[: len(opening)]):
            raise DataError(f"{self.path} is not a checkpoint. Name another file under 'checkpoint'.")
        used: set[str] = set()
        for number, line in enumerate(content[: self._whole].splitlines(), 1):
            value = parse_json(line.decode(errors="replace"), self.path, number)
            try:
                if number == 1:
                    self._check_header(value)
                else:
                    used |= utterances(self._take(value, used))
            except DataError as error:
                raise DataError(f"{self.path}, line {number}: {str(error).rstrip('.')}. {_AFRESH}") from None

    def _check_header(self, header: dict[str, Any]) -> None:
        if (version := header.get("formatVersion")) != FORMAT_VERSION:
            raise DataError(f"its formatVersion is {version!r}, and this fairpipe reads {FORMAT_VERSION}")
        theirs = given if isinstance(given := header.get("fingerprint"), dict) else {}
        ours = fingerprint(self.job)
        if theirs.get("prompts") in _RELEASED_PROMPTS:
            del ours["prompts"]
        if changed := [name for name in ours if theirs.get(name) != ours[name]]:
            raise DataError(f"it is from a run with a different {listed(changed)}")

    def _take(self, line: Any, used: set[str]) -> Row:
        number = line.get("slot") if isinstance(line, dict) else None
        if type(number) is not int or not 0 <= number < len(self.job.slots):
            raise DataError(f"the slot {ascii(number)[:20]} is not in the schedule")
        if number in self.rows:
            raise DataError(f"slot {number} is there twice")
        row, slot = Row.parse(line.get("row")), self.job.slots[number]
        if (row.id, row.target.route) != (slot.id, slot.target.route):
            raise DataError(f"slot {number} must have the id and the target of {slot.id}")
        candidate = checked(self.job, slot, row, used)
        # The review holds the candidate's hash, so a row that was edited has none.
        review = row.attempts[-1].review if row.attempts else None
        if decide(candidate, json.dumps(review.plain()) if review else None).decision != "approve":
            raise DataError("the row is not one that the reviewer approved")
        return self.rows.setdefault(number, row)


@contextmanager
def opened(job: Generation, resume: bool) -> Iterator[Checkpoint]:
    """The checkpoint, for this run alone."""
    path = job.checkpoint

    def refuse() -> None:
        raise ConfigError(f"another run is writing {path}. Wait for it to end.")

    with exclusive(path, path.with_name(f".{path.name}.lock"), refuse):
        yield Checkpoint(job, resume)
