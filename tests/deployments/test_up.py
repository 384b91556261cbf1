"""`fairpipe up`, with real servers. The tests share one, and the last one stops it."""

import json
import os
import re
import signal
import socket
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest

from tests.browser import chromium
from tests.deployments.up import Up, decisions, even_handed, llm_config, unfair, until, webhook
from tests.flows.support import finish, manifest, start
from tests.llm_stub import Stub

GAP = "demographic_parity_difference.group"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    with Stub(even_handed) as stub, webhook() as hook:
        for name, selected in {"nightly": 300, "loans": 480, "hiring": 350}.items():
            decisions(folder / f"{name}.csv", {"women": selected, "men": 500})
            config = {"data": f"{name}.csv", "sensitive": "group", "predictions": {"y_pred": "p"}}
            (folder / f"{name}.yml").write_text(json.dumps(config))
        (folder / "chat.yml").write_text(json.dumps(llm_config(stub)))
        audits = {
            "nightly": {"config": "nightly.yml", "schedule": "* * * * *", "timezone": "Asia/Kathmandu"},
            "loans": {"config": "loans.yml", "notify": hook.url},
            "chat": {
                "config": "chat.yml",
                "rerecord": {"events": "acme.model.released", "check": "0 0 29 2 *"},
            },
        }
        (folder / "audits.yml").write_text(json.dumps({"audits": audits}))
        up = Up(folder, {"FAIRPIPE_LLM_ALLOW_LIVE": "1"})
        try:
            yield SimpleNamespace(up=up, stub=stub, hook=hook, folder=folder)
        finally:
            if up.process.returncode is None:
                up.stop()


def test_a_schedule_fires_an_audit_that_lands_in_mlflow(world):
    up = world.up
    deployment = up.deployment("prediction-audit/nightly")
    assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Kathmandu"
    until(lambda: up.runs("prediction-audit/nightly"))
    up.api(f"/deployments/{deployment['id']}/pause_deployment", {})
    run = up.finished("prediction-audit/nightly", 1)[0]
    assert run["auto_scheduled"]
    assert run["state_name"] == "GateFailed"
    (logged,) = [one for one in up.mlflow_runs("nightly") if one["tags"]["fairpipe.prefect_run"] == run["id"]]
    assert logged["metrics"][GAP] == pytest.approx(0.2)
    assert logged["tags"]["fairpipe.verdict"] == "fail"
    assert any(up.mlflow in artifact["data"] for artifact in up.artifacts(run).values())


def test_planted_drift_reaches_the_webhook_and_unchanged_data_does_not(world):
    up, name = world.up, "prediction-audit/loans"
    assert [up.run(name)["state_name"] for _ in range(2)] == ["Completed", "Completed"]
    assert world.hook.received == []

    decisions(world.folder / "loans.csv", {"women": 250, "men": 500})
    run = up.run(name)
    assert run["state_name"] == "GateFailed"
    gate, drift = world.hook.received
    assert (gate["event"], gate["status"], gate["audit"]) == ("fairpipe.audit.not-passed", "fail", "loans")
    assert (drift["event"], drift["run_id"]) == ("fairpipe.audit.drifted", run["id"])
    assert [(one["before"], one["after"]) for one in drift["moved"]] == [pytest.approx((0.02, 0.25))]
    (event,) = until(lambda: up.events("fairpipe.audit.drifted"))
    assert event["resource"]["prefect.resource.id"] == "fairpipe.audit.loans"
    assert run["id"] in json.dumps(event["related"])
    assert "secret-path" not in json.dumps([run, up.deployment(name), up.artifacts(run)])


def test_an_event_records_again_and_the_audit_follows(world):
    up, stub = world.up, world.stub
    missed = up.run("llm-eval/chat")
    assert missed["state_name"] == "Failed"
    assert "has no reply" in missed["state"]["message"]
    (first,) = up.finished("rerecord/chat", 1)
    assert first["state_name"] == "Completed"
    assert len(stub.calls) == 30

    stub.respond = unfair
    now = datetime.now(UTC).isoformat()
    event = {"event": "acme.model.released", "occurred": now, "resource": {"prefect.resource.id": "acme"}}
    up.api("/events", [{**event, "id": str(uuid4())} for _ in range(2)])
    later = up.finished("rerecord/chat", 3)[1:]
    assert sorted(run["state_name"] for run in later) == ["Completed", "GateFailed"]
    assert len(stub.calls) == 60, "two events pay for one recording"
    assert sorted(one["metrics"]["decision_rate_disparity.name"] for one in up.mlflow_runs("chat")) == [0, 1]
    (audited,) = [run for run in later if run["state_name"] == "GateFailed"]
    assert "the last run" in up.artifacts(audited)["chat-report"]["data"]
    assert len(up.runs("rerecord/chat")) == 3
    assert [event["payload"]["reason"] for event in up.events("fairpipe.recording.stale")] == [
        "replay_missed"
    ]


def test_a_run_from_the_form_shows_its_report_and_its_metric(world):
    up = world.up

    def shoot(name):
        if folder := os.environ.get("FAIRPIPE_SCREENSHOTS"):
            page.wait_for_timeout(2000)
            page.screenshot(path=Path(folder) / f"{name}.png")

    with chromium() as page:
        page.goto(
            f"{up.prefect}/v2/deployments/deployment/{up.deployment('prediction-audit/on-demand')['id']}/run"
        )
        page.get_by_role("tabpanel", name="path").get_by_role("textbox").fill("hiring.yml")
        page.wait_for_timeout(1000)  # the form takes a value in after a pause
        with page.expect_response(lambda response: response.url.endswith("create_flow_run")) as answer:
            page.get_by_role("button", name="Submit").click()
        assert answer.value.ok, answer.value.text()
        (run,) = up.finished("prediction-audit/on-demand", 1)
        artifacts = up.artifacts(run)

        page.goto(f"{up.prefect}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Task Runs").click()
        page.get_by_text("bootstrap-metrics").first.wait_for()
        page.get_by_text("GateFailed").first.wait_for()
        shoot("prefect-run")
        page.goto(f"{up.prefect}/v2/artifacts/artifact/{artifacts.pop('hiring-report')['id']}")
        page.get_by_role("heading", name="Fairness report").wait_for()
        assert "0.1500" in page.get_by_role("main").inner_text()
        shoot("prefect-report")

        (link,) = artifacts.values()
        page.set_viewport_size({"width": 1800, "height": 900})
        page.goto(f"{up.prefect}/v2/artifacts/artifact/{link['id']}")
        page.goto(page.locator(f'a[href^="{up.mlflow}"]').first.get_attribute("href"))
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name=GAP, exact=True))
        assert float(re.search(r"0\.\d+", row.inner_text())[0]) == pytest.approx(0.15)
        shoot("mlflow-run")


def test_other_commands_find_the_servers(world):
    up = world.up
    done = finish(start("audit", "--config", "hiring.yml", "--output-dir", "out", home=up.home))
    assert (done.returncode, done.stderr) == (1, "")
    ids = manifest(world.folder / "out")
    run = up.api(f"/flow_runs/{ids['prefect_run']}")
    assert any(
        f"{up.mlflow}/" in one["data"] and ids["mlflow_run"] in one["data"]
        for one in up.artifacts(run).values()
    )
    assert not (up.home / "prefect" / "server.log").exists(), "no temporary server was started"

    second = finish(start("up", home=up.home))
    assert second.returncode == 2
    assert "already running" in second.stderr


def test_a_web_page_cannot_use_the_server(world):
    up = world.up
    assert up.http.get(f"{up.prefect}/api/health", headers={"Host": "example.test"}).status_code == 400
    answer = up.http.get(f"{up.prefect}/api/health", headers={"Origin": "http://example.test"})
    assert "access-control-allow-origin" not in answer.headers


def test_a_signal_stops_every_process(world):
    up = world.up
    children = psutil.Process(up.process.pid).children(recursive=True)
    assert len(children) >= 6
    up.process.send_signal(signal.SIGINT)
    assert up.process.communicate(timeout=120)[0] == ""
    assert up.process.returncode == 0
    assert [child for child in children if child.is_running() and child.status() != "zombie"] == []
    assert not (up.home / "up.json").exists()


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)], ids=["term", "kill"]
)
def test_nothing_outlives_it_however_early_it_ends(workspace, number, code):
    process = start("up", "--prefect-port", 0, "--mlflow-port", 0, home=workspace)
    parent = psutil.Process(process.pid)
    children = until(lambda: len(found := parent.children(recursive=True)) >= 4 and found)
    process.send_signal(number)
    assert finish(process).returncode == code
    until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 60)


def test_a_request_that_meets_a_busy_database_is_repeated():
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route
    from starlette.testclient import TestClient

    from fairpipe.flows.servers.prefect_server import retrying

    bodies = []

    async def busy_twice(request):
        bodies.append(await request.body())
        if len(bodies) < 3:
            raise TimeoutError
        return Response(b"done", 201)

    # As in Prefect's server, it is the handler of last resort that answers 503.
    handlers = {Exception: lambda request, error: Response(status_code=503)}
    app = Starlette(routes=[Route("/", busy_twice, methods=["POST"])], exception_handlers=handlers)
    answer = TestClient(retrying(app)).post("/", content=b"run")
    assert (answer.status_code, answer.text, bodies) == (201, "done", [b"run"] * 3)


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("up", "--prefect-port", 0, "--mlflow-port", port)
    assert result.code == 2
    assert f"port {port} cannot be used" in result.err
    assert "--mlflow-port" in result.err
