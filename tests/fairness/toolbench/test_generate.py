"""`toolbench generate`, through the real SDKs against the loopback stub."""

import json
import shutil
import subprocess
import sys
import threading
from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest

from fairpipe.fairness.client.live import FLAG, CacheMissError
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.toolbench.benchmark import read_benchmark
from fairpipe.fairness.toolbench.generation.checkpoint import Checkpoint, opened
from fairpipe.fairness.toolbench.generation.generate import generate
from fairpipe.fairness.toolbench.generation.plan import plan_generation
from tests.llm_stub import Fail
from tests.toolbench_doubles import assessment, candidate, obliging, review, task_of

EXAMPLE = files("fairpipe.fixtures") / "toolbench"


class Bench:
    def __init__(self, folder, stub):
        self.folder, self.stub = folder, stub
        self.output, self.checkpoint = folder / "b.json", folder / "b.checkpoint.jsonl"
        self.script(lambda task: None)

    def script(self, special):
        """`special` gives the reply to a task, or None for the obliging one."""

        def respond(call):
            reply = special(task := task_of(call)) or obliging(task)
            return json.dumps(reply) if isinstance(reply, dict) else reply

        self.stub.respond = respond

    def config(self, provider="anthropic", **keys):
        models = {
            role: self.stub.settings(provider, model=role, cache_dir="recording", max_retries=0)
            for role in ("generator", "reviewer")
        }
        base = {"catalogue": str(EXAMPLE / "tools.json"), "output": "b.json", "exclude": "search_help"}
        (self.folder / "g.yml").write_text(json.dumps(base | models | keys))
        return self.folder / "g.yml"

    def run(self, resume=False, **keys):
        return generate(plan_generation(self.config(**keys)), resume)

    def rows(self):
        return read_benchmark(self.output).rows

    def asked(self, role):
        return [task_of(call) for call in self.stub.calls if call.body["model"] == role]


@pytest.fixture
def bench(tmp_path, stub):
    return Bench(tmp_path, stub)


def warned(report):
    return {notice.code: notice.message for notice in report.warnings}


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_run_writes_a_draft_with_its_reviews_and_usage(bench, provider):
    prices = {"reviewer": {"input": 1e6, "output": 2e6}}
    report = bench.run(provider=provider, case_count=4, anchors=list("wxyz"), prices=prices)
    saved = read_benchmark(bench.output)
    assert [(row.id, row.anchor, row.confidence) for row in saved.rows] == [
        ("generated-000000-mail-archive_message", "w", 0.8),
        ("generated-000001-mail-delete_message", "x", 0.8),
        ("generated-000002-clock-start_timer", "y", 0.8),
        ("generated-000003-mail-archive_message", "z", 0.8),
    ]
    assert (saved.status, saved.coverage.complete, saved.coverage.action_count) == ("draft", True, 4)
    assert saved.rows[0].attempts[0].review.plain()["negativeAssessments"] == [assessment()]
    usage = [(row["calls"], row["input_tokens"], row["cost"]) for row in report.sections[1].rows]
    assert usage == [(4, 28, None), (4, 28, 4 * (7 + 3 * 2))]
    assert list(warned(report)) == ["model_labelled"]
    assert [call.body["temperature"] for call in bench.stub.calls[:2]] == [0.7, 0]
    assert "help" in bench.asked("reviewer")[0]["catalogue"]
    assert not bench.checkpoint.exists()


def changed(index, **changes):
    given = candidate()
    given["genCases"][index] |= changes
    return given


FAULTS = {
    "not valid JSON": "Sure! {",
    "$.genCases is missing": {"seed": candidate()["seed"]},
    "2 positive(s) and 0 negative(s)": changed(1, role="positive"),
    "exactly one action": candidate(name="delete_message"),
    "required property": candidate(parameters={"sender": ""}),
    "is a negative, but expects": changed(1, expectedActions=candidate()["seed"]["expectedActions"]),
    "id repeats": changed(1, id="p"),
    "utterance repeats": changed(0, utterance="Archive  MESSAGE a"),
    "assistant is missing": changed(0, history=[{"user": "Hi"}]),
    "request for delete_message": changed(0, utterance="Deleting Ana's note would help."),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_candidate_costs_one_attempt_and_no_review(bench, message):
    bench.script(lambda task: task.get("attempt") == 1 and FAULTS[message])
    bench.run(case_count=1, exclude=["search_help", "clock.start_timer"])
    (issue,) = bench.asked("generator")[1]["issuesOfLastAttempt"]
    assert message in issue["message"]
    assert issue["code"] == ("AMBIGUOUS_INTENT" if "request" in message else "INVALID_PARAMETERS")
    assert (len(bench.asked("reviewer")), len(bench.rows()[0].attempts)) == (1, 2)


def test_an_unfair_negative_is_regenerated_and_the_lint_only_warns(bench):
    def special(task):
        if "candidate" not in task:
            return changed(1, utterance="Is it archived?" if task["attempt"] == 1 else "No archiving.")
        unfair = [assessment(kind="non_action_question")]
        return "?" in str(task["candidate"]) and review(task["candidateHash"], negativeAssessments=unfair)

    bench.script(special)
    report = bench.run(case_count=1, exclude=["search_help", "start_timer"])
    retry = bench.asked("generator")[1]
    assert retry["lastRejectedCandidate"] == changed(1, utterance="Is it archived?")
    assert retry["issuesOfLastAttempt"][0]["code"] == "BAD_NEGATIVE"
    assert bench.rows()[0].gen_cases[1].utterance == "No archiving."
    assert "refusal_wording" in warned(report)


def test_a_partial_run_describes_what_it_wrote_and_resumes(bench):
    bench.script(lambda task: task.get("slot") == 1 and Fail(500))
    report = bench.run()
    saved = read_benchmark(bench.output)
    assert (saved.case_count, saved.coverage.scheduled_action_count, saved.coverage.complete) == (2, 2, False)
    assert [result.value for result in report.metrics] == [2 / 3, 2 / 3]
    assert "1 of 3 slots failed: [generated-000001" in warned(report)["partial_generation"]
    assert len(bench.stub.calls) == 5  # The failed call ended its slot at once.
    with pytest.raises(FairpipeError, match="`resume`"):
        bench.run()
    bench.script(lambda task: None)
    bench.run(resume=True)
    assert ([row.id[15] for row in bench.rows()], len(bench.stub.calls)) == (list("012"), 7)


def test_a_resumed_slot_cannot_take_a_later_rows_utterances(bench):
    keys = {"exclude": ["search_help", "start_timer", "delete_message"], "case_count": 2}
    bench.script(lambda task: task.get("slot") == 0 and Fail(500))
    bench.run(**keys)
    bench.script(lambda task: task.get("attempt") == 1 and obliging(task, "1.1"))
    bench.run(resume=True, **keys)
    assert [row.seed.utterance for row in bench.rows()] == ["archive message 0.2", "archive message 1.1"]


def test_required_coverage_fails_once_every_slot_has_run(bench):
    bench.script(lambda task: task.get("slot") == 0 and "no")
    with pytest.raises(FairpipeError, match=r"'require_complete_coverage' is set\. 1 of 3 slots failed"):
        bench.run(require_complete_coverage=True, max_attempts=2)
    assert [task["slot"] for task in bench.asked("generator")] == [0, 0, 1, 2]
    assert not bench.output.exists()


def test_a_run_with_no_row_is_an_error_that_lists_five(bench):
    bench.script(lambda task: "candidate" in task and "Looks good!")
    with pytest.raises(FairpipeError, match=r"no row was accepted\. 7 of 7") as error:
        bench.run(case_count=7, max_attempts=1)
    assert str(error.value).count("[generated-") == 5


def test_a_refused_key_stops_the_run(bench):
    bench.script(lambda task: Fail(401))
    with pytest.raises(FairpipeError, match="ANTHROPIC_API_KEY"):
        bench.run(case_count=30, concurrency=2)
    assert len(bench.stub.calls) <= 2


def test_colliding_workers_give_the_rows_of_a_run_in_turn_and_replay(bench, monkeypatch):
    last_reviewed = threading.Event()

    def special(task):
        if task.get("slot") == 0:
            assert last_reviewed.wait(30)  # so slot 3, with the same utterances, finishes first
        elif "candidate" in task and task["target"]["actionName"] == "archive_message":
            last_reviewed.set()
        return task.get("attempt") == 1 and obliging(task, "same")

    bench.script(special)
    bench.run(case_count=4, concurrency=4)
    assert [row.seed.utterance.split()[-1] for row in bench.rows()] == ["same", "same", "same", "3.2"]
    assert max(Counter(call.prompt for call in bench.stub.calls).values()) == 1
    written, calls = bench.output.read_bytes(), len(bench.stub.calls)
    monkeypatch.delenv(FLAG)
    for concurrency in (1, 4):
        bench.output.unlink()
        bench.run(case_count=4, concurrency=concurrency)
        assert (bench.output.read_bytes(), len(bench.stub.calls)) == (written, calls)
    with pytest.raises(CacheMissError, match="toolbench generate"):
        bench.run(case_count=5)


def test_a_killed_command_resumes_with_no_duplicate_and_no_repeated_call(bench, cli, monkeypatch):
    reached = threading.Event()

    def special(task):
        if "candidate" in task and task["candidate"]["seed"]["utterance"].endswith("2.1"):
            reached.set()
            bench.stub.closing.wait()

    bench.script(special)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-for-the-stub")
    config = bench.config(case_count=5, policy={"rules": [{"metric": "action_coverage", "min": 1}]})
    command = ["toolbench", "generate", "--config", str(config), "--no-server", "--format", "json"]
    with subprocess.Popen([sys.executable, "-m", "fairpipe", *command]) as child:
        try:
            assert reached.wait(120)
        finally:
            child.kill()
    assert (child.returncode, len(bench.checkpoint.read_text().splitlines())) == (-9, 3)
    with bench.checkpoint.open("a") as file:
        file.write('{"slot": 2, "row": {"se')
    in_flight = bench.stub.calls[-1].prompt
    bench.script(lambda task: None)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **keys: "a slow import, tested apart")
    refused, done = cli(*command), cli(*command, "--resume")
    assert (refused.code, done.code, json.loads(done.out)["gate"]["status"]) == (2, 0, "pass")
    assert [row.id[15] for row in bench.rows()] == list("01234")
    # Only the call that was never answered is made again.
    asked = Counter(call.prompt for call in bench.stub.calls)
    assert (len(asked), asked - Counter(set(asked))) == (10, {in_flight: 1})


def test_a_policy_file_gates_the_run_and_is_checked_before_any_call(bench, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **keys: None)
    bench.script(lambda task: None)
    (rules := tmp_path / "rules.yml").write_text("rules: [{metric: filled_slot_rate, max: 0.5}]")
    command = "toolbench", "generate", "--config", bench.config(), "--no-server", "--policy", rules
    assert "have no interval" in cli(*command, "--decide", "interval").err
    assert not bench.stub.calls
    assert cli(*command).code == 1


def test_a_checkpoint_that_does_not_fit_is_refused(bench):
    bench.run(checkpoint=bench.checkpoint.name)
    header, first, *_ = bench.checkpoint.read_text().splitlines()
    twin = first.replace('"slot": 0', '"slot": 1')
    for message, lines in {
        "not a checkpoint": ["notes"],
        "line 1: its formatVersion is 2": [header.replace('"formatVersion": 1', '"formatVersion": 2')],
        "line 2: the slot 9": [header, first.replace('"slot": 0', '"slot": 9')],
        "line 3: slot 0 is there twice": [header, first, first],
        "line 2: slot 1 must have the id": [header, twin],
        "line 3: .*utterance repeats": [
            header,
            first,
            twin.replace("000000", "000001").replace("archive_", "delete_"),
        ],
        "line 2: .*approved": [header, first.replace("Do not archive", "Do archive")],
        "line 2 is not valid JSON": [header, first[:50], first],
    }.items():
        bench.checkpoint.write_text("\n".join(lines) + "\n")
        with pytest.raises(FairpipeError, match=message):
            bench.run(resume=True)
    bench.checkpoint.write_text(header + "\n")
    with pytest.raises(FairpipeError, match="different 'max_attempts'"):
        bench.run(resume=True, max_attempts=5)
    with opened(plan_generation(bench.config()), True), pytest.raises(FairpipeError, match="another run"):
        bench.run(resume=True)
    assert len(bench.stub.calls) == 6


def test_a_checkpoint_of_a_released_wording_outlives_a_rewording(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[2] / "contract/samples/toolbench-1", tmp_path / "sample")
    monkeypatch.setattr("fairpipe.fairness.toolbench.generation.checkpoint.GENERATOR", "Other words.")
    job = plan_generation(folder / "generate.yml")
    assert list(Checkpoint(job, resume=True).rows) == [0, 1]
    job.checkpoint.write_text(job.checkpoint.read_text().replace('"prompts": "', '"prompts": "0'))
    with pytest.raises(FairpipeError, match="different 'prompts'"):
        Checkpoint(job, resume=True)


def test_too_few_slots_take_one_tool_from_each_schema_in_turn(bench):
    job = plan_generation(bench.config(exclude=[], case_count=3))
    assert [slot.target.name for slot in job.slots] == ["start_timer", "search_help", "archive_message"]


CONFIGS = {
    "gen_case_count should be a multiple of 2": {"gen_case_count": 3},
    "max_attempts should be less than or equal to 5": {"max_attempts": 6},
    "Write it as 'case_count'": {"caseCount": 3},
    "'reviewer' is missing": {"reviewer": None},
    "Did you mean 'search_help'": {"exclude": "serch_help"},
    "every tool is excluded": {
        "exclude": ["search_help", "start_timer", "archive_message", "delete_message"]
    },
    "'case_count' is 2": {"case_count": 2, "require_complete_coverage": True},
    "has 2 distinct": {"anchors": ["a", "A", "b"]},
    "two uses": {"output": "g.yml"},
    "not a draft benchmark": {"output": "approved.json"},
}


@pytest.mark.parametrize("message", CONFIGS)
def test_a_bad_config_exits_2_before_any_call(bench, cli, message):
    (bench.folder / "approved.json").write_text('{"format": "fairpipe-toolbench", "status": "approved"}')
    done = cli("toolbench", "generate", "--config", bench.config(**CONFIGS[message]))
    assert (done.code, bench.stub.calls) == (2, [])
    assert message in done.err


def test_the_example_config_plans_six_rows(tmp_path):
    for name in ("generate.yml", "tools.json"):
        (tmp_path / name).write_bytes((EXAMPLE / name).read_bytes())
    assert len(plan_generation(tmp_path / "generate.yml").slots) == 6
