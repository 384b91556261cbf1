"""What an audit was asked to do, after the checks that need neither a server nor a pass over the rows."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from fairpipe.fairness.core.config import Measurement, is_model_uri
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.locations import expand_home, locate
from fairpipe.fairness.core.pipeline_config import PipelineConfig, load_config, with_model
from fairpipe.fairness.core.reading import with_reading
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Settings, build
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.models.model_files import find_model
from fairpipe.fairness.predictions.columns import resolve_columns, resolve_groups, resolve_predictions
from fairpipe.fairness.report.model import Report
from fairpipe.flows.cluster import check_cluster
from fairpipe.flows.publishing import as_written, destination
from fairpipe.tasks.dataset import Dataset, open_dataset
from fairpipe.tasks.model import check_config
from fairpipe.tasks.verdict import Publication

Kind = Literal["model", "prediction"]


class _Options(Settings):
    min_group_size: int = Field(30, ge=0)
    random_state: int = Field(42, ge=0, lt=2**32)
    train_size: float | None = Field(None, gt=0, lt=1)


@dataclass(frozen=True)
class Request:
    """A config whose columns are spelled as the data spells them, and all else that a flow needs."""

    config: PipelineConfig
    data: Dataset
    measurement: Measurement
    heading: Report
    publication: Publication
    for_training: bool = False
    """Whether the table is one that a config trains on, though an existing model is audited."""


def kind_of(config: PipelineConfig) -> Kind:
    if config.training is None and config.predictions is None:
        raise ConfigError(
            "the config does not say what to audit. Add `training: {target_column: NAME}` to train a model, "
            "or `predictions: {y_pred: NAME}` for existing decisions, or give --model."
        )
    return "model" if config.training else "prediction"


def check_request(
    kind: Kind,
    config: Path | PipelineConfig,
    data: Path | str | Dataset | None,
    *,
    profile: str | None = None,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    mlflow: bool = True,
    dask: str | None = None,
    model: Path | str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    missing: dict[str, Any] | None = None,
    lower_is_better: bool = False,
    **given: float | None,
) -> Request:
    """Check the config, the options, the file, its columns and the output folder."""
    given_config = config
    if not isinstance(config, PipelineConfig):
        config = load_config(config, profile=profile, model=model)
    elif profile is not None:
        raise ConfigError("a profile is picked when the config is loaded. Pass it to load_config instead.")
    config = with_reading(config, {"sheet": sheet, "encoding": encoding, "missing": missing})
    if lower_is_better:
        config = config.model_copy(update={"lower_is_better": True})
    for_training = model is not None and config.training is not None
    unused = _unused_keys(kind, config, for_training)
    if model is not None:
        config = with_model(config, model)
    if existing := config.predictions.model if config.predictions else None:
        if dask is not None:
            raise ConfigError(
                "--dask counts existing predictions, and a model runs on one machine. Leave it out."
            )
        if not is_model_uri(existing):
            find_model(existing)
    if (found := kind_of(config)) != kind:
        raise ConfigError(f"the config is for a {found} audit, not a {kind} audit. Run {found}_audit.")
    if dask is not None and kind == "model":
        raise ConfigError(
            "--dask counts existing predictions, and training stays on one machine. Leave it out."
        )
    options = build(_Options, given, "")
    if not isinstance(data, Dataset):
        if (named := data or config.data or config.data_url) is None:
            raise ConfigError("no data was named. Give --csv, or set 'data' in the config.")
        data = open_dataset(place := locate(named), **config.reading(), needs=config.named_columns())
        if isinstance(place, str):
            config = config.model_copy(update={"data": None, "data_url": place})
        else:
            path = place if str(place) == "-" else expand_home(place).absolute()
            config = config.model_copy(update={"data": path, "data_url": None})
    if dask is not None:
        check_cluster(dask, data.table)
    config = _resolved(config, data)
    to = destination(
        given_config,
        f"{kind}-audit",
        output_dir,
        mlflow_experiment,
        mlflow_run_name,
        profile=profile,
        model=Path(existing) if existing else None,
    )

    settings = options.model_dump(exclude_none=True)
    source = {"fairpipe_version": VERSION, "data": data.table.name, "data_digest": data.digest}
    return Request(
        config,
        data,
        config.measurement(options.min_group_size, options.random_state),
        Report(warnings=unused, provenance={"audit": kind, **source, **settings}),
        replace(
            to,
            config=as_written(config),
            options=settings,
            data_digest=data.digest,
            mlflow_experiment=to.mlflow_experiment if mlflow else None,
        ),
        for_training,
    )


def _unused_keys(kind: Kind, config: PipelineConfig, for_training: bool) -> tuple[Notice, ...]:
    keys = [key for key in ("pipeline", "compare", "expectations") if for_training and getattr(config, key)]
    if kind != "model":
        keys += [key for key in ("proxy_threshold", "benchmarks") if key in config.model_fields_set]
    return tuple(
        Notice(code="unused_key", message=f"{key!r} has no effect where nothing is trained.") for key in keys
    )


def _resolved(config: PipelineConfig, data: Dataset) -> PipelineConfig:
    if config.training:
        config = resolve_columns(data.table, config)
        assert config.training
        # This check loads scikit-learn, so its outcome is cached like a stage's.
        check_config.unrecorded(config.pipeline, config.training)
        for one in config.compare.values():
            check_config.unrecorded(one.pipeline, one.training(config.training))
        return config
    assert config.predictions
    idle = (
        ("pipeline", "expectations") if config.predictions.model else ("pipeline", "features", "expectations")
    )
    if unused := [key for key in idle if getattr(config, key)]:
        raise ConfigError(f"{unused[0]!r} has no effect on an audit of 'predictions'. Remove it.")
    predictions = resolve_predictions(data.table, config.predictions, in_config=True)
    return resolve_groups(data.table, config).model_copy(update={"predictions": predictions})
