"""What reaches a webhook from real audits and from the hooks of their flow runs."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from fairpipe.fairness.monitoring.alerts.outbox import Told
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.watch import Watch
from tests import serverless
from tests.deployments.up import webhook


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def end(flow_run):
    """Call the hook of a run that ends in a state: the last run or, given a watch, a new one."""
    from prefect import states

    from fairpipe.flows.alerts.runs import check_ending

    def ended(state, message=None, flow="prediction-audit", **watch):
        if watch:
            flow_run.begin(parameters={"watch": {"name": "loans", **watch}})
        check_ending(SimpleNamespace(name=flow), flow_run.record, getattr(states, state)(message=message))

    return ended


def events(hook):
    return [alert["event"].removeprefix("fairpipe.audit.") for alert in hook.received]


def test_a_failure_and_its_end_are_each_one_message(loans, hook, flow_run, monkeypatch):
    monkeypatch.setenv("FAIRPIPE_OVERVIEW_URL", "https://audits.example.test/")
    for selected in (500, 500, 250, 250, 250, 500, 500):
        loans(selected, notify=[hook.url])
    failed, recovered = hook.received
    assert events(hook) == ["not-passed", "recovered"]
    assert (failed["audit"], failed["status"], recovered["status"]) == ("loans", "fail", "pass")
    assert failed["events"] == ["fairpipe.audit.not-passed", "fairpipe.audit.drifted"]
    assert [(one["before"], one["after"]) for one in failed["moved"]] == [pytest.approx((0, 0.25))]
    (trouble,) = failed["troubles"]
    assert (trouble["groups"], trouble["value"], trouble["bound"]) == (["b", "a"], 0.25, 0.05)
    link = f"https://audits.example.test/audits/loans/runs/{failed['run_id']}.html"
    for part in ("loans: not passed", "“a”", "“b”", "0.250", "at most 0.05", "Since 20", link):
        assert part in failed["text"]
    assert History("loans").report(failed["run_id"]).gate.status == "fail"
    emitted = [event.rpartition(".")[2] for event, _ in flow_run.events]
    assert [emitted.count(one) for one in ("not-passed", "drifted", "recovered")] == [3, 2, 1]


def test_drift_from_the_reference_is_told_once(loans, hook, tmp_path):
    loans(100, tmp_path / "pinned")
    for _ in range(3):
        loans(250, reference=tmp_path / "pinned", notify=[hook.url])
    assert events(hook) == ["drifted"]
    assert [one["against"] for one in hook.received[0]["moved"]] == ["last_run", "reference"]
    assert "Still stands" in hook.received[0]["text"]


def test_a_target_that_is_down_is_in_the_report_and_gets_it_later(loans, hook, monkeypatch):
    from fairpipe.flows.alerts.sending import send_waiting

    notify = ["$DOWN", "$NOT_SET", hook.url]
    with webhook(503) as down, webhook() as repaired:
        monkeypatch.setenv("DOWN", down.url)
        report = loans(100, notify=notify)
        assert (len(down.received), len(hook.received)) == (3, 1)
        loans(500, notify=notify)
        kept = History("loans").note("alerts", Told).model_dump_json()
        monkeypatch.setenv("DOWN", repaired.url)
        for _ in range(2):
            send_waiting([Watch(name="loans", notify=notify)])
    assert events(hook) == ["not-passed", "recovered"]
    assert repaired.received == hook.received
    first, second = (notice.message for notice in report.warnings if notice.code == "notification_failed")
    assert "HTTP 503" in first
    assert "$NOT_SET holds no URL" in second
    assert "secret-path" not in report.to_json() + kept


def test_a_notification_block_that_fails_is_not_taken_for_delivered(loans, monkeypatch):
    from prefect.blocks.notifications import SlackWebhook

    with webhook(500) as down:
        block = SlackWebhook(url=down.url.replace("http:", "json:"))
        monkeypatch.setattr("fairpipe.flows.alerts.sending._block", lambda target: block)
        monkeypatch.setattr("fairpipe.flows.alerts.sending.PAUSES", ())
        report = loans(100, notify=["slack-webhook/team"])
    assert down.received[0]["title"] == "loans: not passed"
    assert "notification_failed" in [notice.code for notice in report.warnings]


def test_a_kill_between_the_alert_and_its_sending_loses_and_repeats_nothing(loans, hook, end, monkeypatch):
    loans(500, notify=[hook.url])

    def killed(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("fairpipe.flows.alerts.runs.send", killed)
        with pytest.raises(KeyboardInterrupt):
            loans(250, notify=[hook.url])
    end("Crashed", "Its machine stopped.")
    assert events(hook) == ["not-passed"]
    loans(250, notify=[hook.url])
    assert events(hook) == ["not-passed"]


def test_each_change_of_trouble_is_told_and_an_error_ends_no_failure(loans, hook, end):
    loans(250, notify=[hook.url])
    for state in ("Failed", "Failed", "Crashed"):
        end(state, "postgresql://analyst:hunter2@db/loans is gone", notify=[hook.url])
    loans(250, notify=[hook.url])
    said = [(alert["status"], [one["kind"] for one in alert["troubles"]]) for alert in hook.received]
    assert said == [
        ("fail", ["fail"]),
        ("error", ["error", "fail"]),
        ("crashed", ["crashed", "fail"]),
        ("fail", ["fail"]),
    ]
    assert events(hook) == ["not-passed", "no-verdict", "no-verdict", "not-passed"]
    assert "hunter2" not in str([hook.received, History("loans").runs()])


def test_a_part_that_keeps_failing_is_not_cleared_by_one_that_works(loans, hook, end):
    for _ in range(2):
        loans(500, notify=[hook.url])
        end("Failed", "The disk is full.")
    loans(500, notify=[hook.url])
    end("Completed")
    for _ in range(2):
        end("Failed", "No prompts.", "check-recording", notify=[hook.url])
        loans(500, notify=[hook.url])
        end("Completed")
    end("Completed", None, "check-recording", notify=[hook.url])
    assert events(hook) == ["no-verdict", "recovered"] * 2


def test_a_damaged_history_does_not_silence_the_alert(hook, end, workspace):
    History("loans").runs()
    (workspace / "history" / "runs.db").write_text("no database" * 100)
    end("Failed", "The history cannot be used.", notify=[hook.url])
    assert events(hook) == ["no-verdict"]


def test_a_run_that_is_made_up_says_so_in_its_one_message(loans, hook):
    late = {"tags": ["made-up"], "expected_start_time": datetime(2026, 3, 2, 6, tzinfo=UTC)}
    loans(500, run=late, notify=[hook.url])
    loans(250, run=late, notify=[hook.url])
    assert events(hook) == ["missed", "not-passed"]
    assert all("due at 2026-03-02 06:00 UTC" in alert["text"] for alert in hook.received)


def test_a_drop_in_accuracy_and_its_end(hook, flow_run, tmp_path):
    config = tmp_path / "loans.yml"
    config.write_text("data: loans.csv\nsensitive: group\npredictions: {y_true: y, y_pred: p}\n")
    warned = []
    for wrong in (100, 104, 300, 296, 250, 110):
        rows = [f"{group},{row % 2},{(row + (row < wrong)) % 2}" for group in "ab" for row in range(1000)]
        (tmp_path / "loans.csv").write_text("\n".join(["group,y,p", *rows]))
        flow_run.begin()
        report = serverless.prediction_audit(config, watch=Watch(name="loans", notify=[hook.url]))
        warned += [wrong for notice in report.warnings if notice.code == "accuracy_drop"]
    assert warned == [300, 296, 250]
    assert events(hook) == ["accuracy-dropped", "recovered"]
    assert "from 0.896 to 0.700" in hook.received[0]["text"]
    assert "Accuracy is 0.890" in hook.received[1]["text"]


def test_a_groups_name_stays_text(loans, hook):
    name = "<!channel> @here [x](y) <img src=x> {{key}} <25"
    loans(100, group=name, notify=[hook.url])
    (alert,) = hook.received
    assert name in alert["message"]
    assert "“< !channel> @ here [x] (y) < img src=x> { {key}} <25”" in alert["text"]


def test_a_trial_leaves_no_trace(loans, hook, end, flow_run):
    loans(500, notify=[hook.url])
    report = loans(100, notify=[hook.url], trial=True)
    end("Crashed")
    assert {"trial", "drift"} <= {notice.code for notice in report.warnings}
    assert (hook.received, flow_run.events, len(History("loans").runs())) == ([], [], 1)
    assert History("loans").last_run().gate.passed


@pytest.mark.parametrize(
    ("flow", "changes", "trial"),
    [
        ("prediction_audit", {}, False),
        ("prediction_audit", {"min_group_size": 30, "columns": [], "no_cache": False, "query": ""}, False),
        ("prediction_audit", {"watch": Watch(name="loans").model_dump(), "output_dir": "/out/"}, False),
        ("prediction_audit", {"min_group_size": 31}, True),
        ("prediction_audit", {"min_group_size": "many"}, True),
        ("prediction_audit", {"policy": {"rules": [{"metric": "accuracy", "min": 0.5}]}}, True),
        ("prediction_audit", {"output_dir": None}, True),
        ("prediction_audit", {"watch": None}, True),
        ("rerecord", {"asked_at": "2026-03-02T06:00:00Z"}, False),
    ],
)
def test_what_makes_a_trial(flow, changes, trial):
    from fairpipe.flows.trials import differ

    own = {"config": "/loans.yml", "output_dir": "/out", "watch": {"name": "loans"}}
    assert differ(flow, own, own | changes) == trial


def test_a_test_alert_goes_once_to_each_target_and_a_failure_is_named(cli, hook, tmp_path, monkeypatch):
    file = tmp_path / "audits.yml"
    with webhook(404) as gone:
        monkeypatch.setenv("TEAM", hook.url)
        audits = {"a": "a.yml", "b": "b.yml", "c": {"config": "c.yml", "notify": ["$UNSET", gone.url]}}
        file.write_text(json.dumps({"notify": "$TEAM", "audits": audits}))
        result = cli("up", "--test-alert", "--file", file)
    sent, unset, refused = result.out.splitlines()
    assert (result.code, sent, events(hook)) == (2, "sent    $TEAM", ["test"])
    assert "'a', 'b'" in hook.received[0]["text"]
    assert "$UNSET holds no URL" in unset
    assert "target 2 of c" in refused
    assert "HTTP 404" in refused
    assert "secret-path" not in result.out + result.err

    file.write_text("notify: $TEAM\naudits: {a: a.yml}")
    assert cli("up", "--test-alert", "--file", file).code == 0
    file.write_text("audits: {a: a.yml}")
    assert "no audit has a target" in cli("up", "--test-alert", "--file", file).err


@pytest.mark.parametrize(("part", "watch"), [("rerecord", {}), ("check-recording", {"rerecord": False})])
def test_the_failure_of_a_part_that_will_not_run_again_ends(loans, hook, end, part, watch):
    end("Failed", "There is no key.", flow=part, notify=[hook.url])
    loans(500, notify=[hook.url], **watch)
    assert events(hook) == ["no-verdict", "recovered"]
