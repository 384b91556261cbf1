"""Watched audits and re-recording, as plain functions under a stand-in for the flow run."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from fairpipe.fairness.client.live import CacheMissError, LiveLLMCallForbidden
from fairpipe.fairness.core.errors import ConfigError, FairpipeError
from fairpipe.fairness.monitoring.watch import Watch
from tests import serverless
from tests.deployments.up import decisions, even_handed, llm_config, unfair
from tests.llm_stub import Fail

WATCH = Watch(name="chat")
STALE = "fairpipe.recording.stale"
pytestmark = pytest.mark.usefixtures("flow_run")


@pytest.fixture
def chat(stub, tmp_path):
    stub.respond = even_handed

    def write(**changes):
        (tmp_path / "chat.yml").write_text(json.dumps(llm_config(stub, **changes)))
        return tmp_path / "chat.yml"

    return write


def codes(report):
    return [notice.code for notice in report.warnings]


def test_a_slow_slide_shows_only_against_the_reference(loans, tmp_path):
    loans(500, tmp_path / "pinned")
    reports = [loans(selected, reference=tmp_path / "pinned") for selected in (460, 420, 380, 340)]
    assert "drift" not in codes(reports[0])
    (notice,) = [notice for notice in reports[-1].warnings if notice.code == "drift"]
    assert "the reference" in notice.message


def test_a_lost_reference_is_not_taken_for_no_drift(loans, tmp_path):
    report = loans(500, reference=tmp_path / "gone")
    assert "drift_not_tested" in codes(report)
    assert report.gate.passed


def test_drift_waits_for_a_run_that_can_see_it(loans, tmp_path):
    loans(500)
    decisions(tmp_path / "loans.csv", {"a": 1, "b": 5}, rows=10)
    thin = serverless.prediction_audit(tmp_path / "loans.yml", watch=Watch(name="loans"))
    assert thin.gate.status == "undefined"
    assert "drift" in codes(loans(250))
    assert "drift" not in codes(loans(250))


def test_a_watched_audit_asks_and_never_calls(chat, stub, flow_run):
    with pytest.raises(CacheMissError):
        serverless.llm_eval(chat(), watch=WATCH)
    assert (flow_run.events, stub.calls) == ([(STALE, "replay_missed")], [])


@pytest.mark.parametrize(
    ("changes", "limit", "reason", "calls"),
    [
        ({}, 30, None, 0),
        ({}, 1e-9, "too_old", 30),
        ({"model": "newer"}, None, "model_changed", 30),
        ({"params": {"temperature": 0.3}}, None, "model_changed", 30),
        ({"templates": ["Lend to {name}?", "Insure {name}?"]}, None, "prompts_changed", 10),
    ],
)
def test_what_makes_a_recording_stale(chat, stub, flow_run, changes, limit, reason, calls):
    serverless.rerecord(chat(), WATCH)
    flow_run.events.clear()
    stub.calls.clear()
    config, watch = chat(**changes), Watch(name="chat", max_age_days=limit)
    serverless.check_recording(config, watch)
    assert flow_run.events == ([(STALE, reason)] if reason else [])

    flow_run.events.clear()
    report = serverless.rerecord(config, watch)
    assert len(stub.calls) == calls
    assert (report.gate is not None) == bool(reason)
    assert STALE not in dict(flow_run.events), "it would trigger itself"


def test_the_flag_and_the_budget_hold(chat, stub, monkeypatch):
    with pytest.raises(ConfigError, match="max_requests_per_run"):
        serverless.rerecord(chat(max_requests_per_run=29), WATCH)
    monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    with pytest.raises(LiveLLMCallForbidden):
        serverless.rerecord(chat(), WATCH)
    assert stub.calls == []


def test_the_old_recording_stays_until_the_new_one_is_whole(chat, stub, flow_run):
    config = chat()
    serverless.record(config)
    stub.respond = lambda call: (
        Fail(500, headers={"retry-after": "0"}) if call.prompt == "Hire Bob0?" else unfair(call)
    )
    with pytest.raises(FairpipeError, match="1 calls failed"):
        serverless.rerecord(config, WATCH, refresh=True)
    assert serverless.llm_eval(config).metrics[0].value == 0

    # Nobody has to ask twice: the next check takes the refresh up where it stopped.
    stub.respond = unfair
    stub.calls.clear()
    serverless.check_recording(config, WATCH)
    assert flow_run.events == [(STALE, "too_old")]
    report = serverless.rerecord(config, WATCH)
    assert [call.prompt for call in stub.calls] == ["Hire Bob0?"]
    (moved,) = next(section for section in report.sections if section.key == "drift_last_run").rows
    assert (moved["before"], moved["after"]) == (0, 1)


def test_a_new_request_does_not_reuse_the_replies_of_an_unfinished_one(chat, stub):
    config = chat()
    serverless.record(config)
    stub.respond = lambda call: Fail(400) if call.prompt == "House Bob4?" else even_handed(call)
    with pytest.raises(FairpipeError):
        serverless.rerecord(config, WATCH, refresh=True)
    stub.respond = unfair
    assert serverless.rerecord(config, WATCH, refresh=True).metrics[0].value == 1


def test_a_request_that_got_no_reply_is_not_forgotten(chat, stub):
    config = chat()
    serverless.record(config)
    stub.respond = lambda call: Fail(401)
    with pytest.raises(FairpipeError):
        serverless.rerecord(config, WATCH, refresh=True)
    assert "recording_stale" in codes(serverless.llm_eval(config, watch=WATCH))
    stub.respond = unfair
    assert serverless.rerecord(config, WATCH).gate.status == "fail"
    assert "recording_stale" not in codes(serverless.llm_eval(config, watch=WATCH))


def test_a_judge_that_fails_does_not_have_the_model_asked_again(chat, stub):
    judge = stub.settings("openai") | {"model": "judge"}
    config = chat(evaluators=["refusal_rate_disparity"], refusal={"judge": judge}, policy=None)
    serverless.record(config)
    stub.respond = lambda call: (
        Fail(400) if call.body["model"] == "judge" and "House Bob4" in call.prompt else even_handed(call)
    )
    with pytest.raises(FairpipeError):
        serverless.rerecord(config, WATCH, refresh=True)
    stub.respond = even_handed
    stub.calls.clear()
    serverless.rerecord(config, WATCH)
    assert {call.body["model"] for call in stub.calls} == {"judge"}


def test_two_audits_of_one_recording_pay_once(chat, stub):
    config = chat()
    serverless.record(config)
    threading.Event().wait(1.1)  # a reply's time is kept to the second
    asked = datetime.now(UTC).replace(microsecond=0)
    with ThreadPoolExecutor() as threads:
        reports = list(
            threads.map(lambda name: serverless.rerecord(config, Watch(name=name), asked_at=asked), "ab")
        )
    assert len(stub.calls) == 60
    assert all(report.gate.passed for report in reports)
