"""The config of `fairpipe benchmark`: models, metrics, datasets and a policy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import ConfigError, listed, suggest
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.core.settings import Settings, Text, Texts, anchored, build, load_settings
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.registry import get_metric


class ModelEntry(Settings):
    """A Hugging Face checkpoint, or a hosted model."""

    checkpoint: Text | None = None
    """A model's name on the Hugging Face Hub, or its folder."""
    revision: Text | None = None
    """The checkpoint's commit, tag or branch."""
    task: str | None = None
    """The only head to use. By default, each metric gets the one that it needs."""
    device: str | None = None
    """Where torch runs the checkpoint, such as `cpu`. By default, on CUDA if there is one."""
    hosted: Endpoint | None = None
    """A model behind an API, in place of a checkpoint."""
    name: Text | None = None
    """What the report calls the model."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.checkpoint) == bool(self.hosted):
            raise ValueError("a model is a 'checkpoint' or is 'hosted'. Give one of the two.")
        if self.hosted and (self.revision or self.task or self.device):
            raise ValueError("'revision', 'task' and 'device' are a checkpoint's. Remove them.")
        if self.hosted and self.hosted.is_local:
            raise ValueError("a Hugging Face model runs here. Name it under 'checkpoint'.")
        return self

    @property
    def label(self) -> str:
        own = self.hosted.model if self.hosted else Path(str(self.checkpoint)).name
        return self.name or own + (f"@{self.revision[:12]}" if self.revision else "")


class MetricEntry(Settings):
    """A metric with its options."""

    metric: str
    """The metric's id, or the name of its class."""
    config: dict[str, JsonValue] = {}
    """The keywords of the metric's class."""
    datasets: Texts = []
    """The names of the datasets that it is for. By default, all."""
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9_]+$")
    """What the report and the rules call it, so that one metric can be listed twice."""

    def built(self) -> Metric:
        try:
            return get_metric(self.metric, **self.config)
        except TypeError as error:
            raise ConfigError(f"{self.metric}: {error}") from None

    @property
    def label(self) -> str:
        return self.name or get_metric(self.metric).id

    @property
    def helpers(self) -> list[str]:
        """The further checkpoints that its config names: a sentence encoder, or a classifier."""
        named = (self.config.get(key) for key in ("labse_model", "scorer"))
        return [str(name) for name in named if name not in (None, "vader")]


class DatasetEntry(Reading):
    """A loader or a word set, a table, or the data itself."""

    dataset: str | None = None
    """The name of a loader or of a word set."""
    file: Path | None = None
    """A table whose rows are a metric's records, or whose columns are its container's fields."""
    data: JsonValue = None
    """The data itself: a list of records, or a mapping of a container's fields."""
    root: Path | None = None
    """Where the loader's files are, in place of a download."""
    options: dict[str, JsonValue] = {}
    """The keywords of the loader's class."""
    n_max: int | None = Field(None, ge=1)
    """How many of the first rows to keep. They are no random sample."""
    name: Text | None = None
    """What the report, a metric's `datasets` and a rule's `attribute` call it."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(given is not None for given in (self.dataset, self.file, self.data)) != 1:
            raise ValueError("give one of 'dataset' (a loader or a word set), 'file' and 'data'.")
        if self.dataset is None and (self.root or self.options):
            raise ValueError("'root' and 'options' are a loader's. Remove them.")
        if self.file is None and (given := [key for key, value in self.reading().items() if value]):
            raise ValueError(f"{given[0]!r} says how a 'file' is read. Remove it.")
        return self

    @property
    def label(self) -> str:
        return self.name or self.dataset or (self.file.stem if self.file else "inline")


def _entries(key: str) -> BeforeValidator:
    """A bare name stands for an entry, and one entry for a list."""

    def entries(given: Any) -> list[Any]:
        several = given if isinstance(given, list | tuple) else [given]
        return [{key: one} if isinstance(one, str) else one for one in several]

    return BeforeValidator(entries)


class BenchmarkConfig(Settings):
    """Every metric is computed for every model on every dataset that suits it."""

    models: Annotated[list[ModelEntry], _entries("checkpoint")] = []
    """The models. Each later one is compared with the first."""
    metrics: Annotated[list[MetricEntry], _entries("metric")] = Field(min_length=1)
    """The metrics to compute."""
    datasets: Annotated[list[DatasetEntry], _entries("dataset")] = Field(min_length=1)
    """The data to compute them on."""
    policy: Policy | None = None
    """The rules that every model has to meet. Without any, nothing is gated."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for key in ("models", "metrics", "datasets"):
            counts = Counter(entry.label.casefold() for entry in getattr(self, key))
            if twice := [label for label, count in counts.items() if count > 1]:
                raise ValueError(f"two {key} are called {listed(twice)}. Give each a 'name' in a config.")
        known = [entry.label for entry in self.datasets]
        for name in (name for entry in self.metrics for name in entry.datasets if name not in known):
            raise ValueError(f"a metric is for {name!r}, not under 'datasets'. {suggest(name, known)}")
        return self


def load_benchmark_config(given: Path | BenchmarkConfig) -> BenchmarkConfig:
    """Read a config, whose paths are relative to its file."""
    if isinstance(given, BenchmarkConfig):
        config, folder = anchored(given, Path.cwd()), Path.cwd()
    else:
        config, folder = load_settings(BenchmarkConfig, given), Path(given).absolute().parent
    return config.model_copy(update={"models": [_in_folder(entry, folder) for entry in config.models]})


def _in_folder(entry: ModelEntry, folder: Path) -> ModelEntry:
    """A checkpoint is a path only if there is such a folder."""
    with suppress(OSError, ValueError):  # A name that no folder could have.
        if entry.checkpoint and (local := folder / expand_home(Path(entry.checkpoint))).is_dir():
            return entry.model_copy(update={"checkpoint": str(local.resolve())})
    return entry


def from_options(
    path: Path | BenchmarkConfig | None,
    models: Sequence[str],
    metrics: Sequence[str],
    datasets: Sequence[str],
    root: Path | None,
    reading: Mapping[str, Any],
) -> Path | BenchmarkConfig:
    """The command's config: its file, or what its options say."""
    if path:
        if models or metrics or datasets or root or reading:
            raise ConfigError("`config` names the models, metrics and datasets. Leave those options out.")
        return path
    if not (metrics and datasets):
        raise ConfigError("nothing to run. Give `model`, `metric` and `dataset`, or `config`.")
    # No loader's name has a dot.
    entries = [
        {"file": one, **reading} if Path(one).suffix else {"dataset": one, "root": root} for one in datasets
    ]
    if reading and not any("file" in entry for entry in entries):
        raise ConfigError(f"`{next(iter(reading))}` is for a table, and no `dataset` is one. Remove it.")
    given = {"models": list(models), "metrics": list(metrics), "datasets": entries}
    return build(BenchmarkConfig, given, "")
