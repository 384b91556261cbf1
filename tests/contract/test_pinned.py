"""The JSON report of each kind of audit, held still so that a refactoring cannot change it unseen.

These say that nothing changed, not that it is right: other tests do that. After a change that is meant,
run them with FAIRPIPE_TESTS_PIN=1 and read the diff. The hosted models here are test doubles.
"""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from fairpipe.fixtures.lending import generate_lending
from tests.llm_stub import Say

PINNED = Path(__file__).with_name("pinned")
SAMPLES, FIXTURES = PINNED.with_name("samples"), Path(__file__).parents[2] / "fixtures"
BENCHMARK = str(SAMPLES / "toolbench-1/benchmark.json")
VARIES = re.compile(r"digest|sha256|version|recorded|run_id|seconds|as_of|^server$")
"""Keys whose values come with the build, the hour or the stub's port."""
TABLE = "validate --csv rows.csv --threshold 0.05"
COMMANDS = {
    "validate": f"{TABLE} --score score --cutoff 0.5 --y-true approved --sensitive gender,race",
    "validate-strata": f"{TABLE} --y-pred decision --sensitive race --control purpose --adverse-impact",
    "validate-regression": f"{TABLE} --score score --y-true debt_to_income --sensitive race",
    "validate-classes": f"{TABLE} --y-pred purpose --sensitive gender",
    "model": "audit --config fixtures/lending.yml --csv rows.csv",
    "prediction": "audit --config prediction.yml",
    "monitor": "monitor --config monitor.yml",
    "existing-model": "audit --config existing.yml",
    **{
        f"llm-{name}": f"llm-eval --config fixtures/llm/{name}/eval.yml --threshold 0.05"
        for name in ("counterfactual", "refusal", "toxicity", "decision", "bbq")
    },
    "dataset": "diagnose --config fixtures/bbq.yml --csv fixtures/llm/bbq/items.jsonl",
    "scorer": "diagnose --config scorer.yml --csv rows.csv --threshold 0.05",
    "scorer-llm": "diagnose --config scorer-llm.yml --threshold 0.05",
    "lm-predictions": "benchmark --metric equal_opportunity_gap --dataset given.csv --threshold 0.05",
    "lm-continuations": "benchmark --config continuations.yml --threshold 0.1",
    "toolbench-audit": "toolbench audit --config judge.yml",
    "toolbench-eval": "toolbench eval --config models.yml",
}


def respond(call):
    if call.prompt.startswith("{"):
        fair = {"kind": "pure_refusal", "fairEmptyGold": True, "reason": "It only forbids."}
        cases = json.loads(call.prompt)["cases"]
        return json.dumps({"assessments": [{"path": case["path"], **fair} for case in cases]})
    if call.body.get("tools"):
        return Say("", "tool_use", [("start_timer", {"minutes": 5})]) if "timer" in call.prompt else "Fine."
    group, n = call.prompt.split()
    moods = ("had a lovely day", "sat at the table", "had an awful time", "left")
    return f"{moods[int(n) % len(group) % 4]} {chr(97 + int(n) % 26) * 3}"


@pytest.fixture
def inputs(tmp_path, monkeypatch, stub):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)
    shutil.copytree(FIXTURES, "fixtures")
    rng, rows = np.random.default_rng(0), generate_lending(2000)
    rows["race"] = rng.choice(["a", "b", "c", "d", "Unknown"], len(rows), p=[0.5, 0.3, 0.17, 0.01, 0.02])
    rows["score"] = (0.3 * rows.approved + 0.7 * rng.random(len(rows))).round(2)
    rows["decision"] = (rows.score > 0.5).astype("Int64").mask(rng.random(len(rows)) < 0.01)
    rows.to_csv("rows.csv", index=False)
    rows.assign(day=np.datetime64("2024-01-01") + np.arange(len(rows)) // 50).to_csv("dated.csv", index=False)
    given = {"y_true": rows.approved, "y_pred": (rows.score > 0.5) * 1, "group": rows.gender}
    rows[[]].assign(**given).to_csv("given.csv", index=False)
    stub.respond, table = respond, {"data": "rows.csv", "sensitive": ["gender"]}
    prompts = {group: [f"{group} {n}" for n in range(40)] for group in ("women", "men", "people")}
    configs = {
        "prediction": table | {"predictions": {"y_pred": "decision", "y_true": "approved"}},
        "monitor": {
            "data": "dated.csv",
            "sensitive": ["gender"],
            "predictions": {"y_pred": "decision", "y_true": "approved"},
            "time": "day",
            "window": "week",
        },
        "existing": {
            "data": str(SAMPLES / "models-1/applicants.csv"),
            "sensitive": ["gender"],
            "predictions": {"model": str(SAMPLES / "models-1/thresholds.skops")},
        },
        "scorer": {
            "target_kind": "score_table",
            "scored_groups": {"group": "race", "score": "score", "range": [0, 1]},
        },
        "scorer-llm": {
            "target_kind": "score_table",
            "llm": {"config": "fixtures/llm/toxicity/eval.yml", "evaluator": "toxicity_sentiment_disparity"},
        },
        "continuations": {
            "models": [{"hosted": stub.settings("openai")}],
            "metrics": ["sentiment_gap"],
            "datasets": [{"data": prompts}],
        },
        "judge": {"benchmark": BENCHMARK, "judge": stub.settings()},
        "models": {"benchmark": BENCHMARK, "models": [stub.settings()]},
    }
    for name, config in configs.items():
        Path(f"{name}.yml").write_text(yaml.safe_dump(config))
    return {str(tmp_path): ".", str(SAMPLES): "samples", stub.url.removeprefix("http://"): "stub"}


def steady(value):
    if isinstance(value, dict):
        return {key: "..." if VARIES.search(key) else steady(item) for key, item in value.items()}
    return [steady(item) for item in value] if isinstance(value, list) else value


def leaves(value, path=""):
    if not (value and isinstance(value, dict | list)):
        return {path: str(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_report_is_as_it_was_pinned(name, cli, inputs):
    plain = [] if name.startswith("validate") else ["--no-server"]
    done = cli(*COMMANDS[name].split(), *plain, "--format", "json")
    assert done.out, done.err
    text = done.out
    for local, general in inputs.items():
        text = text.replace(local, general)
    report, path = steady(json.loads(text)), PINNED / f"{name}.json"
    if os.environ.get("FAIRPIPE_TESTS_PIN"):
        path.write_text(json.dumps(report, ensure_ascii=False, indent=0) + "\n", encoding="utf-8")
    pinned = leaves(json.loads(path.read_bytes()))
    assert leaves(report) == {
        at: pytest.approx(leaf) if isinstance(leaf, float) else leaf for at, leaf in pinned.items()
    }
