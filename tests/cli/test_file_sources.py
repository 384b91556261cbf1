"""One table gives one report, whichever files hold it."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from deltalake import write_deltalake

from fairpipe import FairnessAnalyzer, load_data

COLUMNS = ("--y-pred", "approved", "--y-true", "repaid", "--score", "score", "--sensitive", "sex")
LABELS = {"sex": {1: "f", 2: "m"}, "approved": {0: "Denied", 1: "Approved"}, "repaid": {0: "Bad", 1: "Good"}}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    score = rng.random(400).round(4)
    rows = pd.DataFrame({"sex": rng.choice(["f", "m"], 400), "score": score})
    rows = rows.assign(approved=(score > 0.5) * 1, repaid=(rng.random(400) < score) * 1)
    rows.to_csv("rows.csv", index=False)
    return rows


def logs(rows):
    Path("logs").mkdir()
    for day, part in rows.groupby(rows.index // 20):
        part.to_json(f"logs/{day:02}.jsonl.gz", orient="records", lines=True)
    return "logs/*.jsonl.gz"


def zipped(rows):
    with zipfile.ZipFile("rows.zip", "w") as archive:
        for sex, part in rows.groupby("sex"):
            archive.writestr(f"sex={sex}/part.csv", part.drop(columns="sex").to_csv(index=False))
    return "rows.zip"


def spss(rows):
    coded = rows.assign(sex=rows["sex"].map({"f": 1, "m": 2}))
    pyreadstat.write_sav(coded, "rows.zsav", variable_value_labels=LABELS, compress=True)
    return "rows.zsav"


def delta(rows):
    write_deltalake("delta", rows, partition_by=["sex"])
    return "delta"


def figures(run):
    assert run.code == 0, run.err
    report = json.loads(run.out)
    return report["metrics"], report["groups"]


@pytest.mark.parametrize("saved", [logs, zipped, spss, delta])
def test_the_report_is_that_of_the_flat_file(cli, rows, saved):
    options = (*COLUMNS, "--where", "sex in ('f', 'm') and score > 0.1", "--format", "json")
    found, flat = (figures(cli("validate", "--data", data, *options)) for data in (saved(rows), "rows.csv"))
    assert found == flat


def test_frames_give_what_pandas_gives(rows):
    def gap(frame):
        analyzer = FairnessAnalyzer.from_dataframe(frame, "approved", "sex")
        return analyzer.demographic_parity_difference().value

    frame = pl.from_pandas(rows).with_columns(pl.col("sex").cast(pl.Enum(["f", "m", "x"])))
    assert gap(rows) == gap(frame) == gap(frame.lazy()) == gap(pa.table(rows).to_reader()) > 0
    columns = {"y_pred": frame["approved"], "sensitive": frame.select("sex")}
    assert FairnessAnalyzer().demographic_parity_difference(**columns).value == gap(rows)
    pd.testing.assert_frame_equal(load_data(frame), rows)


def test_a_pattern_that_the_shell_expanded_gets_advice(cli, rows):
    logs(rows)
    run = cli("validate", "--data", *sorted(Path("logs").iterdir()), *COLUMNS)
    assert run.code == 2
    assert "in quotes" in run.err
    assert "'logs/*.jsonl.gz'" in run.err


def test_a_report_does_not_replace_a_file_of_the_pattern(cli, rows):
    run = cli("validate", "--data", "r*.csv", *COLUMNS, "--out", "rows.csv")
    assert (run.code, "which is an input" in run.err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("saved", [logs, spss])
def test_a_config_finds_them_from_its_folder_and_the_audit_verifies(cli, rows, saved):
    Path("audit [1]").mkdir()
    config = {"data": f"../{saved(rows)}", "sensitive": "sex", "features": ["score"], "positive_label": "1"}
    Path("audit [1]/c.yml").write_text(json.dumps(config | {"training": {"target_column": "repaid"}}))
    run = cli("audit", "--config", "audit [1]/c.yml", "--no-server", "--output-dir", "out")
    assert run.code in (0, 1, 5), run.err
    run = cli("verify", "out", "--data", config["data"][3:])
    assert run.code == 0, run.out + run.err
