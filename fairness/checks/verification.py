"""The outcome of verifying a folder, and its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.report.model import Report, Section

Status = Literal["verified", "mismatch", "incomplete"]
Outcome = Literal["agrees", "differs", "superseded", "not checked", "left out"]
VERIFY_EXIT_CODES: dict[Status, int] = {"verified": 0, "mismatch": 6, "incomplete": 7}
_MEANINGS: dict[Status, str] = {
    "verified": "Everything that was checked agrees. That is not a pass: the audit's own verdict stands.",
    "mismatch": "The folder, or the data, is not as the audit left it. Do not rely on its report.",
    "incomplete": "No change was found, but not everything could be checked.",
}
_SUPERSEDED = "No change to the folder was found, but this release judges its evidence otherwise."
_WARNED = {"differs": "mismatch", "not checked": "not_checked"}
_LIMIT = (
    "The folder is not signed. Somebody who rewrites all of it consistently, or audits other data, is not "
    "found out by the folder alone: keep the digest of its manifest elsewhere, and check with the data."
)


@dataclass(frozen=True)
class Check:
    """`superseded` and `not checked` keep a folder from being verified. `left out` is a stated limit."""

    name: str
    outcome: Outcome
    detail: str


@dataclass(frozen=True)
class Verification:
    folder: Path
    checks: Sequence[Check]
    audit: Report | None = None
    written_by: str | None = None

    @property
    def status(self) -> Status:
        outcomes = {check.outcome for check in self.checks}
        unsure = outcomes & {"superseded", "not checked"}
        return "mismatch" if "differs" in outcomes else "incomplete" if unsure else "verified"

    @property
    def exit_code(self) -> int:
        return VERIFY_EXIT_CODES[self.status]

    def report(self) -> Report:
        rows = tuple({"check": c.name, "outcome": c.outcome, "detail": c.detail} for c in self.checks)
        superseded = self.status == "incomplete" and any(c.outcome == "superseded" for c in self.checks)
        note = f"{_SUPERSEDED if superseded else _MEANINGS[self.status]} {_LIMIT}"
        # What else a later release computes or words otherwise is in the table, and would bury the news.
        codes = {"superseded": "verdict_superseded"} if superseded else _WARNED
        gate = self.audit and self.audit.gate
        return Report(
            title=f"Evidence check: {self.status}",
            warnings=tuple(
                Notice(code=codes[check.outcome], message=f"{check.name.capitalize()}: {check.detail}")
                for check in self.checks
                if check.outcome in codes
            ),
            sections=(Section(key="checks", title="Checks", note=note, rows=rows),),
            provenance={
                "verification": self.status,
                "folder": str(self.folder),
                "written_by": self.written_by,
                "stated_verdict": gate.status if gate else None,
            },
        )
