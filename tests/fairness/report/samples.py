"""Reports built by hand, with numbers that are easy to check."""

from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.results import MetricResult, Notice
from fairpipe.fairness.report.model import GroupRow, Report, Section

PARITY = "demographic_parity_difference"


def gap(low=0.3, high=0.5, ci=(0.15, 0.25), names=("b", "a"), **fields):
    details = {"quantity": "selection_rate", "lowest_value": low, "highest_value": high}
    details |= {"lowest_group": names[0], "highest_group": names[1]}
    known = {"metric": PARITY, "attribute": "g", "neutral": 0.0, "n_per_group": dict.fromkeys(names, 500)}
    return MetricResult(**{**known, "value": high - low, "ci": ci, "details": details, **fields})


def gated(result, bound=0.05, codes=(), **provenance):
    report = Report(
        metrics=[result],
        warnings=[Notice(code=code, message=f"About {code}.") for code in codes],
        provenance={"ci_level": 0.95, **provenance},
    )
    return report.gated(Policy(rules=[{"metric": result.metric, "max": bound}]), result.model)


def mitigated(names=("b", "a")):
    """A tuned model with every section that has a chart."""
    models = {"baseline": (0.3, 0.5, (0.15, 0.25), 0.8), "mitigated": (0.38, 0.4, (0.0, 0.04), 0.77)}
    metrics, groups = [], []
    for model, (low, high, ci, accuracy) in models.items():
        metrics += [
            gap(low, high, ci, names, model=model),
            MetricResult(metric="accuracy", model=model, value=accuracy),
        ]
        groups += [
            GroupRow(
                attribute="g",
                group=name,
                model=model,
                n=500,
                selection_rate=rate,
                selection_rate_ci=[rate - 0.04, rate + 0.04],
            )
            for name, rate in zip(names, [low, *[high] * len(names)], strict=False)
        ]

    def section(key, columns, *rows):
        return Section(
            key=key, title=key.title(), rows=[dict(zip(columns.split(), row, strict=True)) for row in rows]
        )

    sections = [
        section(
            "changes",
            "metric attribute baseline mitigated change change_ci",
            (PARITY, "g", 0.2, 0.02, -0.18, (-0.21, -0.15)),
            ("accuracy", None, 0.8, 0.77, -0.03, (-0.07, 0.01)),
        ),
        section(
            "frontier",
            "model gap accuracy selected meets_policy chosen",
            ("none", 0.2, 0.8, 0.4, False, False),
            ("half", 0.1, 0.79, 0.4, False, False),
            (names[0], 0.02, 0.77, 0.39, True, True),
        ),
        section(
            "candidates",
            "model gap accuracy verdict chosen",
            ("tuned", 0.03, 0.76, "pass", True),
            ("broken", None, None, "undefined", False),
        ),
    ]
    about = {"metric": PARITY, "bound": 0.05}
    report = Report(
        metrics=metrics, groups=groups, sections=sections, provenance={"tuning": about, "comparison": about}
    )
    return report.gated(Policy(rules=[{"metric": PARITY, "max": 0.05}]), "mitigated")
