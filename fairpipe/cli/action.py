"""What action.yml runs: inputs from the environment in; outputs, a job summary and an exit code out."""

import json
import os
import re
import secrets
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from fairpipe.cli import common
from fairpipe.fairness.core.config import Grouping, Measurement
from fairpipe.fairness.core.errors import EXIT_BAD_INPUT, EXIT_UNEXPECTED, ConfigError, FairpipeError, listed
from fairpipe.fairness.core.gate import EXIT_CODES, GateResult
from fairpipe.fairness.core.locations import locate
from fairpipe.fairness.core.metric_registry import DEFAULT_METRIC, REGRESSION_METRIC, resolve_metric
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.pipeline_config import DEFAULT_THRESHOLD
from fairpipe.fairness.core.policy import Thresholds
from fairpipe.fairness.core.settings import Settings, build
from fairpipe.fairness.core.yaml_files import read_yaml
from fairpipe.fairness.data.table import open_table
from fairpipe.fairness.report.markdown import escape
from fairpipe.fairness.report.model import Report
from fairpipe.flows.validation import check_validation

_SUMMARY_BYTES = 1_000_000
"""GitHub drops a step's whole summary if it is over 1 MiB."""
_COLUMNS = ("y_true", "y_pred", "score", "cutoff", "sensitive", "control", "positive_label")
_READING = ("sheet", "encoding", "missing", "lower_is_better")


_Words = Annotated[list[str], BeforeValidator(lambda text: re.split(r"[,\s]+(?![\s%])", text.strip(",")))]


class _Inputs(Settings):
    mode: Literal["fairness-check", "llm-fairness-check"] = "fairness-check"
    csv: str | None = None
    y_true: str | None = None
    y_pred: str | None = None
    score: str | None = None
    cutoff: float | None = None
    sensitive: str | None = None
    control: str | None = None
    positive_label: str | None = None
    lower_is_better: bool = False
    sheet: str | None = None
    encoding: str | None = None
    missing: str | None = None
    min_group_size: int | None = Field(None, ge=0)
    with_ci: bool = True
    config: Path | None = None
    metric: _Words | None = None
    threshold: _Words | None = None
    fail_on_violation: bool = True

    def refuse(self, names: tuple[str, ...], why: str) -> None:
        if given := [name.replace("_", "-") for name in names if name in self.model_fields_set]:
            raise ConfigError(f"{why}. Remove {listed(given)} from the inputs.")


def _read_inputs() -> _Inputs:
    given = {name: os.environ.get(f"FAIRPIPE_INPUT_{name.upper()}", "") for name in _Inputs.model_fields}
    return build(_Inputs, {name: text.strip() or None for name, text in given.items()}, "the inputs")


def _lines(text: str | None) -> list[str]:
    return [line.strip() for line in (text or "").splitlines() if line.strip()]


def _check_table(inputs: _Inputs) -> Report:
    size = inputs.model_dump(include={"min_group_size"}, exclude_none=True)
    reading = common.reading(None, inputs.sheet, inputs.encoding, _lines(inputs.missing))
    asked = size | {"lower_is_better": inputs.lower_is_better}
    if inputs.config and "rules" not in (keys := set(read_yaml(inputs.config))) and keys != {"policy"}:
        from fairpipe.flows import launch

        inputs.refuse((*_COLUMNS, "metric", "threshold"), "an audit config names its own columns and rules")
        data = None if inputs.csv is None else locate(inputs.csv)
        return launch.audit({}, server=False, config=inputs.config, data=data, **asked, **reading)
    threshold: Thresholds | None = inputs.threshold
    if inputs.config:
        inputs.refuse(("metric", "threshold"), "the policy in 'config' holds the rules")
    elif threshold is None:
        regression = inputs.score and inputs.y_pred is None and inputs.cutoff is None
        names = inputs.metric or [REGRESSION_METRIC if regression else DEFAULT_METRIC]
        for metric in map(resolve_metric, names):
            # As a minimum, or in the target's own units, the default could be a bound that nothing breaks.
            if metric.bound == "min" or metric.ceiling is None:
                raise ConfigError(
                    f"{metric.name} has no default threshold. Set 'threshold'"
                    + (", or 'cutoff' if the scores are not a regression." if regression else ".")
                )
        threshold = [DEFAULT_THRESHOLD] * len(names)
    for name in ("csv", "sensitive"):
        if getattr(inputs, name) is None:
            raise ConfigError(f"fairness-check needs a table and its groups. Set {name!r}.")
    named = inputs.model_dump(include={"y_true", "y_pred", "score", "cutoff", "metric"})
    validation = check_validation(Measurement(**asked), policy=inputs.config, threshold=threshold, **named)
    sensitive, control = [str(inputs.sensitive)], _lines(inputs.control)
    table = open_table(
        str(inputs.csv), **reading, needs=[*sensitive, *control, *validation.columns().values()]
    )
    names, strata = (common.column_names(given, table.columns) for given in (sensitive, control))
    grouping = build(Grouping, {"sensitive": names, "control": strata or None}, "the inputs")
    return validation.run(table, grouping, common.labels(_lines(inputs.positive_label)))


def _check_llm(inputs: _Inputs) -> Report:
    from fairpipe.flows.llm_workflow import ci_report

    inputs.refuse(("csv", *_COLUMNS, *_READING), "llm-fairness-check reads no table")
    if inputs.config is None:
        raise ConfigError("llm-fairness-check has nothing to audit. Set 'config' to the LLM config.")
    size = inputs.model_dump(include={"min_group_size"}, exclude_none=True)
    return ci_report(inputs.config, inputs.metric, inputs.threshold, **size)


def _check(inputs: _Inputs) -> GateResult:
    """Run the audit, and publish its report and outputs."""
    common.start_logging(quiet=True, verbose=False)
    audited = (_check_table if inputs.mode == "fairness-check" else _check_llm)(inputs)
    gate, report = audited.gate, audited.to_markdown()
    assert gate
    # A folder for each use, since a job may run the action several times.
    folder = Path(tempfile.mkdtemp(prefix="fairpipe-report-", dir=os.environ["RUNNER_TEMP"]))
    write_text(folder / "report.json", audited.to_json())
    write_text(folder / "report.md", report)
    print(report)
    _summarise(report)
    value = next(rule.value for rule in gate.rules if rule.status == gate.status)
    # None of these holds a user's text, so none can start another line.
    outputs = {
        "passed": json.dumps(gate.passed),
        "gate-status": gate.status,
        "metric-value": "" if value is None else value,
        "report-path": folder / "report.md",
    }
    _append("GITHUB_OUTPUT", "".join(f"{name}={text}\n" for name, text in outputs.items()))
    return gate


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def _summarise(markdown: str) -> None:
    if len(raw := markdown.encode()) > _SUMMARY_BYTES:
        markdown = raw[:_SUMMARY_BYTES].rpartition(b"\n")[0].decode()
        markdown += "\n\n**The summary stops here.** The whole report is in the log and at `report-path`.\n"
    _append("GITHUB_STEP_SUMMARY", markdown)


@contextmanager
def _commands_suspended() -> Iterator[None]:
    """The runner obeys `::name::` and `##[name]` in the log, and reports and errors quote users' text."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}")
    try:
        yield
    finally:
        print(f"\n::{token}::")


def _annotate(level: Literal["warning", "error"], message: str) -> None:
    escaped = message[:4000].replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=fairpipe::{escaped}")


def _no_verdict(message: str, code: int) -> int:
    _annotate("error", message)
    _summarise(f"**fairpipe reached no verdict:** {escape(message)}\n")
    return code


def _main() -> int:
    try:
        with _commands_suspended():
            inputs = _read_inputs()
            gate = _check(inputs)
    except FairpipeError as error:
        return _no_verdict(str(error), EXIT_BAD_INPUT)
    except Exception as error:
        with _commands_suspended():
            traceback.print_exc()
        return _no_verdict(f"a fault in fairpipe. {type(error).__name__}: {error}", EXIT_UNEXPECTED)
    if not inputs.with_ci:
        _annotate("warning", "with-ci: false has no effect, because the gate's guards need the intervals.")
    status = gate.status if inputs.fail_on_violation else gate.status_without_failures
    if status != gate.status:
        _annotate("warning", gate.message)
    if status != "pass":
        _annotate("error", gate.model_copy(update={"status": status}).message)
    return EXIT_CODES[status]


if __name__ == "__main__":
    sys.exit(_main())
