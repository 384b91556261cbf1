import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest

from fairpipe.fairness.core.environment import TELEMETRY_OFF
from tests.deployments.stack import (
    ROOT,
    SECRETS,
    Stack,
    compose_config,
    environment_of,
    project,
    wait_for,
)
from tests.deployments.up import age_mlflow
from tests.flows.support import PREDICTIONS, loans, write_audit

STORAGE = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
OPTIONAL = {
    "FAIRPIPE_LLM_ALLOW_LIVE",
    "FAIRPIPE_WEBHOOK_URL",
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    *STORAGE,
}
LOGIN = ("fairpipe", SECRETS["FAIRPIPE_PREFECT_PASSWORD"])
AUDIT = {**PREDICTIONS, "fairness_metric": "demographic_parity_difference", "validation_threshold": 0.05}


@pytest.fixture(scope="module")
def services():
    return project()["services"]


@pytest.mark.parametrize("missing", SECRETS)
@pytest.mark.parametrize("template", [False, True], ids=["unset", "as-in-the-example"])
def test_a_missing_secret_is_named(missing, template):
    others = {name: value for name, value in SECRETS.items() if name != missing}
    done = compose_config(others, template=(ROOT / ".env.example").read_text() if template else "")
    assert done.returncode != 0
    assert f"{missing} is missing a value" in done.stderr


def test_ports_are_published_on_loopback_alone(services):
    published = {
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {
        ("overview", "127.0.0.1", "4100", 4100),
        ("prefect", "127.0.0.1", "4200", 4200),
        ("mlflow", "127.0.0.1", "5000", 5000),
        ("rest", "127.0.0.1", "8000", 8000),
    }


def test_dask_comes_with_its_profile(services):
    assert set(services) - set(project(profile=None)["services"]) == {"dask-scheduler", "dask-worker"}
    (audits,) = services["dask-worker"]["volumes"]
    assert audits in services["worker"]["volumes"]


def test_services_can_reach_those_that_they_name(services):
    """On loopback everything reaches everything, so the processes below cannot show this."""
    named = {
        (name, host)
        for name, service in services.items()
        for host in re.findall(r"(?://|@)(?!localhost)([a-z-]+):\d", json.dumps(service))
    }
    assert {("prefect", "postgres"), ("mlflow", "postgres"), ("worker", "mlflow")} <= named
    for name, host in named:
        assert services[name]["networks"].keys() & services[host]["networks"].keys(), (name, host)
    for name in {host for _, host in named} - {"postgres"} | {"rest"}:
        assert "0.0.0.0" in " ".join(services[name]["command"]), name


def test_keys_reach_the_workers_alone_and_only_when_set(services):
    def holders(services):
        held = {name: OPTIONAL & set(environment_of(service)) for name, service in services.items()}
        return {name: variables for name, variables in held.items() if variables}

    assert holders(services) == {}
    given = project(dict.fromkeys(OPTIONAL, "1"))["services"]
    assert holders(given) == {"worker": OPTIONAL, "dask-worker": STORAGE}


def test_telemetry_is_off_everywhere(services):
    for name in services.keys() - {"postgres"}:
        assert TELEMETRY_OFF.items() <= services[name]["environment"].items(), name


def dockerfile():
    """Each stage's instructions, as lists of words."""
    text = (ROOT / "deployments" / "Dockerfile").read_text().replace("\\\n", "")
    stages = re.split(r"(?m)^(?=FROM )", text)[1:]
    return [[words for line in s.splitlines() if (words := shlex.split(line, comments=True))] for s in stages]


def test_the_image_copies_all_that_the_wheel_needs(tmp_path):
    build, _ = dockerfile()
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    copied = [(source, words[-1]) for words in build if words[0] == "COPY" for source in words[1:-1]]
    assert "*" in rules
    assert {source for source, _ in copied} == {rule[1:] for rule in rules if rule.startswith("!")}
    ignored = shutil.ignore_patterns(*(rule[3:] for rule in rules if rule.startswith("**/")))
    for source, target in copied:
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, tmp_path / target, symlinks=True, ignore=ignored)
        else:
            shutil.copy(ROOT / source, tmp_path / target)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"fairpipe/flows/audits/model_audit.py", "fairpipe/fixtures/lending.yml"} <= set(
            archive.namelist()
        )
    assert (tmp_path / "constraints.txt").is_file()
    (extras,) = (words[1].removeprefix("EXTRAS=") for words in build if words[0] == "ARG")
    known = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(extras.split(",")) <= set(known)


def test_the_image_is_not_root_and_owns_its_volumes(services):
    _, final = dockerfile()
    last = {words[0]: words[1:] for words in final}
    (user,) = last["USER"]
    assert int(user) > 0
    owned = re.findall(rf"install --directory --owner {user} --mode 700 (\S+)", " ".join(last["RUN"]))
    assert last["WORKDIR"] == owned == ["/data"]
    for name in services.keys() - {"postgres"}:
        assert "user" not in services[name]
        for volume in services[name].get("volumes", []):
            assert volume["target"] in owned if volume["type"] == "volume" else volume["read_only"], name


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    for module in ("psycopg2", "distributed"):
        pytest.importorskip(module, reason="the extras postgres and dask are not installed")
    folder = tmp_path_factory.mktemp("compose")
    audits = write_audit(folder / "audits", AUDIT, name="loans").parent
    loans().to_parquet(audits / "loans.parquet", row_group_size=300)
    # Due once in four years, so that no scheduled run comes between the tests' own.
    entry = {"config": "loans.yml", "schedule": "0 6 29 2 *", "timezone": "Europe/Berlin"}
    (audits / "audits.yml").write_text(json.dumps({"audits": {"loans": entry}}))
    with Stack(folder, audits) as stack:
        stack.up()
        yield stack


def client(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=120, **options)


@pytest.fixture(scope="module")
def prefect(stack):
    with client(f"{stack.url('prefect')}/api", auth=LOGIN) as api:
        yield api


def deployment(prefect, name):
    return prefect.get(f"/deployments/name/{name}").raise_for_status().json()


def run_deployment(stack, prefect, name, **parameters):
    path = f"/deployments/{deployment(prefect, name)['id']}/create_flow_run"
    run_id = prefect.post(path, json={"parameters": parameters}).raise_for_status().json()["id"]

    def ended():
        stack.alive("worker")
        state = prefect.get(f"/flow_runs/{run_id}").json()["state"]
        return state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and state["name"]

    return SimpleNamespace(id=run_id, state=wait_for(ended, f"the run of {name}"))


@pytest.fixture(scope="module")
def audit(stack, prefect):
    return run_deployment(stack, prefect, "prediction-audit/loans")


def test_every_health_check_passes(stack):
    assert [name for name in stack.services if name != "deploy" and not stack.healthy(name)] == []


def test_the_overview_shows_the_workers_run(stack, audit):
    address = stack.url("overview")
    with client(address) as stranger, client(address, auth=LOGIN) as overview:
        assert stranger.get("/").status_code == 401
        assert 'data-state="fail"' in overview.get("/").text
        page = overview.get("/audits/loans/").text
        assert f"{stack.url('prefect')}/v2/runs/flow-run/{audit.id}" in page
        assert f"{stack.url('mlflow')}/#/runs/" in page
        assert "Schedule and settings in Prefect" in page
        assert overview.get("/metrics", headers={"Host": "overview:4100"}).status_code == 200
    assert environment_of(stack.services["worker"])["FAIRPIPE_OVERVIEW_URL"] == address


def test_the_worker_runs_a_deployed_audit_into_prefects_database(stack, audit):
    assert audit.state == "GateFailed", stack.log("worker")
    assert stack.query("prefect", f"select state_name from flow_run where id = '{audit.id}'") == [audit.state]
    tasks = f"select name from task_run where flow_run_id = '{audit.id}'"
    wait_for(lambda: {"count", "gate", "publish"} <= set(stack.query("prefect", tasks)), "the task runs")
    assert list((stack.folder / "volumes" / "workspace").rglob("*.parquet"))
    files = {path.name for path in (stack.folder / "audits").iterdir()}
    assert files == {"audits.yml", "loans.csv", "loans.parquet", "loans.yml"}, "its mount is read-only"


def test_the_run_is_in_mlflows_database_with_its_artifacts(stack, audit):
    tagged = f"select run_uuid from tags where key = 'fairpipe.prefect_run' and value = '{audit.id}'"
    (run_id,) = stack.query("mlflow", tagged)
    with client(stack.url("mlflow"), auth=LOGIN) as mlflow:
        report = mlflow.get("/get-artifact", params={"run_id": run_id, "path": "report.json"})
    assert report.json()["gate"]["status"] == "fail"
    # The worker has no such volume, so the files must have gone through the server.
    assert list((stack.folder / "volumes" / "mlflow").rglob(f"{run_id}/artifacts/report.html"))
    assert any(run_id in text for text in stack.query("prefect", "select data from artifact")), "no link"


def test_prefect_needs_its_password(stack):
    with client(f"{stack.url('prefect')}/api") as api:
        answers = [api.post("/flows/count", auth=auth) for auth in (None, ("fairpipe", "wrong"), LOGIN)]
    assert [answer.status_code for answer in answers] == [401, 401, 200]


def test_mlflow_needs_a_password_which_may_be_its_own(stack):
    with client(stack.url("mlflow")) as mlflow:
        path = "/api/2.0/mlflow/experiments/get?experiment_id=0"
        answers = [mlflow.get(path, auth=auth) for auth in (None, ("fairpipe", "wrong"), LOGIN)]
    assert [answer.status_code for answer in answers] == [401, 401, 200]
    services = project({"FAIRPIPE_MLFLOW_PASSWORD": "for readers"})["services"]
    assert services["mlflow"]["environment"]["FAIRPIPE_MLFLOW_PASSWORD"] == "for readers"
    assert services["worker"]["environment"]["MLFLOW_TRACKING_PASSWORD"] == "for readers"


def test_mlflows_database_is_backed_up_and_migrated_after_an_upgrade(stack, audit, monkeypatch):
    version, runs = "select version_num from alembic_version", "select run_uuid from runs order by 1"
    (current,), logged = stack.query("mlflow", version), stack.query("mlflow", runs)
    monkeypatch.setenv("PGPASSWORD", SECRETS["FAIRPIPE_POSTGRES_PASSWORD"])
    url = stack.mapped("mlflow", "postgresql+psycopg2://fairpipe@postgres:5432/mlflow")
    stack.restart("mlflow", lambda: age_mlflow(url))
    backup = f"mlflow_before_{current}"
    assert stack.query("mlflow", version) == [current] != stack.query(backup, version)
    assert stack.query("mlflow", runs) == stack.query(backup, runs) == logged != []


def test_after_a_reboot_the_worker_ends_abandoned_runs_and_makes_up_missed_ones_once(stack, prefect, audit):
    def power_cut():
        stack.query("prefect", f"update flow_run set state_type = 'RUNNING' where id = '{audit.id}'")
        stack.query("prefect", "update concurrency_limit_v2 set active_slots = 1")
        for table, column in (("deployment_schedule", "created"), ("flow_run", "expected_start_time")):
            stack.query("prefect", f"update {table} set {column} = {column} - interval '9 years'")

    stack.restart("worker", power_cut)
    assert prefect.get(f"/flow_runs/{audit.id}").json()["state_name"] == "Crashed"
    made_up = "select state_name from flow_run where tags ? 'made-up'"
    wait_for(lambda: "GateFailed" in stack.query("prefect", made_up), "the run")
    done = stack.run("deploy", *stack.services["deploy"]["command"])
    assert done.returncode == 0, done.stderr
    assert stack.query("prefect", made_up) == ["GateFailed"]


def test_prefect_serves_its_ui_and_allows_no_other_origin(stack):
    own = stack.url("prefect")
    with client(own, follow_redirects=True) as server:
        assert "<html" in server.get("/").raise_for_status().text
        assert server.get("/ui-settings").json()["api_url"] == f"{own}/api"
        for origin, allowed in ((own, own), ("http://elsewhere.example", None)):
            answer = server.get("/api/health", headers={"Origin": origin})
            assert answer.headers.get("access-control-allow-origin") == allowed
    assert list((stack.mounts("prefect")["/data"] / "ui").rglob("index.html"))


def test_mlflow_answers_to_its_name_in_the_network_and_to_no_other(stack):
    inside = urlsplit(stack.services["worker"]["environment"]["MLFLOW_TRACKING_URI"])
    hosts = stack.mapped("worker", inside.netloc), "elsewhere.example"
    with client(stack.url("mlflow"), auth=LOGIN) as mlflow:
        path = "/api/2.0/mlflow/experiments/get?experiment_id=0"
        assert [mlflow.get(path, headers={"Host": host}).status_code for host in hosts] == [200, 403]


def test_rest_needs_its_token(stack):
    body = {"y_pred": [1, 1, 1, 0], "sensitive": ["a", "a", "b", "b"], "min_group_size": 1}
    tokens = "wrong", SECRETS["FAIRPIPE_API_TOKEN"]
    with client(stack.url("rest")) as rest:
        answers = [
            rest.post("/validate", json=body, headers=headers)
            for headers in ({}, *({"Authorization": f"Bearer {token}"} for token in tokens))
        ]
    assert [answer.status_code for answer in answers] == [401, 401, 200]
    assert list((stack.folder / "volumes" / "rest").rglob(f"{answers[-1].json()['run_id']}.json"))


@pytest.fixture(scope="module")
def redeployed(stack, prefect, audit):
    """The deployments as they were, and as `prefect deploy` makes them anew."""
    flows = ("model-audit", "prediction-audit", "llm-eval")
    names = ["prediction-audit/loans", *(f"{flow}/on-demand" for flow in flows)]

    def described(each):
        schedules = [entry["schedule"] for entry in each["schedules"]]
        typed = sorted(each["parameter_openapi_schema"]["properties"])
        return [each[key] for key in ("entrypoint", "parameters", "work_pool_name")], schedules, typed

    before = [deployment(prefect, name) for name in names]
    for each in before:
        prefect.delete(f"/deployments/{each['id']}").raise_for_status()
    file = stack.folder / "prefect.yaml"
    for command in (
        ["fairpipe", "deploy", "--pool", "fairpipe", "--prefect-yaml", file],
        ["prefect", "deploy", "--all", "--prefect-file", file],
    ):
        done = stack.run("deploy", *command)
        assert done.returncode == 0, done.stdout + done.stderr
    return [described(each) for each in before], [described(deployment(prefect, name)) for name in names]


def test_prefect_deploy_gives_the_same_deployments(redeployed):
    before, after = redeployed
    assert after == before


def test_an_on_demand_run_is_counted_on_dask(stack, prefect, redeployed):
    given = {
        "config": "/audits/loans.yml",
        "data": "/audits/loans.parquet",
        "dask": "tcp://dask-scheduler:8786",
    }
    parameters = {name: stack.mapped("worker", value) for name, value in given.items()}
    run = run_deployment(stack, prefect, "prediction-audit/on-demand", **parameters)
    assert run.state == "GateFailed", stack.log("worker")
    counted = f"select id from task_run where flow_run_id = '{run.id}' and name like 'count-partition%'"
    wait_for(lambda: stack.query("prefect", counted), "the Dask worker's task runs")


def test_nothing_but_prefects_list_of_workers_is_sought_outside(stack, audit):
    assert stack.proxy.asked == {"raw.githubusercontent.com:443"}
