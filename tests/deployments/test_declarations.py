import json
from pathlib import Path

import pytest
import yaml

from fairpipe.fixtures.recorded import recorded_config_path
from tests.flows.support import MODEL, PREDICTIONS, write_audit

DEPLOYMENTS = Path(__file__).resolve().parents[2] / "deployments"
CHAT = str(recorded_config_path("counterfactual"))


@pytest.fixture
def export(cli, tmp_path):
    write_audit(tmp_path, PREDICTIONS, name="loans")
    write_audit(tmp_path, MODEL, name="model")

    def run(audits, **top):
        (tmp_path / "audits.yml").write_text(json.dumps({"audits": audits, **top}))
        out = tmp_path / "prefect.yaml"
        result = cli("deploy", "--file", tmp_path / "audits.yml", "--pool", "p", "--prefect-yaml", out)
        entries = yaml.safe_load(out.read_text())["deployments"] if out.exists() else []
        result.entries = {(one["entrypoint"].rpartition(".")[2], one["name"]): one for one in entries}
        return result

    return run


def test_the_config_picks_the_flow_and_the_file_gives_the_defaults(export, tmp_path):
    audits = {
        "loans": {"config": "loans.yml", "schedule": "0 6 * * 1", "options": {"output_dir": "out"}},
        "model": "model.yml",
        "chat": {"config": CHAT, "notify": []},
        "frozen": {"config": CHAT, "rerecord": False},
    }
    entries = export(audits, timezone="Europe/Berlin", notify="$HOOK").entries
    assert {key for key in entries if key[1] != "on-demand"} == {
        ("prediction_audit", "loans"),
        ("model_audit", "model"),
        ("llm_eval", "frozen"),
        *((flow, "chat") for flow in ("llm_eval", "check_recording", "rerecord")),
    }
    loans = entries["prediction_audit", "loans"]
    assert loans["schedules"] == [{"cron": "0 6 * * 1", "timezone": "Europe/Berlin"}]
    assert loans["parameters"] == {
        "config": str(tmp_path / "loans.yml"),
        "output_dir": str(tmp_path / "out"),
        "mlflow_experiment": "loans",
        "watch": {"name": "loans", "notify": ["$HOOK"]},
    }
    assert entries["llm_eval", "chat"]["parameters"]["watch"] == {"name": "chat"}


def test_groups_that_are_one_number_and_two_names_can_be_deployed(export, tmp_path):
    (tmp_path / "bands.yml").write_text(
        "{data: loans.csv, sensitive: band, training: {target_column: y}, "
        "benchmarks: {band: {1.1: 0.5, 1.10: 0.5}}}"
    )
    assert ("model_audit", "bands") in export({"bands": "bands.yml"}).entries


def test_a_policy_file_is_relative_to_the_audits_file(export, tmp_path):
    (tmp_path / "rules.yml").write_text("rules: [{metric: demographic_parity_difference, max: 0.1}]")
    entries = export({"loans": {"config": "loans.yml", "options": {"policy": "rules.yml"}}}).entries
    assert entries["prediction_audit", "loans"]["parameters"]["policy"] == str(tmp_path / "rules.yml")


@pytest.mark.parametrize(
    ("audit", "message"),
    [
        ({"shedule": "0 6 * * *"}, "Did you mean 'schedule'"),
        ({"schedule": "daily at six"}, "is no schedule"),
        ({"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"config": "gone.yml"}, "does not exist"),
        ({"options": {"min_group": 5}}, "Did you mean 'min_group_size'"),
        ({"options": {"min_group_size": "many"}}, "min_group_size"),
        ({"reference": "loans.csv"}, "not a fairpipe report"),
        ({"rerecord": {"max_age_days": 3}}, "only an LLM audit"),
        ({"notify": "ops@example.test"}, "write a URL"),
        ({"notify": "http://127.0.0.1/secret"}, "would show a URL"),
        ({"config": CHAT, "rerecord": {"events": "prefect.flow-run.Completed"}}, "would never end"),
        ({"options": {"mlflow_run_name": "{{ v2 }}"}}, "take for a template"),
        ({"config": CHAT, "rerecord": {"events": "*"}}, "would never end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_declaration_is_refused_before_anything_runs(export, audit, message):
    result = export({"loans": {"config": "loans.yml", **audit}})
    assert (result.code, result.entries) == (2, {})
    assert message in result.err


def test_the_shipped_files_are_current(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("deploy", "--pool", "fairpipe", "--prefect-yaml", "prefect.yaml").code == 0
    assert Path("prefect.yaml").read_text() == (DEPLOYMENTS / "prefect.yaml").read_text()
    example = cli(
        "deploy", "--file", DEPLOYMENTS / "audits.yml", "--pool", "p", "--prefect-yaml", "example.yaml"
    )
    assert (example.code, example.err) == (0, "")
