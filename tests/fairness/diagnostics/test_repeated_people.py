"""Scorer audits of people who each have many rows."""

import json

import numpy as np
import pandas as pd
import pytest

from fairpipe.diagnostics import (
    DatasetAuditSpec,
    ScoredGroups,
    ScoreRateTransform,
    ScorerRateGap,
    audit_scores,
)
from fairpipe.fairness.core.errors import DataError

GAPS = ["score_mean_gap", "score_rate_gap", "score_wasserstein_1_gap"]
ABOUT = {"axis": "sex", "score_name": "risk", "source": "a log", "score_range": (0, 1)}


def log(seed, people=80, gap=0.0):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(people), rng.integers(5, 60, people))
    score = 0.6 * rng.random(people)[who] + 0.1 * rng.random(len(who)) + gap * (who % 2)
    return pd.DataFrame({"who": who, "sex": np.where(who % 2, "f", "m"), "score": score.round(3)})


def gaps(rows, **units):
    spec = DatasetAuditSpec(
        target_name="risk",
        target_kind="score_table",
        task_family="lending",
        design_stance="stress_test",
        requested_components=GAPS,
    )
    high = ScoreRateTransform(event_name="high", threshold=0.4, direction="higher", inclusive=True)
    evidence = ScoredGroups(groups=rows.sex, scores=rows.score, **ABOUT, **units)
    report = audit_scores(evidence, spec, diagnostics=[ScorerRateGap(transform=high)])
    return [report.components[name] for name in GAPS]


@pytest.mark.slow
def test_equal_groups_of_people_seldom_raise_an_alarm():
    found = [gaps(rows := log(seed), units=rows.who) for seed in range(30)]
    for results in zip(*found, strict=True):
        assert sum(one.p_value <= 0.05 for one in results) <= 4
        assert sum(one.ci[0] > 0 for one in results) <= 4


def test_a_real_gap_is_seen_with_the_interval_of_the_peoples_means():
    rows = log(0, gap=0.25)
    assert all(one.p_value < 0.05 for one in gaps(rows, units=rows.who))
    residuals = (rows.score - rows.groupby("sex").score.transform("mean")) / rows.groupby(
        "sex"
    ).score.transform("size")
    error = np.sqrt((residuals.groupby(rows.who).sum() ** 2).sum())
    assert 1 < np.ptp(gaps(rows, units=rows.who)[0].ci) / (2 * 1.96 * error) < 1.3


def test_the_least_size_of_a_group_counts_units():
    rows = log(0, people=20)
    assert "No group has 30 or more units" in gaps(rows, units=rows.who)[0].degenerate
    with pytest.raises(DataError, match="one for each score"):
        gaps(rows, units=[1, 2])


@pytest.mark.slow
def test_the_command_finds_the_unit(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (rows := log(0)).to_csv("log.csv", index=False)
    view = "scored_groups: {group: sex, score: score, range: [0, 1]}"
    (tmp_path / "spec.yml").write_text(f"target_kind: score_table\ndata: log.csv\n{view}\n")

    def diagnose(*options):
        run = cli("diagnose", "--spec", "spec.yml", "--no-server", "--format", "json", *options)
        report = json.loads(run.out)
        return report["metrics"][0]["ci"], [notice["code"] for notice in report["warnings"]]

    interval, warnings = diagnose("--output-dir", "out")
    assert "repeated_units" in warnings
    assert interval == diagnose("--unit", "who")[0] == pytest.approx(gaps(rows, units=rows.who)[0].ci)
    assert diagnose("--unit", "none")[0] == pytest.approx(gaps(rows)[0].ci)
    assert cli("verify", "out", "--data", "log.csv").code == 0
