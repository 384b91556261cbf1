"""`fairpipe validate`: gate existing predictions, with no server."""

import logging
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fairpipe import __version__
from fairpipe.cli import common
from fairpipe.fairness.errors import ConfigError

if TYPE_CHECKING:
    from fairpipe.fairness.policy import Policy
    from fairpipe.fairness.tables.reader import Table

_COLUMNS, _GROUPS, _GATE = "Predictions", "Groups", "Gate"


class DecideBy(StrEnum):
    POINT = "point"
    INTERVAL = "interval"


def validate(
    data: common.Data = None,
    columns: common.Columns = None,
    y_true: Annotated[
        str | None, Option(help="The column of true outcomes.", rich_help_panel=_COLUMNS)
    ] = None,
    y_pred: Annotated[str | None, Option(help="The column of decisions.", rich_help_panel=_COLUMNS)] = None,
    score: Annotated[
        str | None,
        Option(help="The column of scores. With no cut-off, a regression.", rich_help_panel=_COLUMNS),
    ] = None,
    cutoff: Annotated[
        float | None, Option(help="Select scores of this or more.", rich_help_panel=_COLUMNS)
    ] = None,
    top_k: Annotated[
        int | None, Option(min=1, help="Select the k highest scores.", rich_help_panel=_COLUMNS)
    ] = None,
    above_median: Annotated[
        bool, Option("--above-median", help="Select scores above the median.", rich_help_panel=_COLUMNS)
    ] = False,
    positive_label: Annotated[
        str | None, Option(help="The label that means selected.", rich_help_panel=_COLUMNS)
    ] = None,
    multiclass: Annotated[
        bool, Option("--multiclass", help="Take numbers as classes, however many.", rich_help_panel=_COLUMNS)
    ] = False,
    weight: Annotated[
        str | None, Option(help="The column that counts each row's people.", rich_help_panel=_COLUMNS)
    ] = None,
    sensitive: Annotated[
        list[str] | None,
        Option(help="A sensitive column. Repeat it, or use commas or spaces.", rich_help_panel=_GROUPS),
    ] = None,
    groups: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=A,B", help="Keep only these groups.", rich_help_panel=_GROUPS),
    ] = None,
    bins: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=25,45", help="Cut a numeric column.", rich_help_panel=_GROUPS),
    ] = None,
    control: Annotated[
        str | None, Option(help="Compare within the strata of this column.", rich_help_panel=_GROUPS)
    ] = None,
    min_group_size: common.MinGroupSize = 30,
    threshold: Annotated[
        float | None,
        Option(
            help="The most that a gap may be; for a ratio or an accuracy, the least.", rich_help_panel=_GATE
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            help="What --threshold bounds.",
            show_default="demographic_parity_difference",
            rich_help_panel=_GATE,
        ),
    ] = None,
    policy: Annotated[Path | None, Option(help="A YAML file of rules.", rich_help_panel=_GATE)] = None,
    decide: Annotated[
        DecideBy | None,
        Option(
            help="Judge the estimate, or its whole interval.", show_default="point", rich_help_panel=_GATE
        ),
    ] = None,
    adverse_impact: Annotated[
        bool,
        Option("--adverse-impact", help="Add the table of a US hiring audit.", rich_help_panel=_GROUPS),
    ] = False,
    ci_level: common.Level = 0.95,
    resamples: common.Resamples = 2000,
    random_state: common.RandomState = 42,
    with_ci: Annotated[bool, Option("--with-ci", hidden=True)] = True,
    with_effects: Annotated[bool, Option("--with-effects", hidden=True)] = True,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Measure existing predictions and gate them. Needs no server."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.config import Grouping, Measurement, Predictions
    from fairpipe.fairness.results import Notice
    from fairpipe.fairness.tables.reader import open_table
    from fairpipe.fairness.tabular.counting import count
    from fairpipe.fairness.tabular.measure import measure
    from fairpipe.fairness.tabular.registry import DEFAULT_METRIC, REGRESSION_METRIC
    from fairpipe.fairness.yaml_files import build

    if data is None:
        raise ConfigError("there is no table to audit. Name it with --csv, or pipe it in with --csv -.")
    if not sensitive:
        raise ConfigError("there are no groups to compare. Name their column with --sensitive.")
    if metric == REGRESSION_METRIC and score is None:
        y_pred, score = None, y_pred
    undecided = score is not None and y_pred is None and cutoff is None and top_k is None
    above_median = above_median or (undecided and adverse_impact)
    rules = _policy(
        policy,
        threshold,
        metric,
        decide,
        REGRESSION_METRIC if undecided and not above_median else DEFAULT_METRIC,
    )
    chosen = {
        "y_true": y_true,
        "y_pred": y_pred,
        "score": score,
        "cutoff": cutoff,
        "top_k": top_k,
        "weight": weight,
    }
    predictions = build(Predictions, {**chosen, "above_median": above_median, "multiclass": multiclass}, "")
    statistics = {
        "min_group_size": min_group_size,
        "ci_level": ci_level,
        "resamples": resamples,
        "random_state": random_state,
    }
    settings = build(Measurement, {**statistics, "adverse_impact": adverse_impact}, "")

    table = open_table(data, columns=common.split_list(columns) if columns else None)
    names = [name for given in sensitive for name in _column_names(given, table)]
    cuts = {"groups": _assignments(groups, "--groups"), "bins": _assignments(bins, "--bins")}
    grouping = build(Grouping, {"sensitive": names, "control": control, **cuts}, "")
    with ThreadPoolExecutor(1) as pool:
        digest = pool.submit(table.digest)
        counts = count(table, predictions, grouping, positive_label)
        logging.getLogger("fairpipe").info("Counted %s rows of %s", f"{counts.n.sum():,.0f}", table.name)
        report = measure(counts, settings)
    read = {
        **predictions.model_dump(include={"y_true", "y_pred", "score", "weight"}),
        "positive_label": positive_label,
    }
    source = {
        "data": table.name,
        "data_digest": digest.result(),
        **{key: value for key, value in read.items() if value},
    }
    idle = [
        option for option, given in (("--metric", metric), ("--decide", decide)) if given and rules is None
    ]
    warnings = [
        Notice(code="not_gated", message=f"{option} alone gates nothing. Add --threshold.") for option in idle
    ]
    common.emit(
        report.extended(warnings=warnings, provenance={**source, "fairpipe_version": __version__}).gated(
            rules
        ),
        format,
        out,
    )


def _policy(
    path: Path | None, threshold: float | None, metric: str | None, decide: DecideBy | None, default: str
) -> "Policy | None":
    from fairpipe.fairness.policy import load_policy
    from fairpipe.fairness.tabular.registry import check_policy, one_rule, resolve_metric

    name = resolve_metric(default if metric is None else metric).name
    if path is not None:
        if threshold is not None or metric is not None:
            raise ConfigError(
                "--policy replaces --threshold and --metric. Put that rule in the policy, or drop --policy."
            )
        policy = check_policy(load_policy(path))
    elif threshold is not None:
        policy = one_rule(name, threshold)
    else:
        return None
    return policy.model_copy(update={"decide": decide.value}) if decide else policy


def _column_names(given: str, table: "Table") -> list[str]:
    """Split at commas, then at spaces, but never within the name of a column."""
    known = {column.strip().casefold() for column in table.columns}
    for parts in ([given], common.split_list(given), given.replace(",", " ").split()):
        if parts and all(part.strip().casefold() in known for part in parts):
            return parts
    return common.split_list(given)


def _assignments(given: list[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for item in given or []:
        column, equals, values = item.partition("=")
        if not (equals and column and values):
            raise ConfigError(f"{option} takes COLUMN=VALUE,VALUE, but got {item!r}.")
        found.setdefault(column, []).extend(common.split_list(values))
    return found
