"""Counting under a sampling design, against sums over the rows themselves."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.designs import patterns
from fairpipe.fairness.predictions.designs.unit_ids import BLANK, unit_ids
from fairpipe.fairness.predictions.measure import measure

SURVEY = {"unit": "who", "survey_weight": "w", "survey_strata": "region"}


def survey(rows=3000, people=60):
    """Units are numbered afresh in each stratum, and some hold one group only."""
    rng = np.random.default_rng(0)
    who = rng.integers(people, size=rows)
    s = (rng.random(people)[who] + rng.random(rows)) / 2
    columns = {
        "who": who,
        "region": rng.integers(5, size=rows),
        "g": np.where(who % 3, rng.choice(["a", "b"], rows), "c"),
        "w": rng.lognormal(8, 1, rows),
        "n": rng.integers(4, size=rows),
        "y": rng.integers(2, size=rows),
    }
    return pd.DataFrame(columns | {"s": s, "p": (s > 0.5) * 1})


def counted(frame, named=None, where=None, **design):
    predictions = Predictions(**(named or {"y_pred": "p"}))
    return count(
        open_table(frame, where=where), predictions, Grouping(sensitive="g", **{"unit": "none"} | design)
    )


def variance_of(counts, value):
    """Of the mean of a value of each cell in the first group, as Cochran's Sampling Techniques has it."""
    units, own = counts.units, counts.groups[0] == 0
    mean = np.average(value[own], weights=counts.mass[own])
    z = units.amount * (own * (value - mean) / counts.mass[own].sum())[units.cell]
    terms = pd.DataFrame(vars(units)).assign(z=z).groupby("pattern")
    terms = terms.agg({"z": "sum", "times": "first", "stratum": "first", "peers": "first"})
    return mean, sum(
        ((one.times * one.z**2).sum() - (one.times * one.z).sum() ** 2 / n) * n / (n - 1)
        for (_, n), one in terms.groupby(["stratum", "peers"])
    )


def by_rows(frame, value="p", within=True, unit=None, survey_weight=None, survey_strata=None):
    w = (frame[survey_weight] if survey_weight else 1.0) * ((frame.g == "a") & within)
    mean = np.average(frame[value], weights=w)
    stratum = frame[survey_strata] if survey_strata else np.zeros(len(frame))
    terms = (
        (w * (frame[value] - mean) / w.sum()).groupby([stratum, frame[unit] if unit else frame.index]).sum()
    )
    return mean, sum(len(own) * own.var() for _, own in terms.groupby(level=0))


DESIGNS = [
    {key: SURVEY[key] for key in keys}
    for keys in (["unit"], ["survey_weight"], ["survey_strata"], list(SURVEY)[:2], list(SURVEY)[1:], SURVEY)
]


@pytest.mark.parametrize("design", DESIGNS, ids="+".join)
class TestEachDesign:
    def test_a_rate_and_its_variance(self, design, monkeypatch):
        monkeypatch.setattr(patterns, "_BUCKET_ROWS", 500)
        counts = counted(frame := survey(), **design)
        assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, **design))

    def test_a_mean_score(self, design):
        counts = counted(frame := survey(), {"y_true": "y", "y_pred": "p", "score": "s"}, **design)
        assert variance_of(counts, counts.total / counts.n) == pytest.approx(by_rows(frame, "s", **design))

    def test_a_count_of_rows_is_those_rows(self, design):
        counts = counted(frame := survey(), {"y_pred": "p", "weight": "n"}, **design)
        rows = frame.loc[frame.index.repeat(frame.n)].reset_index(drop=True)
        assert variance_of(counts, counts.p) == pytest.approx(by_rows(rows, **design))

    def test_the_units_of_other_groups_still_count(self, design):
        counts = counted(frame := survey(), groups={"g": ["a", "b"]}, **design)
        assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, **design))


@pytest.mark.parametrize("design", DESIGNS[1:], ids="+".join)
def test_a_filter_picks_a_domain_of_the_survey(design):
    counts = counted(frame := survey(), where="who < 20 and region > 0", **design)
    within = (frame.who < 20) & (frame.region > 0)
    assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, within=within, **design))


@pytest.mark.slow
def test_standard_errors_are_those_of_statsmodels():
    from statsmodels.formula.api import ols

    frame = survey()
    fitted = ols("p ~ 0 + g", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.who})
    # It also corrects for its three coefficients.
    expected = fitted.bse * np.sqrt((len(frame) - 3) / (len(frame) - 1))
    groups = json.loads(measure(counted(frame, unit="who"), Measurement()).to_json())["groups"]
    assert [group["selection_rate_se"] for group in groups] == pytest.approx(list(expected))


def test_rows_of_no_weight_are_left_out_but_their_units_count():
    frame = survey()
    frame.loc[frame.who > 40, ["w", "p"]] = 0
    counts = counted(frame, **SURVEY)
    assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, **SURVEY))
    assert counts.n.sum() == (frame.who <= 40).sum()
    assert "zero_weights" in [notice.code for notice in counts.layout.notices]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_of_any_size(scale):
    frame = survey()
    counts = counted(frame.assign(w=frame.w * scale), survey_weight="w")
    assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, survey_weight="w"))


def test_pooled_weights_keep_their_fourth_powers_and_nobody_s_own():
    units = counted(frame := survey(), survey_weight="w").units
    scale = frame.w.sum() / (units.times * units.amount).sum()
    assert len(units.amount) == 12
    assert (units.times * (scale * units.amount) ** 4).sum() == pytest.approx((frame.w**4).sum())


def test_beyond_the_limit_some_units_stand_for_their_like(monkeypatch):
    monkeypatch.setattr(patterns, "EXACT_ROWS", 4000)
    frame = survey(20_000, 15_000)
    counts = counted(frame, {"y_true": "y", "y_pred": "p", "score": "s"}, unit="who")
    assert len(counts.units.cell) < 6000
    assert counts.units.peers[0] == frame.who.nunique()
    assert variance_of(counts, counts.p) == pytest.approx(by_rows(frame, unit="who"))
    assert variance_of(counts, counts.total / counts.n) == pytest.approx(
        by_rows(frame, "s", unit="who"), rel=0.05
    )


def test_a_blank_unit_is_one_of_its_own():
    frame = survey()
    named = frame.who >= 10
    counts = counted(frame.assign(who=frame.who.astype(str).where(named, "NA")), unit="who")
    apart = frame.assign(who=frame.who.where(named, -1 - frame.index))
    assert variance_of(counts, counts.p) == pytest.approx(by_rows(apart, unit="who"))
    assert f"{(~named).sum()} rows have no 'who'" in counts.layout.notices[-1].message


@pytest.mark.parametrize(
    ("cells", "design", "words"),
    [
        ({"w": [1, None]}, SURVEY, "`survey_weight` names 'w', which has blanks"),
        ({"w": [1, -2]}, SURVEY, "negative values, such as -2"),
        ({"w": [1, np.inf]}, SURVEY, "infinite"),
        ({"w": [0, 0]}, SURVEY, "0 in every row"),
        ({"region": ["x", " "]}, SURVEY, "`survey_strata` names 'region', which has blanks"),
        ({"who": [1, None]}, SURVEY, "`unit` names 'who', which has blanks"),
        ({}, {"unit": "g"}, "both sensitive and the `unit`"),
        ({}, {"unit": "p"}, "`unit` and `y_pred` both name 'p'"),
        ({}, {"unit": "who", "survey_strata": "who"}, "both name 'who'"),
        ({}, {"unit": "whom"}, "Did you mean 'who'"),
    ],
)
def test_bad_designs(cells, design, words):
    with pytest.raises(FairpipeError, match=words):
        counted(survey(2).assign(**cells), **design)


def test_a_unit_has_one_id_however_it_is_stored():
    forms = [[7, -3, None], [7.0, -3.0, np.nan], ["7", "-3", ""], [" 7.0", "-3,00\xa0", "NULL"]]
    arrays = [*map(pa.array, forms), pa.array(forms[2]).dictionary_encode()]
    assert len({tuple(unit_ids(array)) for array in arrays}) == 1
    assert unit_ids(arrays[0])[2] == BLANK
    assert (
        unit_ids(pa.array(["7", "8"]))[0] == unit_ids(pa.array([7]))[0] != unit_ids(pa.array([0]))[0] != BLANK
    )


def test_a_text_has_its_own_id_whatever_stands_beside_it():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abé"), size)) for size in rng.integers(1, 40, 2000)] + ["x" * 999]
    ids = unit_ids(pa.array(texts))
    assert sorted(Counter(ids).values()) == sorted(Counter(texts).values())
    assert list(ids[-50:]) == [unit_ids(pa.array(texts).slice(at, 1))[0] for at in range(1951, 2001)]


def test_ids_that_start_alike_are_kept_apart():
    order, starts = patterns._by_unit(np.array([4, 5, 4, 5], np.uint64))
    assert (list(order), list(starts)) == ([0, 2, 1, 3], [0, 2])
