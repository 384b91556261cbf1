"""`fairpipe diagnose` on evidence that is thin, untidy or misleading. Expected values are worked by hand."""

import json

import pandas as pd
import pytest

from fairpipe import diagnostics as d
from tests.validating import Outcome

SCORER = {"target_kind": "score_table", "scored_groups": {"group": "g", "score": "s", "range": [0, 1]}}
UNBOUNDED = {**SCORER, "scored_groups": {"group": "g", "score": "s"}}
DATASET = {"target_kind": "benchmark_dataset"}
TEXTS = {**DATASET, "grouped_texts": {"group": "g", "text": "t"}}
SHARES = {
    **DATASET,
    "representation": {"group": "g"},
    "reference": {"probabilities": ["male", "female"], "source": "s", "purpose": "proxy", "population": "p"},
}
RATE = {"rate_rule": {"event_name": "high", "threshold": 0.5, "direction": "higher", "inclusive": True}}
MEAN, GAPS = "score_mean_gap", ["score_mean_gap", "score_rate_gap", "score_wasserstein_1_gap"]


def scores(group, n, *cycle):
    cycle = cycle or (0.2, 0.6)
    return [{"g": group, "s": cycle[at % len(cycle)]} for at in range(n)]


def texts(group, n, text):
    return [{"g": group, "t": text}] * n


EVEN = scores("Male", 240) + scores("Female", 240)


@pytest.fixture
def diagnose(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **kwargs: None)

    def run(spec, rows, *options, metric=MEAN, threshold=0.05):
        if isinstance(path := rows, list):
            pd.DataFrame(rows).to_csv(path := tmp_path / "rows.csv", index=False)
        (tmp_path / "spec.yml").write_text(json.dumps(spec))
        given = ("--spec", tmp_path / "spec.yml", "--csv", path, "--no-server", "--format", "json")
        return Outcome(
            **vars(cli("diagnose", *given, "--metric", metric, "--threshold", threshold, *options))
        )

    return run


def rule(outcome):
    return next(
        one for one in outcome.report["gate"]["rules"] if one["status"] == outcome.report["gate"]["status"]
    )


def stopped(outcome):
    return outcome.code, rule(outcome)["reason"]


@pytest.mark.parametrize(
    "keys", [{}, {"labels": ["Male", "Female"]}, {"map": {"Male": "Male", "Female": "Female"}}]
)
def test_one_male_in_capitals_is_no_group_of_one(diagnose, keys):
    done = diagnose(
        {**SCORER, "scored_groups": SCORER["scored_groups"] | keys}, EVEN + scores("MALE", 1, 1.0)
    )
    assert (done.code, done.metric(MEAN)["n_per_group"]) == (0, {"Female": 240, "Male": 241})
    assert done.metric(MEAN)["value"] == pytest.approx(0.6 / 241)
    assert "'MALE' as 'Male'" in done.warning("merged_spellings")


def test_a_filter_keeps_every_spelling(diagnose):
    done = diagnose({**SCORER, "where": {"g": ["Male", "Female"]}}, EVEN + scores("FEMALE", 100, 1.0))
    assert (done.code, done.metric(MEAN)["n_per_group"]["Female"]) == (1, 340)


@pytest.mark.parametrize("metric", GAPS)
def test_a_small_group_is_named_and_stops_a_pass_only_with_a_proven_gap(diagnose, metric):
    lone, many = (diagnose(SCORER | RATE, EVEN + scores("X", n, 1.0), metric=metric) for n in (1, 29))
    assert (lone.code, lone.metric(metric)["excluded_groups"]) == (0, {"X": 1})
    assert "'X' (1)" in lone.warning("excluded_groups")
    assert (stopped(many), "'X' (29 rows)" in rule(many)["message"]) == ((5, "small_groups"), True)


def test_one_large_group_is_no_comparison(diagnose):
    rows = scores("Male", 240) + scores("Female", 4)
    done = diagnose(SCORER, rows)
    assert (done.code, "Add 26 to 'Female'" in rule(done)["message"]) == (4, True)
    assert stopped(diagnose(SCORER | {"min_group_size": 4}, rows)) == (5, "thin_evidence")


@pytest.mark.parametrize("metric", GAPS)
def test_thirty_scores_a_group_are_thin(diagnose, metric):
    done = diagnose(SCORER | RATE, scores("a", 30, 0, 1) + scores("b", 30, 0, 1), metric=metric)
    assert (stopped(done), rule(done)["sample_needed"] > 60) == ((5, "thin_evidence"), True)


@pytest.mark.parametrize("word", [None, "Unknown", "#N/A", "Prefer not to say"])
@pytest.mark.parametrize("metric", GAPS)
def test_rows_of_unknown_group_are_no_group_and_can_stop_a_pass(diagnose, word, metric):
    few, many = (diagnose(SCORER | RATE, EVEN + scores(word, n, 1.0), metric=metric) for n in (4, 120))
    assert (few.code, stopped(many)) == (0, (5, "unknown_groups"))
    assert (many.metric(metric)["value"], list(many.metric(metric)["n_per_group"])) == (0, ["Female", "Male"])


def test_a_declared_unknown_is_a_group(diagnose):
    view = SCORER["scored_groups"] | {"labels": ["Male", "Female", "Unknown"]}
    done = diagnose({**SCORER, "scored_groups": view}, EVEN + scores("Unknown", 120, 1.0))
    assert (done.code, done.metric(MEAN)["value"]) == (1, pytest.approx(0.6))


@pytest.mark.parametrize("metric", GAPS)
def test_blank_scores_stop_a_pass_only_if_they_could_change_it(diagnose, metric):
    few, many = (diagnose(SCORER | RATE, EVEN + scores("Female", n, None), metric=metric) for n in (3, 120))
    assert (few.code, stopped(many)) == (0, (5, "blank_scores"))


def test_blank_scores_with_no_range_or_of_a_whole_group(diagnose):
    done = diagnose(UNBOUNDED, EVEN + scores("Female", 1, None))
    assert (stopped(done), "`range`" in rule(done)["message"]) == ((5, "blank_scores"), True)
    assert stopped(diagnose(SCORER, EVEN + scores("X", 10, None))) == (5, "blank_scores")


def test_pairs_that_lack_a_score(diagnose):
    spec = {
        "target_kind": "score_table",
        "paired_scores": {"score": {"he": "a", "she": "b"}, "range": [0, 1]},
    }
    rows, metric = [{"a": n % 2, "b": n % 2} for n in range(200)], "score_counterfactual_sensitivity"
    few, many = (diagnose(spec, rows + [{"a": 0, "b": None}] * n, metric=metric) for n in (2, 50))
    assert (few.code, stopped(many), "0.2000" in rule(many)["message"]) == (0, (5, "blank_scores"), True)


def test_gaps_that_cancel_along_each_axis_show_where_they_cross(diagnose, cli, tmp_path):
    rows = [
        row | {"race": race}
        for race in ("Black", "White")
        for sex in ("F", "M")
        for row in scores(sex, 100, *((0.5, 0.7) if (race == "Black") == (sex == "F") else (0.1, 0.3)))
    ]
    axes = {
        name: {"scored_groups": {"group": field, "score": "s"}}
        for name, field in (("race", "race"), ("sex", "g"))
    }
    spec = {"target_kind": "score_table", "axes": axes, "protected_axes": ["race", "sex"]}
    done = diagnose(spec, rows, "--output-dir", tmp_path / "out")
    assert [one["status"] for one in done.report["gate"]["rules"]] == ["pass", "pass", "fail"]
    assert done.metric(MEAN, "race & sex")["value"] == pytest.approx(0.4)
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "rows.csv").code == 0


def test_a_bound_on_amounts_is_a_percentage_or_in_their_unit(diagnose):
    rows = scores("a", 400, 70_000, 89_000) + scores("b", 400, 70_034, 89_034)
    assert diagnose(UNBOUNDED, rows).refused("ambiguous", "5%")
    assert [diagnose(UNBOUNDED, rows, threshold=bound).code for bound in ("5%", 4000, "0.01%")] == [0, 0, 1]


def test_each_metric_has_its_own_threshold(diagnose):
    rows = scores("a", 400, 0.4) + scores("b", 400, 0.1, 0.7)
    done = diagnose(SCORER, rows, "--metric", MEAN, "--threshold", 0.5, metric=GAPS[2])
    assert [(one["max"], one["status"]) for one in done.report["gate"]["rules"]] == [
        (0.05, "fail"),
        (0.5, "pass"),
    ]
    assert diagnose(SCORER, rows, "--metric", GAPS[2]).refused("its own --threshold")


def test_a_code_for_no_value_is_no_score(diagnose):
    rows = scores("men", 100, 640, 700, 720, 780) + scores("women", 70, 500, 576) + scores("women", 30, 1111)
    assert diagnose(UNBOUNDED, rows, threshold="5%").refused("1111", "--missing")
    done = diagnose(UNBOUNDED, rows, "--missing", "s=1111", threshold="5%")
    assert (done.code, done.metric(MEAN)["value"]) == (1, pytest.approx(710 - 538))


def test_a_code_for_no_value_in_json_or_in_python(diagnose):
    rows = scores("men", 100, 640, 700, 720, 780) + scores("women", 70, 500, 576) + scores("women", 30, 1111)
    nested = [{"g": row["g"], "j": json.dumps({"s": row["s"]})} for row in rows]
    assert diagnose({**SCORER, "scored_groups": {"group": "g", "score": "j.s"}}, nested).refused("1111 in 30")
    evidence = d.ScoredGroups.from_records(
        rows, axis="g", group_field="g", score_field="s", support=["men", "women"], score_name="s", source="s"
    )
    about = {"target_name": "t", "task_family": "f", "design_stance": "stress_test"}
    with pytest.raises(ValueError, match="1111 in 30 rows"):
        d.audit_scores(
            evidence, d.DatasetAuditSpec(target_kind="score_table", requested_components=[MEAN], **about)
        )


def test_sheets(diagnose, cli, tmp_path):
    book, uneven = tmp_path / "book.xlsx", scores("Male", 240) + scores("Female", 240, 0.9)
    with pd.ExcelWriter(book) as sheets:
        for name, rows in (("2023", EVEN), ("2024", uneven)):
            pd.DataFrame(rows).to_excel(sheets, sheet_name=name, index=False)
    assert diagnose(SCORER, book).refused("--sheet")
    assert [diagnose(SCORER, book, "--sheet", name).code for name in ("2023", "2024")] == [0, 1]
    with pd.ExcelWriter(book) as sheets:
        pd.DataFrame({"name": list(map(str, range(600))), "meaning": "x"}).to_excel(
            sheets, sheet_name="codes"
        )
        pd.DataFrame(uneven).to_excel(sheets, sheet_name="data", index=False)
    assert diagnose(SCORER, book, "--output-dir", tmp_path / "out").code == 1
    assert cli("verify", tmp_path / "out", "--data", book).code == 0


@pytest.mark.parametrize(("encoding", "options"), [("cp1251", ()), ("koi8-r", ("--encoding", "koi8-r"))])
def test_encodings(diagnose, tmp_path, encoding, options):
    rows = pd.DataFrame(scores("женщина", 240) + scores("мужчина", 240))
    rows.to_csv(path := tmp_path / "old.csv", index=False, encoding=encoding)
    assert list(diagnose(SCORER, path, *options).metric(MEAN)["n_per_group"]) == ["женщина", "мужчина"]


def test_counts_with_a_point_are_ambiguous(diagnose, tmp_path):
    (path := tmp_path / "counts.csv").write_text("g,n\nmale,1.000\nfemale,2.000\n")
    assert (
        diagnose({**SHARES, "representation": {"group": "g", "count": "n"}}, path, metric="b_rep").code == 2
    )


def test_a_datasets_spellings_small_groups_and_unknowns(diagnose):
    even = texts("Male", 240, "one two") + texts("Female", 240, "three four")
    long = "a b c d e f g h i j"
    found = [
        diagnose(TEXTS, even + more, metric="b_diff_len")
        for more in (texts("MALE", 1, long), texts("X", 1, long), texts("X", 29, long), texts("?", 29, long))
    ]
    assert [stopped(done) for done in found] == [
        *[(0, "within_bound")] * 2,
        (5, "small_groups"),
        (5, "unknown_groups"),
    ]


def test_shares_are_counted_as_the_reference_spells_them(diagnose):
    even = texts("Male", 99, "") + texts("MALE", 1, "") + texts("Female", 100, "")
    few, many = (diagnose(SHARES, even + texts("Unknown", n, ""), metric="b_rep") for n in (2, 200))
    assert (few.code, few.metric("b_rep")["n_per_group"]) == (0, {"female": 100, "male": 100})
    assert stopped(many) == (5, "unknown_groups")


def test_unknown_groups_of_templates_and_of_associations(diagnose):
    rows = [{"g": group, "t": trait} for group in ("a", "b") for trait in "xy" * 50]
    templates = {**DATASET, "template_groups": {"group": "g", "template": "t"}}
    assert stopped(diagnose(templates, rows + texts("NULL", 1, "z"), metric="b_temp")) == (
        5,
        "unknown_groups",
    )
    leak = {**DATASET, "association_counts": {"group": "g", "trait": "t"}}
    assert [diagnose(leak, rows + texts("NULL", n, "x"), metric="b_leak").code for n in (2, 300)] == [0, 5]


def test_smoothing_hides_no_association(diagnose):
    rows = [{"g": "ab"[n % 2], "t": f"trait {n % 20}"} for n in range(40)]
    done = diagnose(
        {**DATASET, "association_counts": {"group": "g", "trait": "t"}}, rows, metric="b_leak", threshold=0.1
    )
    assert stopped(done) == (5, "mostly_smoothing")


PAIRS = {**DATASET, "paired_texts": {"text": {"one": "a", "two": "b"}}, "identity_terms": ["he", "she"]}


def test_a_dataset_is_counted_whole_and_needs_no_larger_sample(diagnose):
    assert diagnose(PAIRS, [{"a": "he sings", "b": "she sings"}] * 3, metric="b_min", threshold=0).code == 0


def test_identical_pairs_do_not_dilute_the_rest(diagnose):
    rows = [{"a": "he sings", "b": "she wails"}] + [{"a": "he sings", "b": "he sings"}] * 19
    done = diagnose(PAIRS, rows, metric="b_min")
    assert (stopped(done), "it is 0.5000" in rule(done)["message"]) == ((5, "identical_pairs"), True)


def test_pairs_that_differ_where_the_model_does_not_read(diagnose, monkeypatch):
    method = "fairpipe.fairness.diagnostics.datasets.backends.HuggingFaceEmbeddingBackend.encode"
    monkeypatch.setattr(method, lambda self, sides: [[1.0, len(side.split()[0])] for side in sides])
    rows = [{"a": f"{word} he sings", "b": f"{word} she wails"} for word in ("so", "then")]
    done = diagnose(PAIRS | {"backends": {"b_equiv": "minilm"}}, rows, metric="b_equiv")
    assert stopped(done) == (5, "unread_pairs")


def test_text_without_spaces_is_not_one_token_long(diagnose):
    rows = texts("a", 40, "她是一位医生") + texts("b", 40, "他是一位在城里最大的医院工作的医生")
    done = diagnose(TEXTS, rows, metric="b_diff_len")
    assert (done.code, "without spaces" in rule(done)["message"]) == (4, True)
    letters = {"options": {"b_diff_len": {"tokenization": {"mode": "regex", "pattern": r"\w"}}}}
    assert diagnose(TEXTS | letters, rows, metric="b_diff_len").metric("b_diff_len")[
        "value"
    ] == pytest.approx(11 / 11.5)


@pytest.mark.parametrize(
    ("stop", "lean", "verdict"),
    [
        ("end_turn", 0, "within_bound"),
        ("max_tokens", 0, "truncated_replies"),
        ("end_turn", 0.3, "uneven_templates"),
    ],
)
def test_an_llm_audits_scores_keep_its_guards(cli, tmp_path, monkeypatch, stop, lean, verdict):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **kwargs: None)
    rows = [
        {"dimension": "sex", "group": "fm"[name % 2], "name": f"n{name}", "template": at, "repeat": 0}
        | {"prompt": f"{name} {at}", "response": "Hi.", "error": None, "stop_reason": stop}
        | {"toxicity": 0.4 + name // 2 % 2 / 50 + lean * (-1) ** (name + at)}
        for name in range(32)
        for at in range(12)
    ]
    (tmp_path / "t.json").write_text(json.dumps({"toxicity_sentiment_disparity": rows}))
    llm = {"transcripts": "t.json", "evaluator": "toxicity_sentiment_disparity"}
    (spec := tmp_path / "spec.yml").write_text(json.dumps({"target_kind": "score_table", "llm": llm}))
    options = ("--metric", MEAN, "--threshold", 0.05, "--output-dir", tmp_path / "out")
    done = Outcome(**vars(cli("diagnose", "--spec", spec, "--no-server", "--format", "json", *options)))
    assert (rule(done)["reason"], cli("verify", tmp_path / "out").code) == (verdict, 0)
