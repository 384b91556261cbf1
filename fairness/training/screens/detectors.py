"""What a table shows before any model is trained: who is in it, and which columns give the group away."""

from typing import Any

import numpy as np
import pandas as pd

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.columns import find_column, groups_of
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.training.inputs import Benchmarks, check_table, feature_columns
from fairpipe.fairness.training.sampling import Sampling, with_sampling
from fairpipe.fairness.training.screens.proxy_screen import ProxyScreen, figures, screen_proxies
from fairpipe.fairness.training.screens.representation import BY_DESIGN, NOTE, representation


class DetectorReport(Report):
    """A report whose tables can be had by name."""

    @property
    def representation(self) -> list[dict[str, Any]]:
        """One row per group."""
        return self._rows("representation")

    @property
    def proxies(self) -> list[dict[str, Any]]:
        """One row per attribute and feature: the flagged ones first, and then by strength."""
        return self._rows("proxies")

    @property
    def meta(self) -> dict[str, Any]:
        """`alpha` and `proxy_threshold`, as in fairpipe 0.12."""
        return {key: self.provenance.get(key) for key in ("alpha", "proxy_threshold")}

    @property
    def body(self) -> dict[str, Any]:
        """The tables and their counts of flags, under the keys of fairpipe 0.12."""
        summary = self.meta | {
            "sensitive": list(dict.fromkeys(row["attribute"] for row in self.representation)),
            "representation_flags": len({r["attribute"] for r in self.representation if r.get("flagged")}),
            "proxy_flags": sum(row["flagged"] for row in self.proxies),
        }
        return {"summary": summary, "representation": self.representation, "proxies": self.proxies}

    def to_dict(self) -> dict[str, Any]:
        return {"meta": self.meta, "body": self.body}

    def _rows(self, key: str) -> list[dict[str, Any]]:
        return [dict(row) for section in self.sections if section.key == key for row in section.rows]


def run_detectors(df: pd.DataFrame, config: PipelineConfig) -> DetectorReport:
    """Compare the groups' shares with `benchmarks`, and rank `features`, or else all columns, as proxies.

    Args:
        df: The table.
        config: From `load_config`.

    Returns:
        A report, whose rows are also in `representation` and `proxies`.

    Examples:
        >>> import pandas as pd
        >>> from fairpipe import load_config
        >>> rows = pd.DataFrame({"sex": [*"ffmm"] * 50, "title": [*"aabb"] * 50, "grade": [1, 2] * 100})
        >>> report = run_detectors(rows, load_config(obj={"sensitive": "sex"}))
        >>> [(row["feature"], row["flagged"]) for row in report.proxies]
        [('title', True), ('grade', False)]
    """
    if not isinstance(config, PipelineConfig):
        raise ConfigError("run_detectors needs a config. Read one with load_config.")
    check_table("run_detectors", df)
    label = config.training.target_column if config.training else None
    label = config.predictions.y_true if config.predictions else label
    grouping = config.grouping()
    found = detect(
        with_sampling(df, grouping),
        grouping,
        config.benchmarks,
        config.features,
        label,
        config.proxy_threshold,
        config.alpha,
    )
    provenance = {"rows": len(df), "alpha": config.alpha, "proxy_threshold": config.proxy_threshold}
    return DetectorReport(**dict(found.extended(provenance=provenance)))


def detect(
    frame: pd.DataFrame,
    grouping: Grouping,
    benchmarks: Benchmarks,
    candidates: list[str] | None,
    label: str | None,
    proxy_threshold: float,
    alpha: float,
) -> Report:
    """The sections `representation`, `proxies` and `proxies_together`, on the rows that `grouping` keeps."""
    assignment = groups_of(frame, grouping)
    shares = {find_column(assignment.names, name, "benchmarks"): benchmarks[name] for name in benchmarks}
    filtered = {find_column(assignment.names, name, "groups") for name in grouping.groups}
    rows, notices, sampling = [], list(assignment.notices), Sampling.carried(frame)[assignment.keep]
    for attribute, names in assignment.names.items():
        kept, given = names[assignment.keep], shares.get(attribute, {})
        own, warned = representation(attribute, kept, given, attribute in filtered, alpha, sampling)
        rows += own
        notices += warned
    note = NOTE if shares else "Shares are of the rows whose group is known. Give 'benchmarks' to test them."
    note += BY_DESIGN if sampling.columns() else ""

    columns, absent = feature_columns(
        frame, candidates, [*grouping.sensitive, *grouping.design_columns().values(), label]
    )
    groups = {
        name: np.where(assignment.keep, names, np.array(None)) for name, names in assignment.names.items()
    }
    screen = screen_proxies(frame, groups, columns, proxy_threshold, alpha, together=True)
    sections = [
        Section(key="representation", title="Representation", note=note, rows=tuple(rows)),
        screen.section("proxies", "Proxies"),
    ]
    if screen.together:
        note = "By a small random forest, or the best feature alone. A larger model may do better."
        joint = tuple({"attribute": name, **figures(found)} for name, found in screen.together.items())
        sections.append(Section(key="proxies_together", title="All features together", note=note, rows=joint))
    notices += [*absent, *screen.notices, *_proxy_notices(screen, candidates is not None)]
    return Report(title="Detector report", sections=tuple(sections), warnings=tuple(notices))


def _proxy_notices(screen: ProxyScreen, asked: bool) -> list[Notice]:
    notices = []
    for attribute, joint in screen.together.items():
        if flagged := [p.column for p in screen.ranked if p.flagged and p.attribute == attribute]:
            message = (
                f"{attribute!r} can be predicted from {listed(flagged, 15)}, and from all features together "
                f"with a strength of {joint.value:.2f}. A model can treat groups differently without seeing "
                "them."
            )
            notices.append(Notice(code="proxy_features", message=message))
        elif joint.ci[0] > screen.threshold:
            message = (
                f"No feature alone is flagged as a proxy for {attribute!r}, but together they predict it "
                f"with a strength of {joint.value:.2f}."
            )
            notices.append(Notice(code="proxy_features", message=message))
    if asked and (unread := [column for column, reason in screen.ignored.items() if reason != "constant"]):
        message = f"Not measured as proxies, as they look like identifiers, names or dates: {listed(unread)}."
        notices.append(Notice(code="proxies_not_measured", message=message))
    return notices
