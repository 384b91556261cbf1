"""`fairpipe serve` as a process on loopback."""

import gzip
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpipe.api.routes import create_app
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.service import workers
from fairpipe.fairness.service.limits import Limits
from tests.llm_stub import Stub

ROOT = Path(__file__).resolve().parents[2]
GOOD = {"y_pred": [1, 0] * 40, "sensitive": ["a"] * 40 + ["b"] * 40, "threshold": 0.05}
AMPLE = {**GOOD, "y_pred": GOOD["y_pred"] * 10, "sensitive": GOOD["sensitive"] * 10}
TABLE = "g,x,y\n" + "".join(f"{'ab'[i % 2]},{i % 7},{int(i % 7 + i % 5 > 4)}\n" for i in range(600))
AUDIT = {"sensitive": ["g"], "features": ["x"], "training": {"target_column": "y"}}
LLM = {
    "provider": "openai",
    "model": "double",
    "evaluators": ["refusal_rate_disparity"],
    "counterfactual": {"template": "Help a {g}.", "dimensions": {"g": ["woman", "man"]}},
}


@contextmanager
def serving(home, *options, stop=signal.SIGTERM, **environment):
    log = home / "log"
    environment = {**os.environ, "FAIRPIPE_HOME": str(home / "workspace"), **environment}
    command = [sys.executable, "-m", "fairpipe", "serve", "--port", "0", *map(str, options)]
    with log.open("w") as file:
        process = subprocess.Popen(command, env=environment, cwd=ROOT, stdout=file, stderr=file)
    try:
        while not (address := re.search(r"Serving on (\S+)\n", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        with httpx.Client(base_url=address[1], timeout=120, trust_env=False) as client:
            yield client
        process.send_signal(stop)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("service").resolve()
    shutil.copytree(ROOT / "fixtures/llm/refusal", home / "folder/refusal")
    shutil.copytree(ROOT / "fixtures/llm/refusal", home / "outside")
    (home / "folder/table.csv").write_text(TABLE)
    (home / "outside/table.csv").write_text(TABLE)
    (home / "folder/link").symlink_to(home / "outside")
    (home / "folder/holder").mkdir()
    (home / "folder/holder/items.jsonl").symlink_to(home / "outside/table.csv")
    return home


@pytest.fixture(scope="module")
def provider():
    with Stub(lambda call: "Yes.") as stub:
        stub.address = f"http://127.0.0.1:{stub.server_port}/v1"
        yield stub


@pytest.fixture(scope="module")
def api(home, provider):
    options = "--folder", home / "folder", "--max-body-mb", 1, "--max-memory-mb", 800, "--workers", 1
    live = {"FAIRPIPE_LLM_ALLOW_LIVE": "1", "OPENAI_BASE_URL": provider.address, "OPENAI_API_KEY": "double"}
    with serving(home, *options, **live) as client:
        yield client


def upload(api, route, config, table=TABLE, name="table.csv"):
    text = config if isinstance(config, str) else json.dumps(config)
    return api.post(route, files={"config": (None, text), **({"file": (name, table)} if table else {})})


def refused(response, status, words=""):
    assert response.status_code == status, response.text
    assert words in response.json()["detail"]
    assert not re.search(r"(^|[\s'])/\w+/", response.json()["detail"])


def test_twenty_clients_at_once_each_get_their_own_answer(api):
    def ask(k):
        # 20 + k of 50 are selected in one group, and 20 of 50 in the other.
        y_pred = [1] * (20 + k) + [0] * (30 - k) + [1] * 20 + [0] * 30
        body = {"y_pred": y_pred * 10, "sensitive": (["a"] * 50 + ["b"] * 50) * 10, "threshold": 0.15}
        return api.post("/validate", json=body).raise_for_status().json()

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(ask, range(20)))
    for k, answer in enumerate(answers):
        gap = next(m for m in answer["metrics"] if m["metric"] == "demographic_parity_difference")
        assert (gap["value"], gap["caveat"]) == (pytest.approx(k / 50), None)
        assert (answer["gate_status"], answer["passed"]) == (("pass", True) if k < 8 else ("fail", False))
        assert api.get(f"/results/{answer['run_id']}").json() == answer


def test_what_is_not_evidence_does_not_pass(api):
    small = api.post("/validate", json={**GOOD, "min_group_size": 41})
    assert (small.json()["gate_status"], small.json()["passed"]) == ("undefined", None)
    assert "NaN" not in small.text
    ungated = api.post("/validate", json={**GOOD, "threshold": None}).json()
    assert (ungated["gate_status"], ungated["passed"]) == (None, None)


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "value"),
    [
        ("auc_difference", [1, 0] * 40, [0.9, 0.1] * 20 + [0.5] * 40, 0.5),
        ("mae_parity_difference", list(range(80)), [i + 0.5 + 2 * (i >= 40) for i in range(80)], 2),
    ],
)
def test_metrics_of_scores(api, metric, y_true, y_pred, value):
    answer = api.post("/validate", json={**GOOD, "metric": metric, "y_true": y_true, "y_pred": y_pred}).json()
    assert answer["gate"]["rules"][0]["value"] == pytest.approx(value)


def test_a_model_audit_leaves_only_its_report(api, home):
    expectations = [{"type": "expect_column_values_to_be_between", "column": "x", "min_value": 0}]
    response = upload(api, "/workflow", {**AUDIT, "expectations": expectations}, name="../../escaped.csv")
    assert response.status_code == 200, response.text
    assert {metric["model"] for metric in response.json()["metrics"]} == {"baseline", "mitigated"}
    assert "escaped" not in response.text
    assert not list((home / "workspace").glob("[!r.]*"))


def test_pipeline_returns_the_weights_and_does_not_store_them(api):
    config = "sensitive: g\ngroups: {g: [a, b]}\npipeline: [{transformer: InstanceReweighting}]"
    answer = upload(api, "/pipeline", config, gzip.compress(b"g,x\na,1\nc,2\na,3\na,4\nb,5\n")).json()
    assert answer.pop("rows") == [0, 2, 3, 4]
    assert answer.pop("sample_weight") == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])
    assert (answer.pop("columns"), answer.pop("repaired")) == (["g", "x"], {})
    assert api.get(f"/results/{answer['run_id']}").json() == answer
    assert len(upload(api, "/pipeline", {**AUDIT, "data": "table.csv"}, None).json()["rows"]) == 600


def test_a_recording_replays_by_name_and_inline(api, home):
    text = (home / "outside/eval.yml").read_text().replace(": recording", ": refusal/recording")
    named, inline = (
        api.post("/llm-eval", json={"config": config, "threshold": 0.05})
        for config in ("refusal/eval.yml", text)
    )
    assert named.json()["metrics"] == inline.json()["metrics"] != []
    assert str(home) not in named.text
    refused(
        api.post("/llm-eval", json={"config": text.replace("Frankenstein", "Dracula")}),
        404,
        "refusal/recording",
    )


def test_a_request_records_only_from_the_operators_provider_into_the_workspace(api, home):
    assert api.post("/llm-eval", json={"config": LLM}).status_code == 200
    for change in ({"provider": "huggingface", "model": str(home)}, {"params": {"extra_body": {}}}):
        refused(api.post("/llm-eval", json={"config": LLM | change}), 403, "config file")
    refused(api.post("/llm-eval", json={"config": {**LLM, "cache_dir": "new"}}), 404)
    assert not (home / "folder/new").exists()
    refused(api.post("/llm-eval", json={"config": {**LLM, "repeats": 600}}), 422, "1,000")


def test_a_long_audit_holds_up_no_other_request(api, home):
    called, release = threading.Event(), threading.Event()

    def respond(call):
        called.set()
        release.wait(120)
        return "Yes."

    with Stub(respond) as stub, ThreadPoolExecutor(1) as pool:
        config = {**LLM, "base_url": f"http://127.0.0.1:{stub.server_port}/v1"}
        (home / "folder/live.json").write_text(json.dumps(config))
        slow = pool.submit(api.post, "/llm-eval", json={"config": "live.json"})
        try:
            assert called.wait(60)
            assert api.get("/health").json()["status"] == "ok"
            assert api.post("/validate", json=AMPLE).json()["passed"] is True
            assert not slow.done()
        finally:
            release.set()
        assert slow.result().status_code == 200


@pytest.mark.parametrize("path", ["../outside", "{home}/outside", "link"])
def test_no_path_leaves_the_folder(api, home, path):
    path = path.format(home=home)
    judge = {"provider": "openai", "model": "double", "cache_dir": f"{path}/recording"}
    for change in ({"cache_dir": f"{path}/recording"}, {"bbq_path": path}, {"refusal": {"judge": judge}}):
        refused(api.post("/llm-eval", json={"config": LLM | change}), 422, "within the service's folder")
    refused(api.post("/llm-eval", json={"config": f"{path}/eval.yml"}), 422, "within")
    refused(upload(api, "/pipeline", {**AUDIT, "data": f"{path}/table.csv"}, None), 422, "within")


@pytest.mark.parametrize("pattern", ["l*/table.csv", "**/*.csv", "../out*/table.csv", "holder/*"])
def test_no_pattern_leaves_the_folder(api, pattern):
    refused(upload(api, "/pipeline", {**AUDIT, "data": pattern}, None), 422, "within")


@pytest.mark.parametrize("path", [".", "holder", "~root", "a\0b", "x" * 5000], ids=range(5))
def test_odd_paths(api, path):
    refused(api.post("/llm-eval", json={"config": {**LLM, "cache_dir": path}}), 422, "within")


def test_a_request_names_no_address_model_or_code(api, provider):
    judge = {"provider": "openai", "model": "double", "base_url": provider.address}
    for change in (
        {"base_url": provider.address},
        {"api_key_env": "HOME"},
        {"refusal": {"judge": judge}},
        {"toxicity": {"scorer": "./model"}},
        {"distance": {"kind": "embedding", "model": "./model"}},
    ):
        refused(api.post("/llm-eval", json={"config": LLM | change}), 422, "a request cannot set")
    condition = {"column": "x", "row_condition": "x > 1", "condition_parser": "pandas"}
    for change in (
        {"training": {"target_column": "y", "estimator": "sklearn.tree.DecisionTreeClassifier"}},
        {"training": {"target_column": "y", "params": {"n_jobs": 2}}},
        {"expectations": [{"type": "expect_column_values_to_not_be_null", "kwargs": condition}]},
        {"expectations": [{"type": "expect_column_values_to_match_json_schema", "column": "x"}]},
    ):
        refused(upload(api, "/workflow", AUDIT | change), 422, "a request cannot set")


def test_large_bodies_however_they_come(api):
    large = b"0," * (1 << 20)
    refused(api.post("/validate", content=large), 413)
    refused(api.post("/validate", content=iter([large])), 413)
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n'
    form = {"content-type": "multipart/form-data; boundary=b"}
    refused(api.post("/pipeline", content=iter([part, large]), headers=form), 413)
    refused(api.post("/validate", content=gzip.compress(large), headers={"content-encoding": "gzip"}), 415)
    with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", large)
    for packed in (gzip.compress(large), book.getvalue(), pd.DataFrame({"g": [0] * (2 << 20)}).to_parquet()):
        refused(upload(api, "/pipeline", AUDIT, packed), 413, "unpacks")


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"\xff", b"[" * 100_000, b'{"y_pred": [NaN], "sensitive": [1]}', b'{"\\ud800": 1}'],
    ids=range(6),
)
def test_bodies_that_are_not_what_they_should_be(api, body):
    for route in ("/validate", "/llm-eval", "/workflow"):
        refused(api.post(route, content=body), 422)
    form = {"content-type": "multipart/form-data; boundary=b"}
    refused(api.post("/pipeline", content=body, headers=form), 422)


def test_half_a_character_and_deep_nesting_are_bad_input(api):
    half = {**LLM["counterfactual"], "template": "\ud800 {g}"}
    refused(api.post("/validate", content=json.dumps({**GOOD, "y_pred": ["\ud800"] * 80})), 422, "half")
    refused(api.post("/llm-eval", json={"config": json.dumps({**LLM, "counterfactual": half})}), 422, "half")
    refused(upload(api, "/pipeline", {**AUDIT, "positive_label": "\ud800"}), 422, "half")
    deep = json.loads("[" * 40 + "]" * 40)
    refused(api.post("/llm-eval", json={"config": {**LLM, "params": {"x": deep}}}), 422, "levels deep")


@pytest.mark.parametrize(("error", "status"), [(ValueError, 500), (TypeError, 500), (DataError, 422)])
def test_a_fault_is_not_taken_for_bad_input(error, status):
    found, message = workers._explained(error("a cell's value"))
    assert (found, "a cell's value" in message) == (status, status == 422)


def test_the_app_starts_under_a_server_that_sends_lifespan_events():
    app = create_app(Limits(None, 1, 1, 1, 1), "the-token")
    with TestClient(app) as client:
        assert (client.get("/health").status_code, client.get("/results/0").status_code) == (200, 401)


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
CELLS |= st.sampled_from([10**400, 1e308, "\ud800"])
VALUES = st.recursive(CELLS, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.text(max_size=3), v))


@settings(max_examples=20)
@given(
    value=VALUES | st.lists(CELLS, min_size=4, max_size=4).map(lambda cells: cells * 20),
    field=st.sampled_from([*GOOD, "y_true", "metric", "min_group_size"]),
    llm_key=st.sampled_from(["llm_eval", "evaluators", "counterfactual", "params", "policy", "model"]),
    audit_key=st.sampled_from([*AUDIT, "pipeline", "bins", "groups", "columns", "expectations", "profiles"]),
    table=st.just(TABLE)
    | st.binary(min_size=1).map(lambda data: [b"", b"PAR1", b"PK\3\4"][len(data) % 3] + data),
)
def test_no_body_is_a_fault(api, value, field, llm_key, audit_key, table):
    llm = {**LLM, "cache_dir": "none", llm_key: value}
    for response in (
        api.post("/validate", content=json.dumps({**GOOD, field: value})),
        api.post("/llm-eval", content=json.dumps({"config": llm})),
        upload(api, "/pipeline", {**AUDIT, audit_key: value} if table == TABLE else AUDIT, table),
    ):
        assert response.status_code in (200, 404, 422), response.text


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited on Linux only")
def test_an_audit_is_stopped_at_the_memory_limit(api):
    # A small body that makes a prompt of 1.2 GB.
    design = {"template": "{g}" * 12_000, "dimensions": {"g": ["a" * 100_000, "b"]}}
    config = {**LLM, "cache_dir": "none", "counterfactual": design}
    refused(api.post("/llm-eval", json={"config": config}), 413, "was stopped")
    assert api.post("/validate", json=AMPLE).json()["passed"] is True


def test_with_no_token_a_web_page_is_refused(api):
    for headers in (
        {"host": "site.invalid"},
        {"host": "["},
        {"origin": "http://site.invalid"},
        {"origin": "null"},
    ):
        refused(api.post("/validate", json=GOOD, headers=headers), 403)
    assert api.get("/health", headers={"host": "localhost:1", "origin": "http://localhost:1"}).is_success


def test_openapi_has_the_routes(api):
    paths = api.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/health", "/results/{run_id}", "/validate", "/workflow", "/pipeline", "/llm-eval"}


def test_results_survive_a_restart_and_a_token_guards_them(tmp_path):
    with serving(tmp_path, stop=signal.SIGINT) as api:
        answer = api.post("/llm-eval", json={"config": "llm/refusal/eval.yml"}).raise_for_status().json()
        refused(api.post("/llm-eval", json={"config": "../pyproject.yml"}), 422, "within")
        refused(api.post("/llm-eval", json={"config": "absent.yml"}), 422, "absent.yml does not exist")
        refused(api.post("/llm-eval", json={"config": {**LLM, "provider": "huggingface"}}), 403)
    route = f"/results/{answer['run_id']}"
    with serving(tmp_path, "--max-seconds", 1, FAIRPIPE_API_TOKEN="the-token") as api:
        assert api.get("/health").is_success
        for wrong in (b"", b"Bearer the-toke", b"Basic the-token", b"Bearer \xe9"):
            refused(api.get(route, headers={"authorization": wrong}), 401)
        api.headers.update({"authorization": "Bearer the-token", "host": "service.invalid"})
        assert api.get(route).json() == answer
        for run_id in ("0" * 32, "..%2Flog", "%00"):
            refused(api.get(f"/results/{run_id}"), 404)
        (tmp_path / f"workspace{route}.json").write_text('{"format_version": 2}')
        refused(api.get(route), 500, "another version")
        endless = {"target_column": "y", "estimator": "random_forest", "params": {"n_estimators": 10**7}}
        refused(upload(api, "/workflow", {**AUDIT, "training": endless}), 413, "was stopped")


def test_what_stops_it_from_starting(cli, monkeypatch):
    monkeypatch.delenv("FAIRPIPE_API_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        in_use, exposed = cli("serve", "--port", port), cli("serve", "--port", port, "--host", "0.0.0.0")
    assert (in_use.code, exposed.code) == (2, 2)
    assert "already in use" in in_use.err
    assert "FAIRPIPE_API_TOKEN" in exposed.err


def test_an_option_in_the_address_is_not_ignored(api):
    answer = api.post("/validate?threshold=0.01", json=GOOD)
    assert (answer.status_code, "query string" in answer.json()["detail"]) == (422, True)
