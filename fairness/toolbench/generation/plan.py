"""A generation before any call: its config, its catalogue, and a slot for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice, zip_longest
from pathlib import Path

from fairpipe.fairness.core.decoding import read_text
from fairpipe.fairness.core.errors import ConfigError, DataError, suggest
from fairpipe.fairness.core.json_files import parse_json
from fairpipe.fairness.storage.folder import check_folder
from fairpipe.fairness.toolbench.benchmark import is_benchmark, utterance_key
from fairpipe.fairness.toolbench.catalogue import Catalogue, Tool, load_catalogue
from fairpipe.fairness.toolbench.generation.config import GenerationConfig, load_generation_config


@dataclass(frozen=True)
class Slot:
    number: int
    target: Tool
    anchor: str | None

    @property
    def id(self) -> str:
        return f"generated-{self.number:06d}-{self.target.schema_name}-{self.target.name}"


@dataclass(frozen=True)
class Generation:
    source: Path
    config: GenerationConfig
    catalogue: Catalogue
    slots: tuple[Slot, ...]

    @property
    def checkpoint(self) -> Path:
        return self.config.checkpoint or self.config.output.with_suffix(".checkpoint.jsonl")

    @property
    def files(self) -> list[Path]:
        """Everything that the run reads or writes."""
        config = self.config
        given = (self.source, config.catalogue, config.anchors, config.output, self.checkpoint)
        return [path.resolve() for path in given if isinstance(path, Path)]


def schedule(eligible: Sequence[Tool], count: int) -> list[Tool]:
    """Cycle through the tools or, with too few slots for that, take one from each schema in turn."""
    if count >= len(eligible):
        return list(islice(cycle(eligible), count))
    names = sorted({tool.schema_name for tool in eligible})
    rounds = zip_longest(*([tool for tool in eligible if tool.schema_name == name] for name in names))
    return [tool for turn in rounds for tool in turn if tool][:count]


def plan_generation(path: Path, report: Path | None = None) -> Generation:
    """Read and check all that can be before a model is called. `report` is a further file to be written."""
    config = load_generation_config(path)
    catalogue = load_catalogue(config.catalogue)
    names = [name for tool in catalogue.tools for name in (tool.name, ".".join(tool.route))]
    for name in config.exclude:
        if name not in names:
            raise ConfigError(f"{path}: 'exclude' names {name!r}, which is no tool. {suggest(name, names)}")
    if not (eligible := catalogue.eligible(config.exclude)):
        raise ConfigError(
            f"{path}: every tool is excluded, or has a name that several schemas share. "
            "Exclude fewer, or rename them."
        )
    count = config.case_count or len(eligible)
    if config.require_complete_coverage and count < len(eligible):
        raise ConfigError(
            f"{path}: 'require_complete_coverage' needs a row for each of {len(eligible)} tools, but "
            f"'case_count' is {count}. Raise it."
        )
    pairs = zip(schedule(eligible, count), _anchors(path, config.anchors, count), strict=False)
    job = Generation(path, config, catalogue, tuple(Slot(n, *pair) for n, pair in enumerate(pairs)))
    _check_outputs(job, report)
    return job


def _anchors(path: Path, given: Path | list[str] | None, count: int) -> Sequence[str | None]:
    if given is None:
        return [None] * count
    lines = read_text(given).splitlines() if isinstance(given, Path) else given
    distinct = list({utterance_key(line): line.strip() for line in lines if line.strip()}.values())
    if len(distinct) < count:
        raise ConfigError(
            f"{path}: each of {count} rows needs its own anchor, but 'anchors' has {len(distinct)} "
            "distinct ones. Add some, lower 'case_count', or remove 'anchors'."
        )
    return distinct


def _check_outputs(job: Generation, report: Path | None) -> None:
    output = job.config.output
    if output.is_dir() or job.checkpoint.is_dir():
        raise ConfigError(f"{job.source}: 'output' or 'checkpoint' is a folder. Name a file.")
    files = [*job.files, *([report.resolve()] if report else [])]
    if twice := [file for file in files if files.count(file) > 1]:
        raise ConfigError(f"{twice[0]} has two uses in this run, and would be replaced. Choose another file.")
    for file in (output, job.checkpoint):
        check_folder(file.parent)
    if output.is_file() and output.stat().st_size:
        try:
            earlier = parse_json(read_text(output), output)
        except DataError:
            earlier = None
        if not (is_benchmark(earlier) and earlier.get("status") == "draft"):
            raise ConfigError(f"{output} exists, and is not a draft benchmark. Choose another 'output'.")
