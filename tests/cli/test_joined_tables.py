"""One table gives one report, from every source and from a join of its halves."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from deltalake import write_deltalake

from fairpipe import execute_workflow, load_data
from tests.validating import validate_file

COLUMNS = ("--y-pred", "approved", "--y-true", "repaid", "--sensitive", "sex,race", "--resamples", "200")
WHERE = "year >= 2018 and income > 20.5"
DECIDED, KNOWN = ["id", "sex", "year", "score", "approved"], ["id", "race", "income", "repaid"]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    n, score = 600, rng.random(600).round(4)
    rows = pd.DataFrame(
        {"id": np.arange(n), "sex": rng.choice(["f", "m"], n), "year": rng.integers(2017, 2021, n)}
    )
    rows = rows.assign(score=score, approved=(score > 0.5) * 1, race=rng.choice(["a", "b"], n))
    rows = rows.assign(income=rng.integers(5, 900, n) / 4, repaid=(rng.random(n) < score) * 1)
    rows.to_csv("rows.csv", index=False)
    rows[DECIDED].to_csv("decided.csv", index=False)
    rows[KNOWN].sample(frac=1, random_state=0).to_parquet("known.parquet")
    return rows


def untidy(rows, path):
    text = rows.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    path.write_bytes(f"Export für Mai\r\n\r\n{text}".encode("cp1252"))


def logs(rows, path):
    path.mkdir()
    for at, part in rows.groupby(np.arange(len(rows)) // 200):
        part.to_json(path / f"{at}.jsonl.gz", orient="records", lines=True)


def sqlite(rows, path):
    with closing(sqlite3.connect(path)) as connection:
        rows.to_sql("loans", connection, index=False)


SOURCES = {
    "csv": untidy,
    "parquet": lambda rows, path: rows.to_parquet(path),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "arrow": lambda rows, path: rows.reset_index(drop=True).to_feather(path),
    "dta": lambda rows, path: pyreadstat.write_dta(rows, str(path)),
    "logs": logs,
    "delta": lambda rows, path: write_deltalake(path, rows.reset_index(drop=True)),
    "db": sqlite,
}


def findings(report):
    """All of a report but what says where the rows were."""
    of_reading = {"filtered_rows", "encoding", "rows_skipped", "title_rows", "delta_version"}
    warnings = [notice for notice in report["warnings"] if notice["code"] not in of_reading]
    return report["metrics"], report["groups"], report["sections"], report["gate"], warnings


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_report_whole_and_in_halves(cli, rows, source):
    whole, left, right = (Path(f"{name}-as.{source}") for name in ("whole", "left", "right"))
    for part, path in ((rows, whole), (rows[DECIDED], left), (rows[KNOWN][::-1], right)):
        SOURCES[source](part, path)
    rows.query(WHERE).to_csv("kept.csv", index=False)
    scored = ("--score", "score") * (len(source) % 2)
    expected = findings(validate_file(cli, "kept.csv", *COLUMNS, *scored).report)
    # On the command line, a query is that of the first table.
    query, right = (["--query", "loans"], "known.parquet") if source == "db" else ([], right)
    for data, *joined in ([whole, *query], [left, *query, "--join", right, "--key", "id"]):
        report = validate_file(cli, data, *COLUMNS, *scored, *joined, "--where", WHERE).report
        assert findings(report) == expected


@pytest.mark.slow
def test_postgresql_gives_the_same_report_whole_and_in_halves(cli, rows, database):
    for name, part in {"whole": rows, "decided": rows[DECIDED], "known": rows[KNOWN][::-1]}.items():
        database.store(name, part)
    rows.query(WHERE).to_csv("kept.csv", index=False)
    expected = findings(validate_file(cli, "kept.csv", *COLUMNS).report)
    for query, *joined in (["whole"], ["decided", "--join", "known.parquet", "--key", "id"]):
        run = validate_file(cli, database.url, *COLUMNS, "--query", query, *joined, "--where", WHERE)
        assert findings(run.report) == expected
    both = load_data(database.url, query="decided", join={"data": database.url, "query": "known"}, key="id")
    pd.testing.assert_frame_equal(both, rows)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["delta", "parquet", "logs"])
def test_halves_whose_fields_are_in_records_of_one_name(cli, rows, source):
    for name, half in {"left": DECIDED, "right": KNOWN}.items():
        SOURCES[source](pd.DataFrame({"r": rows[half].to_dict("records")}), Path(f"{name}.{source}"))
    rows.query(WHERE).to_csv("kept.csv", index=False)
    expected = validate_file(cli, "kept.csv", "--y-pred", "approved", "--sensitive", "race")
    options = "--y-pred", "r.approved", "--sensitive", "r.race", "--join", f"right.{source}", "--key", "r.id"
    run = validate_file(cli, f"left.{source}", *options, "--where", "r.year >= 2018 and r.income > 20.5")
    for name, group in expected.groups("race").items():
        assert run.groups("r.race")[name] == group | {"attribute": "r.race"}


def test_unmatched_rows_are_counted_by_group_and_stop_a_pass(cli, rows):
    lost = (rows["sex"] == "f") & (rows["approved"] == 0)
    rows[KNOWN][~lost].to_csv("known.csv", index=False)
    gate = ("--metric", "equal_opportunity_difference", "--threshold", "0.5")
    run = validate_file(cli, "decided.csv", *COLUMNS, *gate, "--join", "known.csv", "--key", "id")
    women = (rows["sex"] == "f").sum()
    said = run.warning("unmatched_rows")
    assert f"Of the 600 rows of decided.csv, {lost.sum()} have no match in known.csv" in said
    assert f"'f' {lost.sum()} of {women} " in said
    assert f"'m' 0 of {600 - women} " in said
    assert "holds 'race', so their group is (missing)" in said
    assert run.groups("race")["(missing)"]["n"] == lost.sum()
    assert run.report["gate"]["status"] != "pass"
    assert run.report["provenance"]["join"] == [{"data": "known.csv", "key": ["id"]}]


def test_unmatched_rows_are_counted_by_bin_among_the_kept_rows(cli, rows):
    rows[KNOWN][100:].to_csv("known.csv", index=False)
    options = ("--y-pred", "approved", "--sensitive", "year", "--bins", "year=2019", "--where", "sex = 'f'")
    run = validate_file(cli, "decided.csv", *options, "--join", "known.csv", "--key", "id")
    early = rows.query("sex == 'f' and year < 2019")
    assert f"'<2019' {(early['id'] < 100).sum()} of {len(early)} " in run.warning("unmatched_rows")
    assert run.report["provenance"]["where"] == "sex = 'f'"


def test_a_joined_database_has_its_own_query(cli, rows):
    sqlite(rows[KNOWN], "known.db")
    joined = load_data("decided.csv", join={"data": "known.db", "key": "id", "query": "loans"})
    pd.testing.assert_frame_equal(joined, rows)
    run = validate_file(cli, "decided.csv", *COLUMNS, "--join", "known.db", "--key", "id")
    assert run.refused("known.db is a database", "in a config")


def test_a_report_does_not_replace_a_joined_table(cli, rows):
    run = validate_file(
        cli, "decided.csv", *COLUMNS, "--join", "rows.csv", "--key", "id", "--out", "rows.csv"
    )
    assert run.refused("which is an input")


@pytest.mark.slow
def test_a_config_joins_from_its_folder_and_the_audit_follows_the_joined_file(cli, rows):
    Path("audits").mkdir()
    Path("audits/c.yml").write_text(
        "data: ../decided.csv\njoin: [{data: ../known.parquet, key: id}]\nwhere: year >= 2018\n"
        "sensitive: race\npredictions: {y_pred: approved, y_true: repaid}\n"
    )

    def audit(*options):
        return cli("audit", "--config", "audits/c.yml", "--no-server", "--format", "json", *options)

    first = json.loads(audit("--output-dir", "out").out)
    assert first["provenance"]["join"] == [{"data": "known.parquet", "key": ["id"]}]
    assert json.loads(Path("out/config.json").read_text())["join"][0]["data"] == "../known.parquet"
    assert "which is an input" in audit("--out", "known.parquet").err
    assert cli("verify", "out", "--data", "decided.csv").code == 0
    Path("known.parquet").rename("moved.parquet")
    assert "Give one --join" in cli("verify", "out", "--data", "decided.csv").err
    assert cli("verify", "out", "--data", "decided.csv", "--join", "moved.parquet").code == 0
    assert json.loads(audit("--join", "moved.parquet").out)["groups"] == first["groups"]
    rows[KNOWN].assign(repaid=1 - rows["repaid"]).to_parquet("known.parquet")
    assert cli("verify", "out", "--data", "decided.csv").code == 6
    assert json.loads(audit().out)["groups"] != first["groups"]


@pytest.mark.slow
def test_the_model_audit_of_two_frames_is_that_of_one(rows):
    config = {"sensitive": "sex", "features": ["score", "income"], "training": {"target_column": "repaid"}}
    whole = execute_workflow(config, rows.query(WHERE).reset_index(drop=True))
    known = rows[KNOWN].sample(frac=1, random_state=1).assign(secret="s3cr3t")
    halves = execute_workflow(config, rows[DECIDED], "out", join=known, key="id", where=WHERE)
    assert halves.report.metrics == whole.report.metrics
    sqlite(rows, "rows.db")
    queried = execute_workflow(config, "rows.db", query=f"select * from loans where {WHERE}")
    assert queried.report.metrics == whole.report.metrics
    assert not any(b"s3cr3t" in path.read_bytes() for path in Path("out").rglob("*.*"))
