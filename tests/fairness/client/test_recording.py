"""Recording and replaying: what is called, what is kept, and what a damaged recording does."""

import asyncio
import hashlib
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow.parquet as pq
import pytest

from fairpipe.fairness.client.calls import plan, record, replay
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import (
    CacheMissError,
    LiveLLMCallForbidden,
    assert_no_live_llm_calls,
    live_allowed,
)
from fairpipe.fairness.client.recordings import manifest as recording_manifest
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.recordings.manifest import caveat_for_cache_dir
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import recorded_report
from fairpipe.fairness.client.recordings.text_cache import ResponseCache
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, DataError, FairpipeError, StorageError
from tests.llm_stub import SERVERS, Fail, echo

ABC = [Request("a"), Request("b"), Request("c")]
HAIKU = {
    "provider": "anthropic",
    "model": "claude-haiku-4-5",
    "params": {"temperature": 0.0, "max_tokens": 256},
}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recording"


@pytest.fixture
def endpoint(stub, folder):
    return stub.endpoint("openai", cache_dir=folder, max_retries=0)


def changed(endpoint, **update):
    return endpoint.model_copy(update=update)


def texts(endpoint, requests=ABC):
    return [reply.text for reply in replay(endpoint, requests)]


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def edit_manifest(folder, **keys):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def test_three_repeats_are_three_stored_replies_replayed_with_no_call(stub, endpoint, folder):
    requests = [Request("a", repeat) for repeat in range(3)]
    done = record(endpoint, requests * 2)
    assert (done.requests, done.calls, done.input_tokens, done.output_tokens) == (3, 3, 21, 9)
    with assert_no_live_llm_calls():
        assert sorted(texts(endpoint, requests)) == ["reply 0 to a", "reply 1 to a", "reply 2 to a"]
    assert len(stub.calls) == 3

    contents = json.loads((folder / "manifest.json").read_text())["recording"]
    table = folder / contents["file"]
    assert set(files(folder)) == {"manifest.json", table.name}
    assert hashlib.sha256(table.read_bytes()).hexdigest() == contents["sha256"]
    assert pq.read_table(table)["repeat"].to_pylist() == [0, 1, 2]


def test_other_params_or_another_model_miss_and_say_so(endpoint):
    record(changed(endpoint, params={"temperature": 0}), ABC)
    assert len(replay(changed(endpoint, params={"temperature": 0.0}), ABC)) == 3
    with pytest.raises(CacheMissError, match=r'made with the params \{"temperature": 0}, not .* 1}'):
        replay(changed(endpoint, params={"temperature": 1}), ABC)
    with pytest.raises(CacheMissError, match='made with the model "stub", not "other"'):
        replay(changed(endpoint, model="other"), ABC)


def test_a_miss_names_the_count_the_prompt_and_the_command(stub, endpoint):
    record(endpoint, ABC[:1])
    with pytest.raises(CacheMissError, match=r"2 of 3 requests, the first being 'b'\.\n.*=1 make it$"):
        replay(endpoint, ABC, command="make it")
    assert len(stub.calls) == 1


def test_only_missing_and_failed_requests_are_called(stub, endpoint):
    stub.respond = lambda call: Fail(500) if (call.prompt, call.attempt) == ("b", 0) else echo(call)
    assert record(endpoint, ABC[:2]).failed == 1
    assert replay(endpoint, ABC[1:2]) == [Reply(error="server_error")]
    done = record(endpoint, ABC)
    assert (done.reused, done.calls, done.failed) == (1, 2, 0)
    assert texts(endpoint) == ["reply 0 to a", "reply 1 to b", "reply 0 to c"]


def test_with_nothing_to_do_no_flag_is_needed_and_nothing_is_written(endpoint, folder):
    record(endpoint, ABC)
    before = files(folder), folder.stat().st_mtime_ns
    with assert_no_live_llm_calls():
        assert record(endpoint, ABC).reused == 3
        replay(endpoint, ABC)
    assert (files(folder), folder.stat().st_mtime_ns) == before


@pytest.mark.parametrize("flag", ["", "0", "true"])
def test_a_live_call_needs_the_flag(stub, endpoint, folder, monkeypatch, flag):
    monkeypatch.setenv("FAIRPIPE_LLM_ALLOW_LIVE", flag)
    with pytest.raises(LiveLLMCallForbidden, match="FAIRPIPE_LLM_ALLOW_LIVE=1"):
        record(endpoint, ABC)
    assert not stub.calls
    assert not folder.exists()


def test_a_swallowed_attempt_in_another_thread_fails_the_assertion(stub, endpoint):
    with (
        pytest.raises(AssertionError, match="stub"),
        assert_no_live_llm_calls(),
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(record, endpoint, ABC).exception()
    assert not stub.calls
    assert live_allowed()


def test_the_suite_stops_calls_that_a_test_did_not_set_up(stub, endpoint, live_guard):
    SERVERS.discard(stub.url)
    for stranger in (endpoint, Endpoint(provider="huggingface", model="local")):
        with suppress(pytest.fail.Exception):
            record(stranger, ABC)
    assert live_guard.stopped == ["stub", "local"]
    assert not stub.calls
    live_guard.stopped.clear()


def test_plan_counts_without_calling(stub, endpoint):
    endpoint = changed(endpoint, params={"max_tokens": 50})
    record(endpoint, ABC[:1])
    planned = plan(endpoint, [*ABC, *ABC, Request("word " * 800)])
    assert (planned.requests, planned.recorded, planned.calls, planned.max_output_tokens) == (4, 1, 3, 150)
    assert 800 <= planned.input_tokens <= 1200
    assert plan(endpoint, ABC, refresh=True).calls == 3
    assert len(stub.calls) == 1


def test_over_the_budget_nothing_is_called(stub, endpoint):
    with pytest.raises(ConfigError, match=r"needs 3 call.*is 2"):
        record(changed(endpoint, max_requests_per_run=2), ABC)
    assert not stub.calls


def test_a_refresh_replaces_the_old_replies_only_when_whole(stub, endpoint, folder):
    judge = changed(endpoint, model="judge")
    record(endpoint, ABC)
    record(judge, [Request("j")])
    edit_manifest(folder, illustrative=True, caveat="A toy.", owner="me")
    digest = Recording(endpoint).digest

    stub.respond = lambda call: Fail(500) if (call.prompt, call.attempt) == ("b", 1) else echo(call)
    done = record(endpoint, ABC, refresh=True)
    assert (done.failed, done.kept_old) == (1, True)
    assert "--refresh" in recorded_report([(endpoint, done)]).warnings[0].message
    assert record(endpoint, ABC).calls == 0
    assert texts(endpoint) == ["reply 0 to a", "reply 0 to b", "reply 0 to c"]
    assert Recording(endpoint).digest == digest

    assert record(endpoint, ABC, refresh=True).calls == 1
    assert texts(endpoint) == ["reply 1 to a", "reply 2 to b", "reply 1 to c"]
    assert texts(judge, [Request("j")]) == ["reply 0 to j"]
    assert Recording(endpoint).digest != digest
    assert caveat_for_cache_dir(folder) == "A toy."
    assert json.loads((folder / "manifest.json").read_text())["owner"] == "me"
    assert len(files(folder)) == 2


@pytest.mark.parametrize("refresh", [False, True])
def test_stopping_between_the_table_and_the_manifest_loses_nothing(endpoint, folder, monkeypatch, refresh):
    if refresh:
        record(endpoint, ABC)
    with monkeypatch.context() as patch:
        patch.setattr(recording_manifest, "write_contents", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            record(endpoint, ABC, refresh=refresh)
    if refresh:
        assert texts(endpoint)[0] == "reply 0 to a"
    with assert_no_live_llm_calls():
        record(endpoint, ABC, refresh=refresh)
    assert texts(endpoint)[0] == f"reply {int(refresh)} to a"
    assert len(files(folder)) == 2


def test_a_journal_that_outlived_its_run_does_not_stand_in_for_a_later_refresh(endpoint, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "forget", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            record(endpoint, ABC)
    assert record(endpoint, ABC).calls == 0
    assert record(endpoint, ABC, refresh=True).calls == 3


def test_a_journal_that_cannot_be_read_is_an_error(stub, endpoint, folder):
    (folder / f".journal-{Recording(endpoint).source}.jsonl").mkdir(parents=True)
    with pytest.raises(StorageError, match="cannot be read"):
        record(endpoint, ABC)
    assert not stub.calls


def test_recorders_of_one_folder_take_turns(stub, endpoint):
    start = threading.Barrier(4)

    def recorder(_):
        start.wait()
        return record(endpoint, ABC).calls

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(recorder, range(4))) == [0, 0, 0, 3]
    assert len(stub.calls) == 3


def test_recording_inside_an_event_loop(endpoint):
    async def main():
        return record(endpoint, ABC)

    assert asyncio.run(main()).calls == 3


def test_the_workspace_keeps_servers_apart(stub, workspace):
    endpoint = stub.endpoint("openai")
    assert record(endpoint, ABC).folder.parent == workspace / "recordings"
    assert Recording(changed(endpoint, params={"top_p": 1})).folder == Recording(endpoint).folder
    assert Recording(changed(endpoint, base_url=f"{stub.url}/v2")).folder != Recording(endpoint).folder


def test_provenance(endpoint, folder):
    assert Recording(endpoint).provenance == {}
    record(endpoint, ABC)
    provenance = Recording(endpoint).provenance
    assert provenance["served_model"] == "stub-001"
    assert provenance["recorded_at"].endswith("Z")
    assert str(folder) not in str(provenance)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.write_bytes(table.read_bytes()[:-1]), "damaged or was edited"),
        (lambda table: table.unlink(), "cannot be read"),
        (lambda table: (table.parent / "manifest.json").unlink(), "no manifest.json"),
        (lambda table: (table.parent / "manifest.json").write_text("{"), "not JSON"),
        (lambda table: edit_manifest(table.parent, format_version=4), "Upgrade fairpipe"),
        (lambda table: edit_manifest(table.parent, recording={"file": "../x"}), "damaged"),
    ],
)
def test_a_damaged_recording_is_an_error_and_is_not_written_over(stub, endpoint, folder, damage, message):
    record(endpoint, ABC)
    digest = Recording(endpoint).digest
    damage(next(folder.glob("*.parquet")))
    for action in (replay, record):
        with pytest.raises(DataError, match=message):
            action(endpoint, ABC)
    with suppress(DataError):
        assert Recording(endpoint).digest != digest
    assert len(stub.calls) == 3


def test_a_folder_that_cannot_be_made_is_an_error(endpoint, folder):
    folder.write_text("a file")
    with pytest.raises(FairpipeError, match="not a folder"):
        record(endpoint, ABC)
    folder.unlink()
    folder.symlink_to("nowhere")
    with pytest.raises(StorageError, match="cannot be written"):
        record(endpoint, ABC)


@pytest.mark.parametrize("place", [".", "cache"])
def test_caveats(tmp_path, place):
    cache = tmp_path / "cache"
    cache.mkdir()
    assert caveat_for_cache_dir(cache) is None

    def caveat(text):
        (tmp_path / place / "manifest.json").write_text(text)
        return caveat_for_cache_dir(cache)

    assert caveat('{"illustrative": false, "caveat": "x"}') is None
    assert caveat('{"illustrative": true, "caveat": "x"}') == "x"
    assert "illustrative" in caveat('{"illustrative": true, "caveat": " "}')
    for bad in ("", "[]", '{"illustrative": "true"}', '{"illustrative": 1}', '{"illustrative": null}'):
        with pytest.raises(DataError, match=r"manifest\.json"):
            caveat(bad)


def haiku(folder):
    """The requests of a text cache and their files' bytes, by its own manifest."""
    prompts = json.loads((folder / "manifest.json").read_text())["prompts"]
    return {Request(p["prompt"]): (folder / "cache" / f"{p['cache_key']}.txt").read_bytes() for p in prompts}


@pytest.mark.parametrize("name", ["hiring", "hiring_illustrative", "hiring_one_per_group", "humanitarian"])
def test_text_caches_replay_byte_for_byte(shared_data, name):
    folder = shared_data / "haiku" / name
    endpoint, expected = Endpoint(**HAIKU, cache_dir=folder / "cache"), haiku(folder)
    endpoint = changed(endpoint, params=json.loads((folder / "manifest.json").read_text())["params"])
    assert [text.encode() for text in texts(endpoint, list(expected))] == list(expected.values())
    assert (caveat_for_cache_dir(endpoint.cache_dir) is not None) == (name == "hiring_illustrative")
    assert Recording(endpoint).provenance["format"] == "text"
    with pytest.raises(CacheMissError, match="repeat 1"):
        replay(endpoint, [Request(next(iter(expected)).prompt, 1)])
    with pytest.raises(CacheMissError, match="made with the params"):
        replay(changed(endpoint, params={}), list(expected))


def test_recording_into_a_text_cache_loses_nothing(shared_data, stub, tmp_path):
    folder = shutil.copytree(shared_data / "haiku" / "hiring_illustrative", tmp_path / "old")
    (folder / "cache").chmod(0o755)
    endpoint, old = Endpoint(**HAIKU, cache_dir=folder / "cache", base_url=stub.url), haiku(folder)
    caveat = caveat_for_cache_dir(endpoint.cache_dir)
    assert record(endpoint, [*old, *ABC]).calls == 3
    assert [text.encode() for text in texts(endpoint, list(old))] == list(old.values())
    first = next(iter(old))
    record(endpoint, [first], refresh=True)
    assert texts(endpoint, [first]) == [f"reply 0 to {first.prompt}"]
    assert haiku(folder) == old
    assert caveat_for_cache_dir(endpoint.cache_dir) == caveat


def test_response_cache(endpoint, folder):
    cache = ResponseCache(str(folder))
    key = cache.get_or_compute_key("openai", "stub", "é", {})
    assert (
        key
        == hashlib.sha256(rb'{"model":"stub","params":{},"prompt":"\u00e9","provider":"openai"}').hexdigest()
    )
    assert cache.get(key) is None
    digest = Recording(endpoint).digest
    cache.set(key, "one\r\ntwo\n")
    assert texts(endpoint, [Request("é")]) == ["one\r\ntwo\n"]
    assert Recording(endpoint).digest != digest
    with pytest.raises(FairpipeError, match="cannot name a file"):
        cache.set("../outside", "")


def test_replay_loads_nothing_heavy(endpoint):
    record(endpoint, ABC)
    script = f"""
import sys
from fairpipe.fairness.client.calls import Endpoint, Request, replay
replay(Endpoint.model_validate_json({endpoint.model_dump_json()!r}), [Request("a")])
assert not (loaded := sys.modules.keys() & {{"anthropic", "httpx2", "pandas", "torch"}}), loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)
