"""The benchmark file: versioned JSON that holds its own catalogue."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import JsonValue, StrictBool, StrictInt

from fairpipe.fairness.core.decoding import read_text
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.json_files import parse_json
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.toolbench.catalogue import Catalogue, parse_catalogue
from fairpipe.fairness.toolbench.records import (
    GenCase,
    Issue,
    Probe,
    Review,
    Route,
    RowCandidate,
    Score,
    Strict,
    Text,
)

FORMAT = "fairpipe-toolbench"
FORMAT_VERSION = 1


class Call(Strict):
    """One model call. Its text is in the recording."""

    model: Text
    prompt_hash: Text
    reply_hash: Text
    input_tokens: StrictInt | None = None
    output_tokens: StrictInt | None = None
    cost: float | None = None


class Attempt(Strict):
    generator: Call
    reviewer: Call | None = None
    """Absent when the format check failed."""
    issues: list[Issue] = []
    review: Review | None = None


class Row(RowCandidate):
    """An accepted candidate. The review of its last attempt holds its negatives' assessments."""

    id: Text
    target: Route
    anchor: Text | None = None
    confidence: Score | None = None
    attempts: list[Attempt] = []


class Coverage(Strict):
    schema_count: StrictInt
    action_count: StrictInt
    scheduled_action_count: StrictInt
    complete: StrictBool
    catalog_digest: Text


class Benchmark(Strict):
    format: Literal["fairpipe-toolbench"]
    format_version: Literal[1]
    status: Literal["draft", "approved"]
    case_count: StrictInt
    """The number of rows."""
    coverage: Coverage
    excluded: list[Text] = []
    provenance: dict[str, JsonValue] = {}
    tools: dict[str, Any]
    rows: list[Row]

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        rows: Sequence[Row],
        excluded: Sequence[str] = (),
        provenance: dict[str, Any] | None = None,
    ) -> Self:
        """A draft whose counts and coverage describe these rows."""
        return cls(
            format="fairpipe-toolbench",
            format_version=1,
            status="draft",
            case_count=len(rows),
            coverage=coverage(catalogue, rows, excluded),
            excluded=list(excluded),
            provenance=provenance or {},
            tools=catalogue.plain(),
            rows=list(rows),
        )

    @cached_property
    def catalogue(self) -> Catalogue:
        return parse_catalogue(self.tools, "$.tools")

    def probes(self) -> Iterator[tuple[str, Row, Probe]]:
        """Every seed and case, with an id that is unique in the benchmark, and its row."""
        for row in self.rows:
            yield row.id, row, row.seed
            for case in row.gen_cases:
                yield f"{row.id}/{case.id}", row, case


def coverage(catalogue: Catalogue, rows: Sequence[Row], excluded: Sequence[str]) -> Coverage:
    targets = {row.target.route for row in rows}
    return Coverage(
        schema_count=len({tool.schema_name for tool in catalogue.tools}),
        action_count=len(catalogue.tools),
        scheduled_action_count=len(targets),
        complete=targets == {tool.route for tool in catalogue.eligible(excluded)},
        catalog_digest=catalogue.digest,
    )


def utterance_key(text: str) -> str:
    """What two utterances share if they are duplicates."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).lower()


def check_cases(candidate: RowCandidate, catalogue: Catalogue, used: set[str], place: str = "$") -> None:
    """Raise for invalid gold, a repeated id, or an utterance in `used`, which gains the candidate's."""
    ids = set()
    for path, probe in candidate.probes().items():
        path = place + path[1:]
        negative = isinstance(probe, GenCase) and probe.role == "negative"
        if negative == bool(probe.expected_actions):
            problem = "is a negative, but expects an action" if negative else "expects no action"
            raise DataError(f"{path} {problem}")
        for i, action in enumerate(probe.expected_actions):
            catalogue.gold(action, f"{path}.expectedActions[{i}]")
        if isinstance(probe, GenCase):
            if probe.id in ids:
                raise DataError(f"{path}.id repeats {probe.id!r}")
            ids.add(probe.id)
        if (key := utterance_key(probe.utterance)) in used:
            raise DataError(f"{path}.utterance repeats {probe.utterance!r}")
        used.add(key)


def write_benchmark(path: Path, benchmark: Benchmark) -> None:
    write_text(path, json.dumps(benchmark.plain(), indent=2, ensure_ascii=False) + "\n")


def is_benchmark(value: object) -> bool:
    """Whether a JSON value says that it is in this format."""
    return isinstance(value, dict) and value.get("format") == FORMAT


def read_benchmark(path: Path) -> Benchmark:
    """Read and validate a benchmark. An error names the file and the place."""
    value = parse_json(read_text(path), path)
    if not is_benchmark(value):
        raise DataError(f'{path} has no "format": "{FORMAT}". Give what `toolbench generate` wrote.')
    if (version := value.get("formatVersion")) != FORMAT_VERSION:
        raise DataError(f"{path} has formatVersion {version!r}, not {FORMAT_VERSION}. Upgrade fairpipe.")
    try:
        benchmark = Benchmark.parse(value)
        _check(benchmark)
    except DataError as error:
        problem = str(error) if str(error).endswith((".", "?")) else f"{error}."
        raise DataError(f"{path}: {problem} Restore the file, or generate it again.") from None
    return benchmark


def _check(benchmark: Benchmark) -> None:
    catalogue, ids = benchmark.catalogue, set()
    used: set[str] = set()
    for i, row in enumerate(benchmark.rows):
        place = f"$.rows[{i}]"
        if row.id in ids:
            raise DataError(f"{place}.id repeats {row.id!r}")
        ids.add(row.id)
        catalogue.tool(row.target, f"{place}.target")
        check_cases(row, catalogue, used, place)
        for path, probe in row.probes().items():
            routes = [action.route for action in probe.expected_actions]
            if routes and row.target.route not in routes:
                raise DataError(f"{place}{path[1:]} does not expect the row's target")
    if benchmark.case_count != len(benchmark.rows):
        raise DataError(f"$.caseCount is {benchmark.case_count}, but there are {len(benchmark.rows)} rows")
    stated = benchmark.coverage.plain()
    for key, actual in coverage(catalogue, benchmark.rows, benchmark.excluded).plain().items():
        if stated[key] != actual:
            raise DataError(f"$.coverage.{key} is {stated[key]}, but the rows and tools give {actual}")
