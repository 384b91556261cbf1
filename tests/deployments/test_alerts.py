"""Alerts under `fairpipe up`, from a monitor of a PostgreSQL table. The tests are one story, in order."""

import json
import sqlite3
import zlib
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psutil
import pytest

from tests.deployments.up import Up, until, webhook
from tests.flows.support import finish, start

NAME = "monitor/loans"
BLOCK = "slack-webhook/team"
ROWS = """create table decisions as
    select current_date - day as decided_at, sex, number, (number < 250)::int as approved
    from generate_series(1, 120) day, unnest(array['f', 'm']) sex, generate_series(0, 499) number"""


def approve(database, women, days_ago):
    """Have that many of each day's 500 women approved, from and to so many days ago."""
    first, last = days_ago
    database.run(
        f"update decisions set approved = (number < {women})::int where sex = 'f' "
        f"and decided_at between current_date - {first} and current_date - {last}"
    )


@pytest.fixture(scope="module")
def world(tmp_path_factory, postgres_server):
    folder, database = tmp_path_factory.mktemp("alerts"), postgres_server.another()
    database.run(ROWS)
    approve(database, 125, (100, 90))  # An alarm that came and went before the first run.
    config = {
        "data": "$LOANS_DB",
        "query": "select decided_at, sex, approved from decisions",
        "time": "decided_at",
        "sensitive": "sex",
        "predictions": {"y_pred": "approved"},
    }
    (folder / "loans.yml").write_text(json.dumps(config))
    loans = {"config": "loans.yml", "options": {"output_dir": "out"}}
    daily = {"config": "loans.yml", "schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"}
    audits = {"loans": loans, "paused": daily, "switched-off": daily}
    with webhook() as hook, webhook() as chat:
        (folder / "audits.yml").write_text(json.dumps({"notify": ["$HOOK", BLOCK], "audits": audits}))
        env = {"LOANS_DB": database.url, "HOOK": hook.url}
        world = SimpleNamespace(folder=folder, database=database, hook=hook, chat=chat, env=env)
        world.up, world.printed = Up(folder, env), ""
        try:
            save_block(world.up, chat.url.replace("http:", "json:"))
            yield world
        finally:
            if world.up.process.returncode is None:
                world.up.stop()


def save_block(up, url):
    kind = up.api("/block_types/slug/slack-webhook")["id"]
    schema = up.api("/block_schemas/filter", {"block_schemas": {"block_type_id": {"any_": [kind]}}})[0]["id"]
    block = {"name": "team", "block_type_id": kind, "block_schema_id": schema, "data": {"url": url}}
    up.api("/block_documents/", block)


def restart(world):
    world.printed += world.up.printed
    with closing(sqlite3.connect(world.up.home / "prefect" / "prefect.db")) as database, database:
        database.execute("update deployment_schedule set created = datetime(created, '-3 days')")
    world.up = Up(world.folder, world.env)
    return world.up


def rehearse(world):
    done = finish(start("up", "--test-alert", home=world.up.home, env=world.env))
    world.printed += done.stdout + done.stderr
    got = [alert["event"] for alert in world.hook.received], [one["title"] for one in world.chat.received]
    world.hook.received.clear()
    world.chat.received.clear()
    return done, got


def test_a_test_alert_reaches_each_target_while_up_runs(world):
    done, got = rehearse(world)
    assert (done.returncode, done.stdout.split()) == (0, ["sent", "$HOOK", "sent", BLOCK])
    assert got == (["fairpipe.audit.test"], ["loans: test"])


def test_the_backfill_announces_no_alarm_that_has_ended(world):
    run = world.up.run(NAME)
    assert run["state_name"] == "Completed", run["state"]["message"]
    (alarm,) = json.loads((world.folder / "out" / "report.json").read_text())["alarms"]
    assert alarm["ended"]
    assert world.hook.received == world.chat.received == []


def test_a_trial_tells_nobody_and_leaves_no_trace(world):
    up, report = world.up, world.folder / "out" / "report.json"
    before = report.read_bytes()
    approve(world.database, 150, (30, 1))
    up.order(NAME, parameters={"min_group_size": 31})
    up.order(NAME, parameters={"query": "select * from nowhere"})
    trials = up.finished(NAME, 3)[1:]
    assert [run["state_name"] for run in trials] == ["GateFailed", "Failed"]
    assert all("trial" in run["tags"] for run in trials)
    assert any("This is a trial" in one["data"] for one in up.artifacts(trials[0]).values())
    assert report.read_bytes() == before
    assert trials[0]["id"] not in up.http.get(f"{up.overview}/audits/loans/").raise_for_status().text
    assert world.hook.received == world.chat.received == []


def test_a_kill_between_two_targets_neither_loses_nor_repeats_the_alert(world):
    up, hook, chat = world.up, world.hook, world.chat
    up.api(f"/deployments/{up.deployment('monitor/paused')['id']}/pause_deployment", {})
    off = up.deployment("monitor/switched-off")
    schedule = f"{up.prefect}/api/deployments/{off['id']}/schedules/{off['schedules'][0]['id']}"
    up.http.patch(schedule, json={"active": False}).raise_for_status()

    chat.status = 503
    run = up.order(NAME, parameters={"min_group_size": 30})  # The form fills in defaults.
    until(lambda: chat.received)
    ours = psutil.Process(up.process.pid)
    everything = [ours, *ours.children(recursive=True)]
    for process in everything:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    up.stop()
    chat.received.clear()
    chat.status = 200

    up = restart(world)
    (late,) = until(lambda: chat.received)
    assert up.api(f"/flow_runs/{run['id']}")["state_name"] == "Crashed"
    assert up.run(NAME)["state_name"] == "GateFailed"
    (alert,) = hook.received
    assert chat.received == [late]
    assert (alert["event"], alert["audit"], alert["run_id"]) == (
        "fairpipe.audit.not-passed",
        "loans",
        run["id"],
    )
    assert alert["run_url"].endswith(f"/v2/runs/flow-run/{run['id']}")
    (trouble,) = alert["troubles"]
    assert (trouble["groups"], trouble["bound"]) == (["m", "f"], 0.05)
    assert trouble["value"] == pytest.approx(0.2)
    assert trouble["since"] == str(world.database.run("select current_date")[0][0] - timedelta(days=30))
    assert late["title"] == "loans: not passed"
    assert alert["message"] in late["message"]
    assert alert["id"][:8] in late["message"]
    link = late["message"].partition("Report: ")[2].split()[0]
    assert "alarm" in up.http.get(link).raise_for_status().text


def test_its_end_is_announced(world):
    approve(world.database, 250, (20, 1))
    assert world.up.run(NAME)["state_name"] == "Completed"
    (_, ended), (_, said) = world.hook.received, world.chat.received
    assert (ended["event"], said["title"]) == ("fairpipe.audit.recovered", "loans: recovered")
    assert "the rule is met again" in ended["text"]
    until(lambda: world.up.events("fairpipe.audit.recovered"))


def test_what_was_paused_stays_so_and_is_not_missed(world):
    up = world.up
    assert up.deployment("monitor/paused")["paused"]
    assert [one["active"] for one in up.deployment("monitor/switched-off")["schedules"]] == [False]
    assert up.runs("monitor/paused") == up.runs("monitor/switched-off") == []


def test_a_test_alert_needs_no_up_and_names_the_target_that_fails(world):
    world.up.stop()
    world.hook.received.clear()
    world.chat.received.clear()
    world.chat.status = 500
    done, got = rehearse(world)
    assert got == (["fairpipe.audit.test"], ["loans: test"])
    assert done.returncode == 2
    assert f"FAILED  {BLOCK}" in done.stdout


def test_neither_the_password_nor_a_webhooks_url_is_anywhere(world):
    kept = {path: path.read_bytes() for path in world.folder.rglob("*") if path.is_file()}
    with closing(sqlite3.connect(world.up.home / "history" / "runs.db")) as history:
        packed = history.execute("select zlib_json from notes union all select zlib_json from reports")
        kept["the history"] = b"".join(zlib.decompress(one) for (one,) in packed)
    kept["the terminal"] = (world.printed + world.up.printed).encode()
    assert b"$HOOK" in kept["the history"]
    assert [where for where, text in kept.items() if b"hunter2" in text or b"secret-path" in text] == []
