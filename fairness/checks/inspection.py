"""The checks of an output folder that need no audit: its digests, its record and its views."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from fairpipe.fairness.checks.differences import by_name, differences
from fairpipe.fairness.checks.verification import Check, Outcome
from fairpipe.fairness.core.errors import FairpipeError, InputError, MissingFileError, first_few, listed
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.data.places.files import file_digest
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.evidence import RECORD
from fairpipe.fairness.storage.folder import CONFIG, DRAFT, EVIDENCE, FORMAT_VERSION, MANIFEST, REPORTS
from fairpipe.fairness.storage.store import code_digest, libraries


def _is_litter(name: str) -> bool:
    """What a file manager leaves in any folder that it shows, and the drafts of a killed run."""
    return name in (".DS_Store", "Thumbs.db", "desktop.ini") or (name[0] == "." and name.endswith(DRAFT))


class Inspection:
    """A folder that may have been edited, and what has been found in it so far."""

    def __init__(self, folder: Path) -> None:
        # Only files that are found here are ever opened, whatever paths the manifest names.
        found = (path for pattern in ("*", f"{EVIDENCE}*") for path in sorted(folder.glob(pattern)))
        own = (path for path in found if path.is_file() and not _is_litter(path.name))
        self.paths = {path.relative_to(folder).as_posix(): path for path in own}
        self.checks: list[Check] = []
        self.manifest: dict[str, Any] = {}
        self.foreign = ""
        """Why the folder's numbers may differ from ours with nothing changed."""

    def read(self, name: str) -> bytes:
        if name not in self.paths:
            raise MissingFileError(f"{name} is missing.")
        return self.paths[name].read_bytes()

    def read_json(self, name: str) -> Any:
        content = self.read(name)
        try:
            return json.loads(content)
        except ValueError:
            raise InputError(f"{name} is not JSON.") from None

    def note(self, name: str, outcome: Outcome, detail: str) -> None:
        self.checks.append(Check(name, outcome, detail))

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """An edited file can break its reader in any way. That must be named, and the other checks go on."""
        try:
            yield
        except Exception as error:
            logging.getLogger("fairpipe").debug("The check of %s stopped.", name, exc_info=True)
            first_line = str(error).partition("\n")[0]
            kind = "" if isinstance(error, FairpipeError) else f"{type(error).__name__}: "
            self.judge(name, [f"it cannot be read ({kind}{first_line.rstrip('.')})"], "", by_version=True)

    def judge(self, name: str, found: Iterable[str], agreed: str, *, by_version: bool = False) -> None:
        if not (problems := list(found)):
            self.note(name, "agrees", agreed)
            return
        detail = f"{first_few(problems, 10, '; ')}."
        if by_version and self.foreign:
            self.note(name, "not checked", f"{self.foreign} That may be why {detail}")
        else:
            self.note(name, "differs", detail)

    def read_manifest(self) -> None:
        manifest = self.read_json(MANIFEST)
        form, version = int(manifest["format_version"]), manifest["version"]
        self.manifest = {**manifest, "format_version": form, "sha256": dict(manifest["sha256"])}
        if (form, version) != (FORMAT_VERSION, VERSION):
            self.foreign = (
                f"The folder is of format {form}, by fairpipe {version}; this is format {FORMAT_VERSION}, "
                f"fairpipe {VERSION}."
            )
            if form != FORMAT_VERSION:
                remedy = "Verify it with the release that wrote it, or run the audit again."
                self.note("version", "not checked", f"{self.foreign} {remedy}")
        elif other := [f"{n} {v}" for n, v in manifest["libraries"].items() if libraries().get(n) != v]:
            self.foreign = f"The audit ran with other libraries: {listed(other)}."
        elif manifest.get("code") != code_digest():
            self.foreign = f"The audit ran on another build of fairpipe {VERSION}."

    def check_files(self) -> None:
        recorded, problems = self.manifest["sha256"], []
        for name in dict.fromkeys([*REPORTS, CONFIG, *recorded]):
            if name not in self.paths:
                problems.append(f"{name} is missing")
            elif file_digest(self.paths[name]) != recorded.get(name):
                problems.append(f"{name} was changed")
        self.judge("files", problems, f"All {len(recorded)} files have their digests.")
        if beside := sorted(self.paths.keys() - {MANIFEST, *REPORTS, CONFIG, *recorded}):
            detail = f"In the folder, but no part of the audit: {listed(beside)}."
            self.note("other files", "left out", detail)

    def check_record(self) -> None:
        """The manifest's digests are easily brought up to date. The record is what the audit itself held."""
        record, problems = self.read_json(RECORD), []
        for name, copy in record["copies"].items():
            view = by_name if name == "report.json" else dict
            problems += [f"in {name}, {one}" for one in differences(view(self.read_json(name)), view(copy))]
        about = {key: self.manifest.get(key) for key in record["about"]}
        problems += [f"in {MANIFEST}, {one}" for one in differences(about, record["about"])]
        for name in dict.fromkeys([*record["sha256"], *self.manifest["sha256"]]):
            if name not in (*REPORTS, CONFIG, RECORD):
                if name not in self.paths:
                    problems.append(f"{name} is missing")
                elif file_digest(self.paths[name]) != record["sha256"].get(name):
                    problems.append(f"{name} is not what the audit wrote")
        self.judge("record", problems, "The report, config, options, evidence and model are as recorded.")

    def check_views(self, report: Report) -> None:
        problems = []
        for name, view in zip(REPORTS, (report.to_markdown, report.to_json, report.to_html), strict=True):
            lines = zip_longest(self.read(name).split(b"\n"), view().encode().split(b"\n"))
            if line := next((n for n, (found, drawn) in enumerate(lines, 1) if found != drawn), None):
                problems.append(f"{name} is not as the results are written, from line {line:,}")
        self.judge("views", problems, "All three reports show the same results.", by_version=True)
