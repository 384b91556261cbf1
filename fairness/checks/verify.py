"""Checking an output folder against its digests, its evidence and, if it is given, its data."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairpipe.fairness.checks.differences import by_name, differences
from fairpipe.fairness.checks.recompute import Evidence, Recomputers
from fairpipe.fairness.checks.recount import recount
from fairpipe.fairness.checks.verification import Check, Verification
from fairpipe.fairness.core.errors import ConfigError, FairpipeError, InputError, MissingFileError, listed
from fairpipe.fairness.core.pipeline_config import load_config
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.data.files import file_digest
from fairpipe.fairness.data.table import Table, open_table
from fairpipe.fairness.predictions.counting.withholding import evidence_table
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.evidence import RECORD, details_of
from fairpipe.fairness.storage.folder import (
    CONFIG,
    DRAFT,
    EVIDENCE,
    FORMAT_VERSION,
    MANIFEST,
    MODEL,
    REPORTS,
)
from fairpipe.fairness.storage.store import code_digest, libraries

_WITHOUT_TABLE = ("llm", "benchmark", "toolbench")
"""How the kinds of audit begin whose `data_digest` is not a table's."""


def _is_litter(name: str) -> bool:
    """What a file manager leaves in any folder that it shows, and the drafts of a killed run."""
    return name in (".DS_Store", "Thumbs.db", "desktop.ini") or (name[0] == "." and name.endswith(DRAFT))


def verify(folder: Path, recompute_of: Recomputers, data: Path | str | None = None) -> Verification:
    """Check all that can be checked. A damaged file is a finding, and only a wrong argument is an error."""
    if not any((folder / name).is_file() for name in (MANIFEST, RECORD)):
        raise MissingFileError(
            f"{folder} has no {MANIFEST}, so it is no audit's folder. Name one that --output-dir wrote."
        )
    return _Verifier(folder, recompute_of).run(data)


class _Verifier:
    def __init__(self, folder: Path, recompute_of: Recomputers) -> None:
        self.folder, self.recompute_of = folder, recompute_of
        # Only files that are found here are ever opened, whatever paths the manifest names.
        found = (path for pattern in ("*", f"{EVIDENCE}*") for path in sorted(folder.glob(pattern)))
        own = (path for path in found if path.is_file() and not _is_litter(path.name))
        self.paths = {path.relative_to(folder).as_posix(): path for path in own}
        self.checks: list[Check] = []
        self.manifest: dict[str, Any] = {}
        self.foreign = ""
        """Why the folder's numbers may differ from ours with nothing changed."""
        self.tables: dict[str, pa.Table] = {}

    def run(self, data: Path | str | None) -> Verification:
        with self._checking("files"):
            self._read_manifest()
            self._files()
        if not self.manifest:
            return Verification(self.folder, self.checks)
        report, form = None, self.manifest["format_version"]
        with self._checking("report"):
            report = Report.model_validate_json(self._bytes("report.json"))
        if form == FORMAT_VERSION or RECORD in self.paths:
            with self._checking("record"):
                self._record()
            with self._checking("evidence"):
                self._read_tables()
        if report:
            self._data(report, data)
            with self._checking("results"):
                self._recompute(report)
            with self._checking("views"):
                self._views(report)
        return Verification(self.folder, self.checks, report, self.manifest.get("version"))

    def _bytes(self, name: str) -> bytes:
        if name not in self.paths:
            raise MissingFileError(f"{name} is missing.")
        return self.paths[name].read_bytes()

    def _json(self, name: str) -> Any:
        try:
            return json.loads(self._bytes(name))
        except ValueError:
            raise InputError(f"{name} is {'not JSON' if name in self.paths else 'missing'}.") from None

    def _digest(self, name: str) -> str:
        return file_digest(self.paths[name])

    @contextmanager
    def _checking(self, name: str) -> Iterator[None]:
        """An edited file can break its reader in any way. That must be named, and the other checks go on."""
        try:
            yield
        except Exception as error:
            logging.getLogger("fairpipe").debug("The check of %s stopped.", name, exc_info=True)
            first_line = str(error).partition("\n")[0]
            cause = (
                first_line if isinstance(error, FairpipeError) else f"{type(error).__name__}: {first_line}"
            )
            self._judge(name, [f"it cannot be read ({cause.rstrip('.')})"], "", by_version=True)

    def _judge(self, name: str, found: Iterable[str], agreed: str, *, by_version: bool = False) -> None:
        if not (problems := list(found)):
            self.checks.append(Check(name, "agrees", agreed))
            return
        detail = "; ".join(problems[:10]) + (f"; and {len(problems) - 10:,} more." if problems[10:] else ".")
        if by_version and self.foreign:
            self.checks.append(Check(name, "not checked", f"{self.foreign} That may be why {detail}"))
        else:
            self.checks.append(Check(name, "differs", detail))

    def _read_manifest(self) -> None:
        manifest = self._json(MANIFEST)
        form, version = int(manifest["format_version"]), manifest["version"]
        self.manifest = {**manifest, "format_version": form, "sha256": dict(manifest["sha256"])}
        if (form, version) != (FORMAT_VERSION, VERSION):
            self.foreign = (
                f"The folder is of format {form}, by fairpipe {version}; this is format {FORMAT_VERSION}, "
                f"fairpipe {VERSION}."
            )
            if form != FORMAT_VERSION:
                remedy = "Verify it with the release that wrote it, or run the audit again."
                self.checks.append(Check("version", "not checked", f"{self.foreign} {remedy}"))
        elif other := [f"{n} {v}" for n, v in manifest["libraries"].items() if libraries().get(n) != v]:
            self.foreign = f"The audit ran with other libraries: {listed(other)}."
        elif manifest.get("code") != code_digest():
            self.foreign = f"The audit ran on another build of fairpipe {VERSION}."

    def _files(self) -> None:
        recorded, problems = self.manifest["sha256"], []
        for name in dict.fromkeys([*REPORTS, CONFIG, *recorded]):
            if name not in self.paths:
                problems.append(f"{name} is missing")
            elif self._digest(name) != recorded.get(name):
                problems.append(f"{name} was changed")
        self._judge("files", problems, f"All {len(recorded)} files have their digests.")
        if beside := sorted(self.paths.keys() - {MANIFEST, *REPORTS, CONFIG, *recorded}):
            detail = f"In the folder, but no part of the audit: {listed(beside)}."
            self.checks.append(Check("other files", "left out", detail))

    def _record(self) -> None:
        """The manifest's digests are easily brought up to date. The record is what the audit itself held."""
        record, problems = self._json(RECORD), []
        for name, copy in record["copies"].items():
            view = by_name if name == "report.json" else dict
            problems += [f"in {name}, {one}" for one in differences(view(self._json(name)), view(copy))]
        about = {key: self.manifest.get(key) for key in record["about"]}
        problems += [f"in {MANIFEST}, {one}" for one in differences(about, record["about"])]
        for name in dict.fromkeys([*record["sha256"], *self.manifest["sha256"]]):
            if name not in (*REPORTS, CONFIG, RECORD):
                if name not in self.paths:
                    problems.append(f"{name} is missing")
                elif self._digest(name) != record["sha256"].get(name):
                    problems.append(f"{name} is not what the audit wrote")
        self._judge("record", problems, "The report, config, options, evidence and model are as recorded.")

    def _read_tables(self) -> None:
        for name in self.manifest["sha256"]:
            if name.startswith(EVIDENCE) and name.endswith(".parquet"):
                self.tables[Path(name).stem] = pq.ParquetFile(pa.BufferReader(self._bytes(name))).read()

    def _data(self, report: Report, data: Path | str | None) -> None:
        if data is None:
            self.checks.append(
                Check("data", "left out", "No data was given, so the evidence is taken as it is.")
            )
            return
        if str(report.provenance.get("audit")).startswith(_WITHOUT_TABLE):
            raise ConfigError("an LLM audit or a benchmark has no table to check. Leave --data out.")
        reading, needs = {}, []
        with self._checking("config"):
            saved = self._json(CONFIG)
            reading = {key: saved[key] for key in Reading.model_fields if key in saved}
            needs = load_config(obj=saved).named_columns() if "sensitive" in saved else []
            if "target_kind" in saved:
                from fairpipe.fairness.diagnostics.recompute import named_columns

                needs = named_columns(saved)
        table = open_table(data, **reading, needs=needs)
        same = table.digest() == self.manifest.get("data_digest") == report.provenance.get("data_digest")
        self._judge("data", [] if same else [f"{table.name} is not the audited file"], "It has its digest.")
        with self._checking("recount"):
            if report.provenance.get("audit") not in ("dataset", "scorer"):
                self._recount(table, "counts" if "counts" in self.tables else "counts-mitigated")
            elif same:
                from fairpipe.fairness.diagnostics.recompute import reread

                self.tables = reread(table, self._json(CONFIG), report.provenance["data"])

    def _recount(self, table: Table, name: str) -> None:
        if name not in self.tables:
            self.checks.append(Check("recount", "not checked", "The folder has no counts to compare."))
            return
        config = load_config(obj=self._json(CONFIG))
        if config.predictions and config.predictions.model:
            # A folder that is being checked must not choose what is fetched or loaded.
            why = "The audited model is not in the folder, so its decisions were not made again."
            self.checks.append(Check("recount", "left out", why))
            return
        model = None if name == "counts" else self._bytes(MODEL)
        try:
            counts = recount(table, config, self.manifest["options"], model)
        except FairpipeError as error:
            self.checks.append(Check("recount", "not checked", f"The data was not counted again: {error}"))
            return
        fresh, kept = evidence_table(counts.to_arrow(), {}), self.tables[name]
        layouts = (counts.layout, type(counts).from_arrow(kept).layout)
        same = layouts[0].attributes == layouts[1].attributes and not any(
            differences(fresh.to_pydict(), kept.to_pydict())
        )
        source = f"{MODEL} on the held-out rows of {table.name}" if model else table.name
        problem = f"{source} does not give the counts in {EVIDENCE}{name}.parquet"
        self._judge("recount", [] if same else [problem], f"{source} gives the same counts.", by_version=True)
        if same and details_of(kept).get("scores_withheld"):
            # The layout's warnings quote the file's name, which may have changed since.
            self.tables[name] = counts.to_arrow().replace_schema_metadata(
                {b"fairpipe.counts": layouts[1].model_dump_json()}
            )

    def _recompute(self, report: Report) -> None:
        kind = self.recompute_of(report.about.audit or "")
        if not (kind and self.tables):
            why = "This release cannot recompute this kind of audit" if self.tables else "There are no counts"
            self.checks.append(Check("results", "not checked", f"{why}, so no metric was recomputed."))
            if kind and "sensitive" in (config := self._json(CONFIG)):
                model = "mitigated" if "training" in config else None
                self._verdict(report, report.gated(load_config(obj=config).gate_policy(), model))
            return
        again = kind(Evidence(self._json(CONFIG), self.manifest["options"], self.tables))
        found, expected = (by_name(json.loads(one.to_json())) for one in (report, again.findings))
        expected = {
            part: expected[part] for part in ("metrics", "groups", "sections", "warnings", "provenance")
        }
        agreed = (
            f"{len(expected['metrics']):,} results and {len(expected['groups']):,} groups were recomputed."
        )
        problems = differences(found, expected, extra=False)
        if self.foreign:  # A later release may describe a result further.
            problems = (one for one in problems if not re.search(r"(\]|\.details)\.\w+ is missing$", one))
        self._judge("results", problems, agreed, by_version=True)

        fresh = {(r.model, r.metric, r.attribute): r for r in again.findings.metrics}
        kept = [r for r in report.metrics if (r.model, r.metric, r.attribute) not in fresh]
        results = tuple(fresh.get((r.model, r.metric, r.attribute), r) for r in report.metrics)
        try:
            regated = Report(metrics=results).gated(again.policy, again.model)
        except ConfigError as error:
            if not self._is_anothers():
                raise
            self._superseded(report, f"refuses its rule: {error}")
            return
        self._verdict(report, regated)
        gated = {(rule.model, rule.metric) for rule in (regated.gate.rules if regated.gate else ())}
        unproven = sorted({r.metric for r in kept if (r.model, r.metric) in gated})
        left = [" of ".join(filter(None, [r.metric, r.model])) for r in kept if r.status == "ready"]
        left += [title for title in found["sections"] if title not in expected["sections"]]
        if left:
            detail = f"Compared with the record, but not recomputed: {listed(dict.fromkeys(left), 20)}."
            self.checks.append(Check("other figures", "left out", detail))
        if unproven:
            remedy = (
                "Run the audit again."
                if "model_digest" in report.provenance or not any(n.startswith("counts") for n in self.tables)
                else "Give --data."
            )
            detail = f"The verdict rests on {listed(unproven)}, which needs the scores. {remedy}"
            self.checks.append(Check("gated results", "not checked", detail))

    def _verdict(self, report: Report, regated: Report) -> None:
        found, expected = (json.loads(one.to_json())["gate"] for one in (report, regated))
        agreed = (
            f"The policy gives the same verdict, {expected['status']}." if expected else "Nothing was gated."
        )
        # Another release words its verdict in its own way, and may have other guards.
        if self._is_anothers() and report.gate and regated.gate:
            if report.gate.status == regated.gate.status:
                self.checks.append(Check("verdict", "agrees", agreed))
            else:
                self._superseded(report, f"gives {regated.gate.status}: {regated.gate.message}")
            return
        self._judge("verdict", differences(found, expected, "gate"), agreed, by_version=True)

    def _is_anothers(self) -> bool:
        """Whether the folder is of another release, and no change to it was found."""
        return bool(self.foreign) and all(check.outcome != "differs" for check in self.checks)

    def _superseded(self, report: Report, now: str) -> None:
        detail = (
            f"{self.foreign} Its files are intact, and its verdict was {report.gate and report.gate.status}. "
            f"On the same evidence, this release's gate {now} Run the audit again, and rely on that verdict."
        )
        self.checks.append(Check("verdict", "superseded", detail))

    def _views(self, report: Report) -> None:
        problems = []
        for name, view in zip(REPORTS, (report.to_markdown, report.to_json, report.to_html), strict=True):
            lines = zip_longest(self._bytes(name).split(b"\n"), view().encode().split(b"\n"))
            if line := next((n for n, (found, drawn) in enumerate(lines, 1) if found != drawn), None):
                problems.append(f"{name} is not as the results are written, from line {line:,}")
        self._judge("views", problems, "All three reports show the same results.", by_version=True)
