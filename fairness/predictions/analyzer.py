"""The metrics on data in memory. They are counted and measured exactly as a file is."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import pandas as pd

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.errors import ConfigError, refuse_options
from fairpipe.fairness.core.metric_registry import METRICS, REGRESSION_METRIC
from fairpipe.fairness.core.results import Doubt, MetricResult
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.data.table import table_from_frame
from fairpipe.fairness.predictions.analyzer_inputs import aligned, attributes_of, controls_of, labels_of
from fairpipe.fairness.predictions.compared_groups import ComparedGroups
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.favourable import ask_about_harm
from fairpipe.fairness.predictions.measure import about_data, about_groups, measure
from fairpipe.fairness.predictions.metrics import compute
from fairpipe.fairness.report.model import Report


class Options(TypedDict, total=False):
    """What every method takes by keyword."""

    positive_label: object
    """The label that means selected, or a list of those that do."""
    lower_is_better: bool
    """A decision of 1, or a high score, is a harm. Rates and ratios are then of being spared it."""
    missing: Mapping[str, Sequence[object]]
    """The codes that mean "no value", by the name of an argument such as `y_score`, or of its column."""
    cutoff: float
    """Makes the predictions scores, and selects those of this or more. So do `top_k` and `above_median`."""
    top_k: int
    above_median: bool
    multiclass: bool
    groups: Sequence[object] | Mapping[str, Sequence[object]]
    bins: Sequence[float] | Mapping[str, Sequence[float]]
    weight: Any
    """How many people each row stands for."""
    control: Any
    """Each row's stratum, or a DataFrame of several."""
    with_ci: bool
    with_pvalue: bool
    with_effect_size: bool
    ci_level: float
    ci_samples: int
    random_state: int
    adverse_impact: bool


_SCORES_ARE: dict[str | None, Literal["estimates", "ranks"]] = {
    REGRESSION_METRIC: "estimates",
    "calibration_difference": "ranks",
    "auc_difference": "ranks",
    "roc_auc": "ranks",
}
_INTERSECT = "Pass several columns as `sensitive`, in a DataFrame, to measure their intersection."
_THIN = "There is too little data to tell. Leave with_ci=False out to see how many more rows it takes."
_NOT_OFFERED = {
    "backend": "There is one backend, and it is tested against fairlearn. Leave it out.",
    "nan_policy": "Blanks are always counted and reported, and never compared. Leave it out.",
    "ci_method": "There is one interval, whose coverage is measured. Leave it out.",
    "n_permutations": "ci_samples sets both the resamples and the permutations.",
    **dict.fromkeys(["intersectional", "attrs_df", "columns"], _INTERSECT),
}


class FairnessAnalyzer:
    """Fairness metrics with intervals, p-values and effect sizes.

    Arguments are lists, arrays or Series; Series are aligned by their index. `sensitive` may be a DataFrame,
    whose columns' intersection is then measured. Options given here apply to every call.

    >>> FairnessAnalyzer(min_group_size=1).demographic_parity_difference([1, 1, 1, 0], list("aabb")).value
    0.5
    """

    def __init__(self, min_group_size: int = 30, **options: Unpack[Options]) -> None:
        self.min_group_size = min_group_size
        self._options: dict[str, Any] = _checked(options)
        self._bound: dict[str, Any] = {}
        self._column: Callable[[Any, str], Any] = lambda name, role: name

    @classmethod
    def from_dataframe(
        cls,
        df: pd.DataFrame,
        y_pred_col: str | None = None,
        sensitive_col: str | Sequence[str] | None = None,
        y_true_col: str | None = None,
        y_score_col: str | None = None,
        min_group_size: int = 30,
        **options: Unpack[Options],
    ) -> "FairnessAnalyzer":
        """An analyzer whose methods need no arguments. `weight` and `control` may name columns too."""
        if sensitive_col is None:
            raise ConfigError("from_dataframe needs sensitive_col, the column or columns of groups.")
        table = table_from_frame(df)

        def column(name: Any, asked_by: str) -> pd.Series:
            return df.iloc[:, [str(label) for label in df.columns].index(table.resolve(str(name), asked_by))]

        several = isinstance(sensitive_col, list | tuple)
        names = list(sensitive_col) if several else [sensitive_col]
        given = {"y_pred": y_pred_col, "y_true": y_true_col, "y_score": y_score_col}
        analyzer = cls(min_group_size, **options)
        analyzer._bound = {
            role: column(name, f"{role}_col") for role, name in given.items() if name is not None
        }
        analyzer._bound["sensitive"] = {
            str(c.name): c for c in (column(name, "sensitive_col") for name in names)
        }

        def named(given: Any, role: str) -> Any:
            # A list as long as the table is one value for each row.
            if isinstance(given, list | tuple) and len(given) != len(df) and role == "control":
                return {name: column(name, role) for name in given}
            return column(given, role) if isinstance(given, str) else given

        analyzer._column = named
        return analyzer

    def demographic_parity_difference(
        self, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The highest selection rate minus the lowest."""
        return self._one(
            "demographic_parity_difference", options, y_true=False, y_pred=y_pred, sensitive=sensitive
        )

    def demographic_parity_ratio(
        self, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The lowest selection rate over the highest."""
        return self._one(
            "demographic_parity_ratio", options, y_true=False, y_pred=y_pred, sensitive=sensitive
        )

    def equalized_odds_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The larger of the gaps in true and in false positive rates."""
        return self._one(
            "equalized_odds_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive
        )

    def equal_opportunity_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in true positive rates."""
        return self._one(
            "equal_opportunity_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive
        )

    def false_positive_rate_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in false positive rates."""
        return self._one(
            "false_positive_rate_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive
        )

    def predictive_parity_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in precision."""
        return self._one(
            "predictive_parity_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive
        )

    def accuracy_parity_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in accuracy."""
        return self._one(
            "accuracy_parity_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive
        )

    def calibration_difference(
        self, y_true: Any = None, y_score: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in mean score minus observed rate. Scores must be probabilities."""
        return self._one(
            "calibration_difference", options, y_true=y_true, y_score=y_score, sensitive=sensitive
        )

    def auc_difference(
        self, y_true: Any = None, y_score: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in the area under the ROC curve."""
        return self._one("auc_difference", options, y_true=y_true, y_score=y_score, sensitive=sensitive)

    def mae_parity_difference(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The gap in a regression's mean absolute error."""
        return self._one("mae_parity_difference", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive)

    def accuracy(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The share of all rows that are predicted rightly."""
        return self._one("accuracy", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive)

    def balanced_accuracy(
        self, y_true: Any = None, y_pred: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The mean of each class's recall, over all rows."""
        return self._one("balanced_accuracy", options, y_true=y_true, y_pred=y_pred, sensitive=sensitive)

    def roc_auc(
        self, y_true: Any = None, y_score: Any = None, sensitive: Any = None, **options: Unpack[Options]
    ) -> MetricResult:
        """The area under the ROC curve, over all rows."""
        return self._one("roc_auc", options, y_true=y_true, y_score=y_score, sensitive=sensitive)

    def report(
        self,
        y_true: Any = None,
        y_pred: Any = None,
        sensitive: Any = None,
        y_score: Any = None,
        **options: Unpack[Options],
    ) -> Report:
        """Every metric of every attribute, as `fairpipe validate` reports them."""
        chosen = {**self._options, **_checked(options)}
        counts = self._count(
            None, chosen, {"y_true": y_true, "y_pred": y_pred, "sensitive": sensitive, "y_score": y_score}
        )
        return measure(counts, self._settings(chosen))

    def _one(self, name: str, options: Options, **arrays: Any) -> MetricResult:
        chosen = {**self._options, **_checked(options)}
        counts = self._count(name, chosen, arrays)
        places = [] if METRICS[name].form == "overall" else list(range(len(counts.groups)))
        groups = ComparedGroups(counts, counts.partition(places), self._settings(chosen))
        result = compute(METRICS[name], groups)
        notices = [*about_data(counts), *(about_groups(groups) if places else [])]
        for notice in notices:
            logging.getLogger("fairpipe").warning(notice.message)
        switches = {"with_ci": "ci", "with_effect_size": "effect_size"}
        fields: dict[str, Any] = {field: None for key, field in switches.items() if chosen.get(key) is False}
        if chosen.get("with_ci") is False and result.ci:
            # Hiding the interval must not hide thin evidence from a gate.
            thin = Doubt(code="thin_evidence", message=_THIN, span=result.ci, beyond="far")
            fields["doubts"] = (*result.doubts, thin)
        if notices:
            fields["details"] = {**result.details, "warnings": [notice.model_dump() for notice in notices]}
        return MetricResult(**{**dict(result), **fields})

    def _settings(self, options: dict[str, Any]) -> Measurement:
        given = {
            key: options.get(key) for key in ("ci_level", "random_state", "adverse_impact", "lower_is_better")
        }
        return build(
            Measurement,
            {
                **given,
                "resamples": options.get("ci_samples"),
                "p_values": options.get("with_pvalue"),
                "min_group_size": self.min_group_size,
            },
            "",
        )

    def _count(self, metric: str | None, options: dict[str, Any], given: dict[str, Any]) -> Counts:
        arrays = {**self._bound, **{role: array for role, array in given.items() if array is not None}}
        if arrays.get("y_true") is False:
            del arrays["y_true"]
        sensitive = arrays.pop("sensitive", None)
        selection = {
            key: options[key] for key in ("cutoff", "top_k", "above_median") if options.get(key) is not None
        }
        if any(value is not False for value in selection.values()) or metric == REGRESSION_METRIC:
            # Either argument can hold the numbers. One that is passed comes before one that is bound.
            found = (source.get(role) for source in (given, self._bound) for role in ("y_score", "y_pred"))
            scores = next((array for array in found if array is not None), None)
            arrays = {"y_true": arrays.get("y_true"), "y_score": scores}
        elif metric is not None and metric not in _SCORES_ARE and "y_pred" in arrays:
            arrays.pop("y_score", None)
        arrays["weight"] = self._column(options.get("weight"), "weight")
        controls = controls_of(self._column(options.get("control"), "control"))
        arrays |= controls
        arrays = {role: array for role, array in arrays.items() if array is not None}
        if "y_pred" not in arrays and "y_score" not in arrays:
            raise ConfigError(
                "there are no predictions to measure. Pass y_pred or y_score, or use from_dataframe."
            )
        if metric and METRICS[metric].form == "overall" and sensitive is None:
            attributes = {}
        elif sensitive is None:
            raise ConfigError("there are no groups to compare. Pass sensitive, or use from_dataframe.")
        else:
            attributes = attributes_of(sensitive)
        # A sensitive column may itself be called `weight`.
        roles = {role: f"({role})" if role in attributes else role for role in arrays}
        frame = aligned({**{roles[role]: array for role, array in arrays.items()}, **attributes})
        if not attributes:
            frame["everyone"] = 0
        names = list(attributes) or ["everyone"]
        cuts = {
            key: cut if isinstance(cut, Mapping) else {names[0]: list(cut)}
            for key in ("groups", "bins")
            if (cut := options.get(key)) is not None
        }
        strata = [roles[name] for name in controls] or None
        grouping = build(Grouping, {"sensitive": names, "control": strata, **cuts}, "")
        columns = {
            "score" if role == "y_score" else role: name
            for role, name in roles.items()
            if role not in controls
        }
        predictions = build(
            Predictions, {**columns, **selection, "multiclass": options.get("multiclass")}, ""
        )
        # In the frame a column goes by its role, but the user knows it by its own name.
        called = {role: str(getattr(array, "name", role)) for role, array in arrays.items()}
        in_frame = {called[role]: name for role, name in roles.items() if called[role] not in frame}
        missing = {in_frame.get(name, name): codes for name, codes in (options.get("missing") or {}).items()}
        positive, harm = labels_of(options.get("positive_label")), bool(options.get("lower_is_better"))
        table = table_from_frame(frame, "the data", missing=missing)
        counts = count(
            table, predictions, grouping, positive, lower_is_better=harm, scores_are=_SCORES_ARE.get(metric)
        )
        if harm or not counts.layout.decided or counts.layout.classes:
            return counts
        cut_score = called.get("y_score") if predictions.selects else None
        asked = ask_about_harm([called.get("y_pred"), called.get("y_true")], cut_score, positive)
        return counts.noting(notices=tuple(dict.fromkeys([*counts.layout.notices, *asked])))


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    refuse_options(options, _NOT_OFFERED, Options.__annotations__)
    return dict(options)
