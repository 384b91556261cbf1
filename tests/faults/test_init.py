"""`init` reads values as well as names, audits real decisions, and leaves open what a table does not show."""

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.validating import Outcome

RNG = np.random.default_rng(0)
N = 600
MALE = np.arange(N) % 2 == 0
INCOME = RNG.normal(50, 10, N).round(1)
SCORE = np.clip(RNG.normal(0.6 + 0.05 * MALE, 0.15), 0.01, 0.99).round(3)
COIN = RNG.random(N) < 0.5
THIRD = np.arange(N) % 3 == 0
RACE = RNG.choice(["White", "Black", "Asian"], N)


def pick(mask, yes, no):
    return np.where(mask, yes, no)


SEX = pick(MALE, "Male", "Female")


@pytest.fixture
def init(cli, tmp_path):
    def init(*options, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "t.csv", index=False)
        done = cli("init", tmp_path / "t.csv", "--out", tmp_path / "audit.yml", "--force", *options)
        assert done.code == 0, done.err
        init.text, init.err = (tmp_path / "audit.yml").read_text(), done.err
        return yaml.safe_load(init.text)

    return init


@pytest.fixture
def audit(cli, tmp_path):
    return lambda: Outcome(
        **vars(cli("audit", "--config", tmp_path / "audit.yml", "--no-server", "--format", "json"))
    )


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("Selection", 1, 0),
        ("Hired", "Y", "N"),
        ("stage", "Not rejected", "Rejected"),
        ("Entscheidung", "ja", "nein"),
    ],
)
def test_decisions_beside_a_score_are_audited(init, audit, name, yes, no):
    chosen = SCORE >= 0.7
    init(Gender=SEX, Score=SCORE, **{name: pick(chosen, yes, no)})
    ratio = audit().metric("demographic_parity_ratio")["value"]
    assert ratio == pytest.approx(chosen[~MALE].mean() / chosen[MALE].mean())


def test_decisions_need_not_follow_the_score(init):
    assert init(Gender=SEX, Score=SCORE, Selection=COIN * 1)["predictions"] == {"y_pred": "Selection"}


@pytest.mark.parametrize("scale", [1, 100])
def test_a_cut_off_is_never_invented(init, audit, scale):
    assert init(sex=SEX, score=SCORE * scale)["predictions"] == {"score": "score", "cutoff": "CHOOSE"}
    assert "CHOOSE" in init.err
    assert audit().refused("cutoff", "CHOOSE")


def test_the_real_decision_sets_the_share_that_a_model_selects(init):
    config = init(sex=SEX, income=INCOME, approved=THIRD * 1, repaid=(INCOME > 35) ^ (np.arange(N) % 50 == 1))
    assert (config["training"]["target_column"], config["training"]["select_rate"]) == ("repaid", 0.333)
    assert "# - approved  # the decision itself" in init.text


def test_what_gives_the_group_away_is_no_feature(init):
    config = init(
        Race=RACE, Black=(RACE == "Black") * 1, code=pick(RACE == "White", 7, 2), income=INCOME, y=COIN
    )
    assert (config["sensitive"], config["features"]) == (["Race"], ["income"])
    assert "# - Black  # gives away 'Race'" in init.text


def test_an_attribute_that_is_not_compared_is_no_feature(init):
    assert init("--sensitive", "race", race=RACE, DS_GENERO=SEX, income=INCOME, y=COIN)["features"] == [
        "income"
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("DS_GENERO", ("MASCULINO", "FEMININO")),
        ("v12", ("Männlich", "Weiblich")),
        ("Płeć", ("Mężczyzna", "Kobieta")),
        ("q3", ("Мужчина", "Женщина")),
        ("q3", ("M", "F")),
        ("TP_SEXO", (1, 2)),
        ("group", ("Hispanic or Latino", "Not Hispanic or Latino")),
        ("hispanic", (1, 0)),
    ],
)
def test_an_attribute_is_known_by_its_name_or_values_and_is_never_the_target(init, name, values):
    config = init(income=INCOME, aprovado=pick(COIN, "Sim", "Não"), **{name: pick(MALE, *values)})
    assert (config["sensitive"], config["training"]["target_column"]) == ([name], "aprovado")
    assert config["positive_label"] == "Sim"


def test_decisions_with_several_values_are_no_attribute(init, audit):
    status = RNG.choice(["ELEITO POR QP", "ELEITO POR MÉDIA", "NÃO ELEITO", "SUPLENTE"], N)
    config = init(CD_GENERO=pick(MALE, 2, 4), DS_GENERO=pick(MALE, "MASCULINO", "FEMININO"), DS_SIT=status)
    assert config["sensitive"] == ["DS_GENERO"]
    elected = np.char.startswith(status, "ELEITO")
    assert audit().metric()["value"] == pytest.approx(abs(elected[MALE].mean() - elected[~MALE].mean()))


def test_what_is_unsure_must_be_chosen(init, audit):
    config = init(sex=SEX, owns_car=COIN * 1, has_phone=THIRD * 1, income=INCOME)
    assert config["training"]["target_column"] == "CHOOSE"
    assert audit().refused("target_column", "CHOOSE")
    assert init(shop=pick(MALE, "a", "b"), income=INCOME, hired=COIN)["sensitive"] == ["CHOOSE"]


def test_a_harm_is_said_to_be_one(init):
    assert init(sex=SEX, denied=THIRD * 1)["lower_is_better"]
    assert "lower_is_better" not in init(sex=SEX, risk=pick(THIRD, "bad", "good"), income=INCOME)


def test_blank_outcomes_are_no_error(init):
    assert (
        init(sex=SEX, income=INCOME, repaid=pick(THIRD, None, COIN * 1))["training"]["target_column"]
        == "repaid"
    )


def test_a_table_of_counts(init, audit):
    init(sex=["F", "F", "M", "M"], hired=[1, 0, 1, 0], n=[200, 800, 500, 500])
    assert audit().metric()["value"] == pytest.approx(0.3)


def test_codes_for_no_value_are_written_down(init):
    config = init(age=pick(np.arange(N) < 40, 8888, 18 + np.arange(N) % 50), income=INCOME, hired=COIN)
    assert (config["missing"], config["bins"]) == ({"age": ["8888"]}, {"age": [25, 45]})


def test_the_config_reads_the_table_as_init_did(cli, audit, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for year, hired in (("2023", COIN), ("2024", MALE)):
            pd.DataFrame({"sex": SEX, "hired": hired * 1}).to_excel(book, sheet_name=year, index=False)
    assert "--sheet" in cli("init", tmp_path / "t.xlsx").err
    assert cli("init", tmp_path / "t.xlsx", "--sheet", 2024, "--out", tmp_path / "audit.yml").code == 0
    assert audit().metric()["value"] == 1


@pytest.mark.parametrize(
    ("path", "sensitive", "target"),
    [
        ("chicago/chicago.csv", ["female", "foreign.born"], "CHOOSE"),
        ("student/student-por.csv", ["sex", "age"], "CHOOSE"),
        ("nhanes/nhanes.csv", ["race", "RIAGENDR"], "CHOOSE"),
        ("voters/pseudo_vf.csv", ["race"], "turnout"),
    ],
)
def test_public_tables(cli, shared_data, path, sensitive, target):
    config = yaml.safe_load(cli("init", shared_data / path).out)
    assert (config["sensitive"], config["training"]["target_column"]) == (sensitive, target)


@pytest.mark.parametrize("other", ["co_applicant", "officer", "Interviewer"])
def test_the_groups_are_those_of_the_person_decided_about(init, other):
    theirs = {f"{other}_sex": pick(THIRD, "Male", "Female"), f"{other}_race": RACE[::-1]}
    config = init(**theirs, subject_sex=SEX, subject_race=RACE, income=INCOME, y=COIN)
    assert config["sensitive"] == ["subject_sex", "subject_race"]
    assert f"not compared are '{other}_sex'" in " ".join(init.text.replace("#", "").split())


@pytest.mark.parametrize("outcome", ["loan_status", "readmitted", "z"])
def test_an_earlier_outcome_is_a_feature_and_not_the_target(init, outcome):
    config = init(sex=SEX, previous_defaults=pick(THIRD, "Yes", "No"), income=INCOME, **{outcome: COIN * 1})
    assert (config["training"]["target_column"], config["features"][0]) == (outcome, "previous_defaults")


def test_an_outcome_of_several_values_is_offered_as_a_target(init):
    init(sex=SEX, change=COIN, on_drugs=THIRD, readmitted=RNG.choice(["NO", "<30", ">30"], N))
    assert "'readmitted', 'change'" in " ".join(init.text.replace("#", "").split())


@pytest.mark.parametrize("columns", [{"Selection": pick(COIN, "X", "")}, {"Round 2": pick(COIN, "Y", "N")}])
def test_what_may_be_the_decision_is_named_before_a_cut_off_is_asked_for(init, columns):
    assert init(sex=SEX, Score=SCORE, **columns)["predictions"]["cutoff"] == "CHOOSE"
    assert f"real decisions are in {next(iter(columns))!r}" in init.text


def test_a_value_that_may_count_either_way_is_pointed_out(init):
    action = RNG.choice(["Loan originated", "Approved but not accepted", "Denied"], N)
    assert init(sex=SEX, action_taken=action)["positive_label"] == "Loan originated"
    assert "CHECK: guessed from its words. Not counted as selected are" in init.text
