"""Audits of a real PostgreSQL: never cached, verifiable, and with the password in nothing that they write."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from fairpipe import flows
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.service.limits import Limits
from fairpipe.flows import service
from fairpipe.flows.deployments import declare
from tests.flows.support import MODEL, PREDICTIONS, environment, loans, query

FLOWS = """
import sys, json
from fairpipe import flows, FairpipeError
from fairpipe.cli import run
from fairpipe.flows.servers.connection import connected

url, predictions = json.load(sys.stdin)
with connected():
    assert run(["audit", "--config", "../typed/model.yml", "--output-dir", "model", "--verbose"]) in (0, 1)
    asked = {"query": "select id, \\"group\\", p from loans", "key": "id"}
    outcomes = [{"data": url, "query": "select id, y from loans"}]
    flows.prediction_audit(predictions, url, join=outcomes, **asked, output_dir="joined")
    flows.prediction_audit({**predictions, "data": url}, query="loans", output_dir="inline")
    flows.prediction_audit(predictions, "$LOANS", query="loans", output_dir="variable")
    for given in url, url.replace("hunter2", "hunter2x"):
        try:
            flows.prediction_audit(predictions, given, query="lons")
        except FairpipeError:
            import traceback; traceback.print_exc()
"""


@pytest.fixture
def pg(database, monkeypatch):
    database.store("loans", loans().assign(id=range(600)))
    monkeypatch.setenv("LOANS", database.url)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)
    return database


def written(path, keys):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(keys))
    return path


@pytest.mark.slow
def test_the_password_is_in_no_byte_that_was_written(pg, tmp_path):
    written(tmp_path / "typed" / "model.yml", {**MODEL, "data": pg.url, "query": "loans"})
    (work := tmp_path / "work").mkdir()
    done = subprocess.run(
        [sys.executable, "-c", FLOWS],
        input=json.dumps([pg.url, PREDICTIONS]),
        env=environment(home := work / ".fairpipe", TMPDIR=str(work), PREFECT_LOGGING_LEVEL="DEBUG"),
        cwd=work,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "password authentication failed" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr

    def content(path):
        return repr(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else b""

    files = {path: path.read_bytes() + content(path) for path in work.rglob("*") if path.is_file()}
    assert [path for path, held in files.items() if b"hunter2" in held] == []
    # The search would have found it: the rest of the URL is in each of these.
    having = {path.name.removesuffix("-wal") for path, held in files.items() if pg.shown.encode() in held}
    assert having >= {"prefect.db", "mlflow.db", "report.json", "config.json"}
    stored = [json.loads(row)["data"] for (row,) in query(home, "select parameters from flow_run")]
    assert {pg.shown, "$LOANS"} <= set(stored)
    assert json.loads((work / "variable" / "config.json").read_text())["data"] == "$LOANS"


@pytest.mark.parametrize("keys", [PREDICTIONS, pytest.param(MODEL, marks=pytest.mark.slow)])
def test_a_query_is_read_anew_and_can_be_verified(cli, pg, tmp_path, keys):
    config = written(
        tmp_path / "audit.yml", {**keys, "data": "$LOANS", "query": "select * from loans order by id"}
    )

    def audit(folder):
        done = cli(
            "audit",
            "--config",
            config,
            "--no-server",
            "--output-dir",
            tmp_path / folder,
            "--format",
            "json",
            "--verbose",
        )
        assert done.code in (0, 1), done.err
        return json.loads(done.out), done.err

    (first, _), (again, log) = audit("first"), audit("again")
    assert first["provenance"]["data_digest"] == again["provenance"]["data_digest"]
    # A model's rows are fetched in any case, so its stages are cached by the digest of those.
    assert ("(cached)" in log) == (keys is MODEL)
    assert cli("verify", tmp_path / "first", "--data", pg.url).code == 0
    pg.run("update loans set p = 1 - p, y = 1 - y where id < 100")
    changed, _ = audit("changed")
    assert changed["provenance"]["data_digest"] != first["provenance"]["data_digest"]
    assert changed["groups"] != first["groups"]
    assert cli("verify", tmp_path / "first", "--data", "$LOANS").code == 6


def test_init_writes_the_query_and_no_password(cli, pg, tmp_path):
    chosen = ["--query", 'select "group", y, p -- \n from loans', "--sensitive", "group", "--target", "y"]
    typed = cli("init", pg.url, *chosen)
    assert pg.shown in typed.out
    assert "$NAME" in typed.err
    assert "hunter2" not in typed.out + typed.err
    assert cli("init", "$LOANS", *chosen, "--out", tmp_path / "audit.yml").code == 0
    assert cli("audit", "--config", tmp_path / "audit.yml", "--no-server").code in (0, 1)


def test_a_deployment_stores_a_variable_and_refuses_a_password(tmp_path):
    written(tmp_path / "audit.yml", PREDICTIONS)

    def parameters(**options):
        file = written(
            tmp_path / "audits.yml", {"audits": {"loans": {"config": "audit.yml", "options": options}}}
        )
        return declare(file).deployments[-1].parameters

    assert parameters(data="$LOANS", query="loans")["data"] == "$LOANS"
    assert parameters(data="sqlite:///loans.db", query="loans")["data"] == str(tmp_path / "loans.db")
    url = "postgresql://analyst:hunter2@db/loans"
    for options in {"data": url}, {"data": "$LOANS", "join": [{"data": url, "key": "id"}]}:
        with pytest.raises(ConfigError, match=r"\$NAME") as error:
            parameters(**options)
        assert "hunter2" not in str(error.value)
        # As Prefect checks the parameters of a run that was started from its form.
        with pytest.raises(ConfigError, match=r"\$NAME") as error:
            flows.prediction_audit.validate_parameters({"config": "audit.yml", **options})
        assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("route", ["workflow", "pipeline"])
@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"data": "postgresql://analyst@db/loans"}, "cannot be a URL"),
        ({"data": "$LOANS"}, "cannot be a URL"),
        ({"query": "loans"}, "SQL"),
        ({"where": "y = 1"}, "SQL"),
        ({"join": [{"data": "loans.db", "query": "loans"}]}, "SQL"),
        ({"join": "$LOANS"}, "cannot be a URL"),
        ({"join": "../outside.csv"}, "within the service's folder"),
        ({"join": "sqlite:///../outside.db"}, "within the service's folder"),
        ({"join": "../*.csv"}, "within the service's folder"),
    ],
)
def test_a_request_names_no_url_sql_or_outside_file(tmp_path, route, keys, complaint):
    written(tmp_path / "config", {**MODEL, "data": "loans.csv", **keys})
    with pytest.raises(ConfigError, match=complaint):
        getattr(service, route)(tmp_path, Limits(tmp_path, 1 << 20, 1 << 30, 60, 1))
