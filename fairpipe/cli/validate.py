"""`fairpipe validate`: gate existing predictions, with no server."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import common
from fairpipe.fairness.core.errors import ConfigError

_COLUMNS, _GROUPS, _GATE = "Predictions", "Groups", "Gate"


class DecideBy(StrEnum):
    POINT = "point"
    INTERVAL = "interval"


def validate(
    data: common.Data = None,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    encoding: common.Encoding = None,
    missing: common.Missing = None,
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
        list[str] | None,
        Option(help="A label that means selected. Repeat it, or use commas.", rich_help_panel=_COLUMNS),
    ] = None,
    lower_is_better: common.LowerIsBetter = False,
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
        list[str] | None,
        Option(help="Compare within the strata of this column. Repeatable.", rich_help_panel=_GROUPS),
    ] = None,
    min_group_size: common.MinGroupSize = 30,
    threshold: Annotated[
        list[str] | None,
        Option(
            metavar="BOUND",
            help="The most that a gap may be, as 0.05 or 5%; for a ratio or an accuracy, the least.",
            rich_help_panel=_GATE,
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            help="What --threshold bounds. Repeat the pair for several rules.",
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
    from fairpipe.fairness.core.config import Grouping, Measurement
    from fairpipe.fairness.core.locations import locate
    from fairpipe.fairness.core.settings import build
    from fairpipe.fairness.data.table import open_table
    from fairpipe.fairness.storage.overwrites import check_outputs
    from fairpipe.flows.validation import check_validation

    if data is None:
        raise ConfigError("there is no table to audit. Name it with --csv, or pipe it in with --csv -.")
    if not sensitive:
        raise ConfigError("there are no groups to compare. Name their column with --sensitive.")
    check_outputs([locate(data), policy], {"--out": out})
    statistics = {"ci_level": ci_level, "resamples": resamples, "random_state": random_state}
    asked = {"adverse_impact": adverse_impact, "lower_is_better": lower_is_better}
    validation = check_validation(
        build(Measurement, {"min_group_size": min_group_size, **asked, **statistics}, ""),
        policy=policy,
        threshold=threshold,
        metric=metric,
        decide=decide and decide.value,
        y_true=y_true,
        y_pred=y_pred,
        score=score,
        cutoff=cutoff,
        top_k=top_k,
        above_median=above_median,
        multiclass=multiclass,
        weight=weight,
    )
    cuts = {"groups": common.assignments(groups, "--groups"), "bins": common.assignments(bins, "--bins")}
    needs = [*sensitive, *(control or ()), *validation.columns().values()]
    table = open_table(data, **common.reading(columns, sheet, encoding, missing), needs=needs)
    names, strata = (common.column_names(given or (), table.columns) for given in (sensitive, control))
    grouping = build(Grouping, {"sensitive": names, "control": strata or None, **cuts}, "")
    common.emit(validation.run(table, grouping, common.labels(positive_label)), format, out)
