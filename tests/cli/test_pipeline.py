import json

import pytest
from typer import Typer
from typer.testing import CliRunner

from fairpipe.cli.pipeline import pipeline
from fairpipe.fairness.errors import FairpipeError

LINES = ["zip,g,amount,y", "007,a,1.50,1", "008,A,,1", "009,a,3e2,0", "010,b,4,0", "011,c,5,1"]
STEP = "pipeline: [{transformer: InstanceReweighting}]"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Typer()
    app.command()(pipeline)

    def run(config, lines=LINES, out="out.csv"):
        (tmp_path / "in.csv").write_text("\n".join(lines))
        (tmp_path / "c.yml").write_text(f"sensitive: G\n{config}")
        arguments = ["--config", "c.yml", "--csv", "in.csv", "--out-csv", out, "--format", "json"]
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
    assert {warning["code"] for warning in report["warnings"]} == {"merged_spellings", "filtered_groups"}


def test_no_steps_is_pointed_out(run):
    assert "no_reweighting" in [warning["code"] for warning in run("")["warnings"]]


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("pipeline: [{transformer: KamiranCaldersReweighing}]", {}, "training.target_column"),
        (STEP, {"lines": ["g,sample_weight", "a,1", "b,2"]}, "already"),
        (STEP, {"out": "in.csv"}, "would replace the input"),
    ],
)
def test_bad_input_writes_nothing(run, tmp_path, config, options, message):
    with pytest.raises(FairpipeError, match=message):
        run(config, **options)
    assert not (tmp_path / "out.csv").exists()
