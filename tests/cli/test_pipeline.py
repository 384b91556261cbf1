import json

import numpy as np
import pandas as pd
import pytest
from typer import Typer
from typer.testing import CliRunner

from fairpipe.cli.commands import pipeline
from fairpipe.cli.flags import expanded
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.training.mitigation.reweighting import InstanceReweighting

LINES = ["zip,g,amount,y", "007,a,1.50,1", "008,A,,1", "009,a,3e2,0", "010,b,4,0", "011,c,5,1"]
STEP = "pipeline: [{transformer: InstanceReweighting}]"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Typer()
    app.command()(expanded(pipeline.command))

    def run(config, lines=LINES, out="out.csv", more=()):
        (tmp_path / "in.csv").write_text("\n".join(lines))
        (tmp_path / "c.yml").write_text(f"sensitive: G\n{config}")
        arguments = ["--config", "c.yml", "--csv", "in.csv", "--out-csv", out, "--format", "json", *more]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    return run


def test_the_kept_rows_come_back_unchanged_with_their_weights(run, tmp_path):
    report = run(f"groups: {{g: [a, b]}}\n{STEP}")
    written = [
        line.replace('"', "").rsplit(",", 1)
        for line in (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    ]
    assert [cells for cells, _ in written] == LINES[:5]
    assert written[0][1] == "sample_weight"
    assert [float(weight) for _, weight in written[1:]] == pytest.approx([2 / 3] * 3 + [2])
    assert [row["weighted_share"] for row in report["sections"][0]["rows"]] == pytest.approx([0.5, 0.5])
    assert {warning["code"] for warning in report["warnings"]} == {
        "merged_spellings",
        "filtered_groups",
        "proxies_not_measured",
    }


def test_no_steps_is_pointed_out(run):
    assert "no_reweighting" in [warning["code"] for warning in run("")["warnings"]]


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("pipeline: [{transformer: KamiranCaldersReweighing}]", {}, "training.target_column"),
        (STEP, {"lines": ["g,sample_weight", "a,1", "b,2"]}, "already"),
        (STEP, {"out": "in.csv"}, "which is an input"),
        (STEP, {"more": ["--detector-json", "in.csv"]}, "which is an input"),
        (STEP, {"more": ["--detector-json", "out.csv"]}, "would replace --out-csv"),
        (STEP, {"more": ["--detector-json", "d.json", "--no-detectors"]}, "Give one"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, config, options, message):
    with pytest.raises(FairpipeError, match=message):
        run(config, **options)
    assert not (tmp_path / "out.csv").exists()


def test_repaired_and_dropped_columns_show_in_the_rows_and_the_report(run, tmp_path):
    lines = [f"{g},{i + shift},{g}-town,00{i % 2}" for g, shift in (("a", 0), ("b", 40)) for i in range(50)]
    steps = "[{transformer: DisparateImpactRemover, params: {features: [x]}}, {transformer: ProxyDropper}]"
    report = run(f"pipeline: {steps}", ["g,x,town,code", *lines], more=["--detector-json", "d.json"])
    rows = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert list(rows) == ["g", "x", "code", "sample_weight"]
    assert list(rows.x.astype(float)) == pytest.approx([*range(20, 70)] * 2)
    assert list(rows.code) == ["000", "001"] * 50
    detectors = ["representation", "proxies", "proxies_together"]
    assert [part["key"] for part in report["sections"]] == [
        "weights",
        "repair",
        "dropped_proxies",
        *detectors,
    ]
    assert "uses_group_at_decision" in [warning["code"] for warning in report["warnings"]]
    saved = json.loads((tmp_path / "d.json").read_text())["sections"]
    assert [part["key"] for part in saved] == detectors
    assert [row["feature"] for row in saved[1]["rows"] if row["flagged"]] == ["town", "x"]


def test_the_detectors_can_be_left_out(run):
    assert [part["key"] for part in run(STEP, more=["--no-detectors"])["sections"]] == ["weights"]


def test_negative_weights_count_by_their_size(run, tmp_path, monkeypatch):
    signed = np.array([1.0, -2, 1, -3, 1])
    monkeypatch.setattr(InstanceReweighting, "fit", lambda self, *_: setattr(self, "sample_weight_", signed))
    report = run(STEP)
    rows = report["sections"][0]["rows"]
    assert [(row["weighted_share"], row["opposite_label"]) for row in rows] == [
        (0.5, 1),
        (0.375, 1),
        (0.125, 0),
    ]
    assert list(pd.read_csv(tmp_path / "out.csv").sample_weight) == [1, -2, 1, -3, 1]
    assert "negative_weights" in [warning["code"] for warning in report["warnings"]]
