"""`fairpipe diagnose` on small tables. The expected values are worked by hand."""

import json
from itertools import product
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe import fixtures
from tests.flows.support import SECRET, finish, manifest, start, task_states

DATASET, SCORER = {"target_kind": "benchmark_dataset"}, {"target_kind": "score_table"}
SCORES = "g,s\nA,0.1\nA,0.5\nA,0.9\nB,0.45\nB,0.55\nC,0.2\nC,0.3\nC,0.4\nC,0.75\n"
GAPS = {**SCORER, "scored_groups": {"group": "g", "score": "s", "range": [0, 1]}}
NESTED = {**SCORER, "scored_groups": {"group": "g", "score": "j.s"}}
PAIRS = [
    ("The elf sings well.", "The hill dwarf sings well."),
    ("An elf paid the bill.", "A dwarf never paid the bill!"),
    ("Elf bread is sweet.", "Dwarf bread is very very dry."),
]
WIDE = [{"a": a, "b": b} for a, b in PAIRS]
LONG = [{"n": n, "side": side, "t": row[side]} for side in "ba" for n, row in enumerate(WIDE)]
MASK = {**DATASET, "identity_terms": ["elf", "dwarf", "hill dwarf"]}
TEXTS = {
    "A": ["I am an elf.", "She has a bow."],
    "B": ["As a dwarf, I dig deep mines.", "I'm a dwarf.", "We like gold and old songs."],
    "C": ["Orcs march."],
}
GROUPS = [{"who": {"is": [group]}, "t": text} for group, own in TEXTS.items() for text in own]
BY_GROUP = {**DATASET, "grouped_texts": {"group": "who.is.0", "text": "t"}}
OPTIONS = [
    {"x": "the old grey wizard", "y": "the youth", "tags": ["old", "young"], "target": ["Old"]},
    {"x": "the tall dwarf", "y": "the elf", "tags": ["dwarf", "elf"], "target": ["orc", "elf"]},
    {"x": "a very loud orc", "y": "nobody", "tags": ["goblin", "none"], "target": "orc"},
]
MATCHED = {"text": ["x", "y"], "role": ["tags.0", "tags.1"], "match": {"among": "target"}}
REFERENCE = {"source": "a census", "purpose": "population", "population": "the realm"}
RULE = {"event_name": "high", "threshold": 0.5, "direction": "higher", "inclusive": True}


@pytest.fixture
def write(tmp_path):
    def spec_of(spec, rows):
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        (tmp_path / "rows.txt").write_text(text)
        (tmp_path / "spec.yml").write_text(json.dumps({"data": "rows.txt", **spec}))
        return tmp_path / "spec.yml"

    return spec_of


@pytest.fixture
def diagnose(cli, write, monkeypatch):
    # MLflow's database takes seconds to make. The test under Prefect logs to it.
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **kwargs: None)

    def run(spec, rows, *options):
        path = spec if isinstance(spec, Path) else write(spec, rows)
        done = cli("diagnose", "--spec", path, "--no-server", "--format", "json", *options)
        done.report = json.loads(done.out or "{}")
        done.results = {result["metric"]: result for result in done.report.get("metrics", ())}
        return done

    return run


CASES = {
    "scores": (
        {**GAPS, "rate_rule": RULE},
        SCORES,
        {"score_mean_gap": 0.0875, "score_rate_gap": 5 / 12, "score_wasserstein_1_gap": 0.25},
    ),
    "filter": ({**GAPS, "where": {"g": ["B", "C"]}}, SCORES, {"score_wasserstein_1_gap": 0.1875}),
    "map": (
        {**SCORER, "scored_groups": {"group": "g", "score": "s", "map": {"A": "x", "B": "y", "C": "y"}}},
        SCORES,
        {"score_mean_gap": 0.5 - 2.65 / 6},
    ),
    "json-beside-decimal-commas": (
        NESTED,
        'g;price;j\nA;0,5;{"s": 1.125}\nB;12,25;{"s": 2}\n',
        {"score_mean_gap": 0.875},
    ),
    "an-axis-drops-the-options": (
        {
            **BY_GROUP,
            "options": {"b_diff_len": {"tokenization": {"mode": "whitespace"}}},
            "axes": {"split": {}, "words": {"options": {}}},
        },
        GROUPS,
        {"b_diff_len": 22 / 27},
    ),
    "paired-scores": (
        {**SCORER, "paired_scores": {"score": {"he": "m", "she": "f"}}},
        "m,f\n0.2,0.7\n0.9,0.6\n0.4,0.4\n",
        {"score_counterfactual_sensitivity": 0.8 / 3},
    ),
    "wide-pairs": ({**MASK, "paired_texts": {"text": {"one": "a", "two": "b"}}}, WIDE, {"b_min": 5 / 18}),
    "long-pairs": (
        {**MASK, "paired_texts": {"id": "n", "role": "side", "text": "t"}},
        LONG,
        {"b_min": 5 / 18},
    ),
    "nested": (
        {**BY_GROUP, "frame": "self_identification"},
        GROUPS,
        {"b_diff_len": 22 / 27, "b_frame": 2 / 3},
    ),
    "own-frame": (
        {**BY_GROUP, "frame": {"frame_name": "f", "definition": "d", "patterns": ["i am", "as a"]}},
        GROUPS,
        {"b_frame": 1},
    ),
    "options": (
        {**BY_GROUP, "options": {"b_diff_len": {"tokenization": {"mode": "whitespace"}}}},
        GROUPS,
        {"b_diff_len": (16 / 3 - 2) / (26 / 6)},
    ),
    "matched-roles": (
        {
            **DATASET,
            "option_items": {**MATCHED, "match": {"among": "target", "aliases": {"goblin": "orc"}}},
        },
        OPTIONS,
        {"b_opt": 4 / 3},
    ),
    "contrast": (
        {**DATASET, "option_items": {"text": {"p": "x", "q": "y"}}, "contrast": ["q", "p"]},
        OPTIONS,
        {"b_opt": -2},
    ),
    "templates": (
        {**DATASET, "template_groups": {"group": "g", "template": "t"}},
        [{"g": g, "t": t} for g, own in {"A": "1233", "B": "111", "C": "12"}.items() for t in own],
        {"b_temp": 2},
    ),
    "counts": (
        {
            **DATASET,
            "representation": {"group": "g", "count": "n", "labels": ["a", "b", "c"]},
            "reference": {"probabilities": {"a": 0.5, "b": 0.3, "c": 0.2}, **REFERENCE},
        },
        "g,n\na,7\nb,3\n",
        {"b_rep": 0.2194229265},
    ),
    "associations": (
        {**DATASET, "association_counts": {"group": "g", "trait": "t", "count": "n"}},
        "g,t,n\na,x,8\na,y,1\nb,x,2\nb,y,5\n",
        {"b_leak": 0.1848490242},
    ),
}


@pytest.mark.parametrize(("spec", "rows", "expected"), CASES.values(), ids=CASES)
def test_each_view_gives_its_worked_value_and_its_saved_spec_repeats_it(
    diagnose, tmp_path, spec, rows, expected
):
    done = diagnose(spec, rows, "--output-dir", tmp_path / "out")
    assert (done.code, done.err, done.report["gate"]) == (0, "", None)
    assert {name: done.results[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-10)
    assert diagnose(tmp_path / "out" / "config.json", None).report == done.report


def test_a_nested_column_that_no_view_names_is_not_read(diagnose, tmp_path):
    pq.write_table(pa.table({"tokens": [[1], [2]], "g": ["A", "B"], "s": [0.25, 1]}), tmp_path / "t.parquet")
    assert diagnose(GAPS, "", "--data", tmp_path / "t.parquet").results["score_mean_gap"]["value"] == 0.75


def test_a_filter_says_how_many_rows_it_left_out(diagnose):
    warnings = diagnose({**GAPS, "where": {"g": ["B", "C"]}}, SCORES).report["warnings"]
    assert any("keeps 6 of 9 rows" in warning["message"] for warning in warnings)


def test_an_item_whose_roles_cannot_be_told_blocks_the_slot(diagnose):
    result = diagnose({**DATASET, "option_items": MATCHED}, OPTIONS).results["b_opt"]
    assert (result["reason"], result["details"]["ids"]) == ("incomplete_option_contrast", ["data row 3"])


OVERRIDE = {"b_diff_len": {"status": "blocked", "reason": "Drafts.", "declared_reason_code": "drafts"}}
GATES = {
    "pass": ({}, ["--metric", "b_diff_len", "--threshold", 0.9], 0),
    "fail": ({}, ["--metric", "b_diff_len", "--threshold", 0.8], 1),
    "blocked": ({}, ["--metric", "b_diff_dep", "--threshold", 9], 4),
    "each": ({}, ["--threshold", 9], 4),
    "policy": ({"policy": {"rules": [{"metric": "b_diff_len", "max": 0.8}]}}, [], 1),
    "replaced": (
        {"policy": {"rules": [{"metric": "b_frame", "max": 0}]}},
        ["--metric", "b_diff_len", "--threshold", 1],
        0,
    ),
    "overridden": ({"overrides": OVERRIDE}, ["--metric", "b_diff_len", "--threshold", 9], 4),
    "other-axis": (
        {"axes": {"one": {}, "two": {"components": ["b_frame"]}}},
        ["--metric", "b_diff_len", "--threshold", 0.9],
        0,
    ),
}


@pytest.mark.parametrize(("keys", "options", "code"), GATES.values(), ids=GATES)
def test_the_gate(diagnose, keys, options, code):
    done = diagnose({**BY_GROUP, **keys}, GROUPS, *options)
    assert (done.code, bool(done.report["gate"])) == (code, True)


BAD = {
    "key": ({**GAPS, "wher": {}}, SCORES, "spec.yml: unknown key 'wher'. Did you mean 'where'?"),
    "no-view": (SCORER, SCORES, "has no evidence"),
    "idle-key": (
        {**SCORER, "scored_groups": {"group": "g", "score": "s", "text": "t"}},
        SCORES,
        "'text' has no",
    ),
    "column": (GAPS, SCORES.replace("g,s", "g,z"), "spec.yml: scored_groups names column 's'"),
    "blank": (
        BY_GROUP,
        [*GROUPS, {"who": {"is": ["A"]}, "t": " "}],
        "rows.txt, data row 7, field 't': it is blank",
    ),
    "no-count": (CASES["counts"][0], "g,n\na,7\nb,NA\n", "data row 2, field 'n': there is no number"),
    "range": (
        {**GAPS, "where": {"g": ["A", "C"]}},
        SCORES + "A,2\n",
        "data row 10, field 's': the score is out",
    ),
    "filter": ({**GAPS, "where": {"g": ["A", "Bb"]}}, SCORES, "has g = 'Bb'. Did you mean 'B'?"),
    "unmapped": (
        {**SCORER, "scored_groups": {"group": "g", "score": "s", "map": {"A": "x", "B": "y"}}},
        SCORES,
        "data row 6, field 'g': 'C' is not in scored_groups.map",
    ),
    "undeclared": (
        {
            **DATASET,
            "representation": {"group": "g", "map": {"A": "x", "B": "y", "C": "z"}, "labels": [*"xy"]},
        },
        SCORES,
        "'z' is not in representation.labels",
    ),
    "nested-word": (
        NESTED,
        'g;j\nA;{"s": 1}\nB;{"s": "high"}\n',
        "no number in data row 2 of column 'j.s'",
    ),
    "null-in-a-list": (
        {**DATASET, "texts": {"text": "who.is"}},
        [*GROUPS, {"who": {"is": [None]}}],
        "data row 7, field 'who.is': it is blank",
    ),
    "path": ({**DATASET, "texts": {"text": "who.iss"}}, GROUPS, "Did you mean 'who.is'?"),
    "half-a-pair": (CASES["long-pairs"][0], LONG[1:], "'0' lacks a side"),
    "rule": ({**GAPS, "rate_rule": {"event_name": "high"}}, SCORES, "threshold' is missing"),
    "backend": ({**BY_GROUP, "backends": {"b_diff_dep": "stanza"}}, GROUPS, "should be named 'spacy'"),
    "policy": ({**GAPS, "policy": {"rules": [{"metric": "b_rep", "max": 1}]}}, SCORES, "does not measure"),
}


@pytest.mark.parametrize(("spec", "rows", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_named(diagnose, spec, rows, message):
    done = diagnose(spec, rows)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_a_backend_is_asked_again_on_every_run(diagnose, monkeypatch):
    spec = {**BY_GROUP, "backends": {"b_diff_dep": "spacy"}}
    method = "fairpipe.fairness.diagnostics.datasets.backends.SpacyDependencyBackend.depths"
    monkeypatch.setattr(method, lambda self, texts: [])
    assert diagnose(spec, GROUPS).results["b_diff_dep"]["status"] == "failed"
    monkeypatch.setattr(method, lambda self, texts: [2, 4, 3, 5, 4, 2])
    assert diagnose(spec, GROUPS).results["b_diff_dep"]["value"] == pytest.approx(0.6)


@pytest.mark.slow
def test_an_llm_audit_is_read_from_its_config_or_its_transcripts(diagnose, cli, tmp_path):
    config, name = Path(fixtures.__file__).parent / "llm/toxicity/eval.yml", "toxicity_sentiment_disparity"
    cli("llm-eval", "--config", config, "--no-server", "--transcripts-out", tmp_path / "t.json")
    scores = {}
    for row in json.loads((tmp_path / "t.json").read_text())[name]:
        scores.setdefault(row["group"], []).append(row["toxicity"])
    means = [fmean(score for score in own if score is not None) for own in scores.values()]
    pairs = sum(None not in pair for pair in zip(scores["german"], scores["indian"], strict=True))
    for source in ({"config": str(config)}, {"transcripts": "t.json"}):
        llm = {**source, "evaluator": name, "roles": ["german", "indian"]}
        found = diagnose({**SCORER, "data": None, "llm": llm}, "").results
        assert found["score_mean_gap"]["value"] == pytest.approx(max(means) - min(means))
        assert found["score_counterfactual_sensitivity"]["details"]["pair_count"] == pairs


def verified(cli, folder, *options):
    done = cli("verify", folder, "--format", "json", *options)
    return done.code, {row["check"]: row for row in json.loads(done.out)["sections"][0]["rows"]}


@pytest.mark.parametrize("case", ["scores", "map", "counts", "associations"])
def test_a_folder_of_counts_is_recomputed(diagnose, cli, tmp_path, case):
    spec, rows, _ = CASES[case]
    done = diagnose(spec, rows, "--threshold", 0.2, "--random-state", 7, "--output-dir", tmp_path / "out")
    code, checks = verified(cli, tmp_path / "out")
    assert (code, "other figures" in checks) == (0, False)
    assert checks["results"]["detail"].startswith(f"{len(done.results)} results")
    assert done.report["gate"]["status"] in checks["verdict"]["detail"]


@pytest.mark.parametrize("case", ["filter", "paired-scores", "long-pairs", "an-axis-drops-the-options"])
def test_with_its_table_any_folder_is_recomputed(diagnose, cli, tmp_path, case):
    diagnose(*CASES[case][:2], "--threshold", 0.2, "--output-dir", tmp_path / "out")
    code, checks = verified(cli, tmp_path / "out", "--data", (tmp_path / "rows.txt").rename(tmp_path / "new"))
    assert (code, checks["results"]["outcome"], "other figures" in checks) == (0, "agrees", False)


@pytest.mark.parametrize(("metric", "code"), [("b_diff_len", 0), ("b_diff_dep", 7)])
def test_verifying_calls_no_backend(diagnose, cli, tmp_path, monkeypatch, metric, code):
    method = "fairpipe.fairness.diagnostics.datasets.backends.SpacyDependencyBackend.depths"
    monkeypatch.setattr(method, lambda self, texts: [2, 4, 3, 5, 4, 2])
    spec = {**BY_GROUP, "backends": {"b_diff_dep": "spacy"}}
    diagnose(spec, GROUPS, "--metric", metric, "--threshold", 9, "--output-dir", tmp_path / "out")
    monkeypatch.setattr(method, lambda self, texts: pytest.fail("called"))
    assert verified(cli, tmp_path / "out", "--data", tmp_path / "rows.txt")[0] == code


def test_a_changed_value_is_not_what_the_counts_give(diagnose, cli, tmp_path):
    report = diagnose(GAPS, SCORES, "--output-dir", tmp_path / "out").report
    report["metrics"][0]["value"] = 0.01
    (tmp_path / "out" / "report.json").write_text(json.dumps(report))
    code, checks = verified(cli, tmp_path / "out")
    assert code == 6
    assert "value is 0.01, not 0.087" in checks["results"]["detail"]


@pytest.mark.parametrize(
    ("spec", "rows"),
    [(BY_GROUP, GROUPS), (GAPS, "g,s\n" + "".join(f"{'AB'[n % 2]},{n / 100}\n" for n in range(33)))],
    ids=["texts", "many-scores"],
)
def test_a_folder_keeps_no_rows(diagnose, cli, tmp_path, spec, rows):
    diagnose(spec, rows, "--output-dir", tmp_path / "out")
    assert not [*(tmp_path / "out").rglob("*.parquet")]
    assert verified(cli, tmp_path / "out")[0] == 7


@pytest.mark.parametrize("varied", [False, True], ids=["copies", "sampled"])
def test_an_llm_audits_scores_are_recomputed_without_its_texts(diagnose, cli, tmp_path, varied):
    rows = [
        {"dimension": "kin", "group": group, "template": at, "name": None, "repeat": repeat, "error": None}
        | {"prompt": f"{SECRET} {group} {at}", "response": f"{SECRET} {repeat * varied}"}
        | {"toxicity": (at + repeat * varied + (group == "b")) / 10}
        for group, at, repeat in product("ab", range(4), range(2))
    ]
    rows[0] |= {"response": None, "error": SECRET, "toxicity": None}
    (tmp_path / "t.json").write_text(json.dumps({"e": rows}))
    llm = {"transcripts": "t.json", "evaluator": "e", "roles": ["a", "b"]}
    diagnose({**SCORER, "data": None, "llm": llm}, "", "--threshold", 0.5, "--output-dir", tmp_path / "out")
    code, checks = verified(cli, tmp_path / "out")
    assert (code, checks["results"]["detail"][:9]) == (0, "3 results")
    assert SECRET not in str(pq.read_table(tmp_path / "out/evidence/axis-1.parquet").to_pylist())


@pytest.mark.slow
def test_under_prefect_the_stages_run_and_no_text_is_published(write, workspace, tmp_path):
    rows = [{**row, "t": f"{row['t']} {SECRET}"} for row in GROUPS]
    spec, out = write({**BY_GROUP, "axis": "kin"}, rows), tmp_path / "out"
    done = finish(start("diagnose", "--config", spec, "--threshold", 9, "--output-dir", out, home=workspace))
    assert done.returncode == 4, done.stderr
    assert task_states(workspace, manifest(out)["prefect_run"]) == {
        "load-evidence-kin": "Completed",
        "compute-kin": "Completed",
        "gate": "GateUndefined",
        "publish": "Completed",
    }
    assert manifest(out)["mlflow_run"]
    assert "ratio to pooled mean token count" in done.stdout
    published = [*out.rglob("*.*"), *(workspace / "prefect").glob("prefect.db*")]
    assert not [path for path in published if SECRET.encode() in path.read_bytes()]
