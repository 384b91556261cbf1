import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, norm

from fairpipe import load_config, load_data
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.training.mitigation.proxies import ProxyDropper
from fairpipe.fairness.training.screens.detectors import run_detectors
from fairpipe.fairness.training.screens.proxy_strength import ProxySample

TWO = {"race": ["African-American", "Caucasian"]}
HONEST = ["age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count", "c_charge_degree"]


def detected(frame, **keys):
    return run_detectors(frame, load_config(obj={"sensitive": "g", "proxy_threshold": 0.15} | keys))


def by_feature(report):
    return {row["feature"]: row for row in report.proxies}


def warned(report):
    return {notice.code: notice.message for notice in report.warnings}


def shifted(by):
    """The strength of a unit normal that is shifted in one group."""
    return 2 * norm.cdf(by / 2**0.5) - 1


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    b = rng.random(4000) < 0.4
    columns = {"strong": 2 * b, "weak": 0.6 * b, "noise": 0}
    numbers = {name: shift + rng.normal(size=4000) for name, shift in columns.items()}
    return pd.DataFrame({"g": np.where(b, "b", "a"), **numbers, "y": b.astype(int)})


def test_strengths_match_theory_and_the_label_is_no_proxy(people):
    rows = by_feature(detected(people, training={"target_column": "y"}))
    assert list(rows) == ["strong", "weak", "noise"]
    assert [row["strength"] for row in rows.values()] == pytest.approx(
        [shifted(2), shifted(0.6), 0], abs=0.05
    )
    assert [row["flagged"] for row in rows.values()] == [True, True, False]


def test_the_interval_covers_the_true_strength():
    rng, names = np.random.default_rng(1), np.array(["a"] * 700 + ["b"] * 300, dtype=object)
    sample = ProxySample(names, 0.05)
    shift = 0.6 * (names[sample.rows] == "b")
    intervals = np.array([sample.alone(pd.Series(shift + rng.normal(size=1000))).ci for _ in range(200)])
    assert ((intervals[:, 0] <= shifted(0.6)) & (shifted(0.6) <= intervals[:, 1])).mean() >= 0.92
    assert np.diff(intervals).mean() < 0.25


def test_codes_have_one_strength_as_numbers_and_as_text(people):
    rng = np.random.default_rng(2)
    # Even codes are group a's in nine rows of ten, which is a strength of 0.8.
    code = 2 * rng.integers(100, size=4000) + (people.y ^ (rng.random(4000) < 0.1))
    rows = by_feature(
        detected(pd.DataFrame({"g": people.g, "school_id": code, "text": "z" + code.astype(str)}))
    )
    assert [row["strength"] for row in rows.values()] == pytest.approx([0.8, 0.8], abs=0.04)


def test_blanks_spread_and_interactions_count(people):
    rng = np.random.default_rng(3)
    coin = rng.integers(2, size=4000)
    rows = by_feature(
        detected(
            people[["g"]].assign(
                blank=people.noise.mask(people.y == 1), wide=people.noise * (1 + 3 * people.y)
            )
        )
    )
    assert rows["blank"]["strength"] == pytest.approx(1)
    assert rows["wide"]["strength"] == pytest.approx(4 / np.pi * np.arctan(4) - 1, abs=0.06)
    report = detected(people[["g"]].assign(one=coin, other=coin ^ people.y))
    assert not any(row["flagged"] for row in report.proxies)
    assert "together they predict it with a strength of 1.00" in warned(report)["proxy_features"]


def test_many_values_and_tiny_groups_make_no_proxy():
    rng = np.random.default_rng(4)
    groups = np.repeat(list("abcdefg"), [1000, 800, 40, 35, 30, 3, 1])
    noise = {f"t{k}": rng.integers(k, size=len(groups)).astype(str) for k in range(100, 900, 50)}
    report = detected(pd.DataFrame({"g": groups, **noise}))
    assert [row["flagged"] for row in report.proxies] == [False] * 16
    assert "'f', 'g'" in warned(report)["proxies_not_measured"]
    assert "proxy_features" not in warned(report)


def test_sampling_keeps_the_proxy_of_a_rare_group():
    groups = np.repeat(["a", "b", "rare"], [200_000, 100_000, 100])
    (row,) = detected(pd.DataFrame({"g": groups, "x": groups == "rare"})).proxies
    assert (row["group"], row["strength"], row["flagged"]) == ("rare", 1, True)


def test_identifiers_names_and_dates_are_ignored_and_no_cell_appears(people):
    people = people.sort_values("g", ignore_index=True)
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(people.y * 40 + people.index % 9, unit="D")
    frame = people[["g"]].assign(
        serial=people.index,
        key=[f"k{i}" for i in people.index],
        Surname=people.g + (people.index % 50).astype(str),
        seen=days,
        written=days.dt.strftime("%d/%m/%Y"),
        spelled=days.dt.strftime("%b %d, %Y"),
        start_date=days.dt.strftime("%Y%m%d").astype(int),
        town_name=people.g + "-secretville",
    )
    report = detected(frame)
    assert list(by_feature(report)) == ["town_name"]
    assert "secretville" not in report.to_json()
    assert "'Surname'" in warned(detected(frame, features=["Surname", "town_name"]))["proxies_not_measured"]


@pytest.mark.parametrize("counts", [(10, 10), (200, 0), (200, 5)], ids=str)
def test_too_few_rows_are_not_a_clean_result(counts):
    report = detected(pd.DataFrame({"g": np.repeat(["a", "b"], counts), "x": np.arange(sum(counts)) / 7}))
    assert not report.proxies
    assert "proxies_not_measured" in warned(report)


@pytest.mark.parametrize("groups", [{}, TWO], ids=["six", "two"])
@pytest.mark.parametrize("features", [None, HONEST], ids=["all", "listed"])
def test_compas_surfaces_priors_and_age(compas, groups, features):
    config = load_config(obj={"sensitive": "race", "groups": groups, "features": features})
    rows = by_feature(run_detectors(load_data(compas), config))
    assert rows["priors_count"]["flagged"]
    assert rows["age"]["flagged"]
    assert not rows["juv_other_count"]["flagged"]
    assert not {"id", "name", "first", "last", "dob", "c_jail_in", "c_case_number"} & set(rows)


def shares(counts, given, **keys):
    frame = pd.DataFrame({"g": np.repeat(np.array(list(counts), dtype=object), list(counts.values()))})
    report = detected(frame, benchmarks={"G": given}, **keys)
    return {row["group"]: row for row in report.representation}, warned(report)


@pytest.mark.parametrize(
    ("a", "b", "flagged"),
    [(3, 7, False), (49_000, 51_000, False), (300, 700, True)],
    ids=["chance", "slight", "both"],
)
def test_a_share_is_flagged_when_real_and_material(a, b, flagged):
    rows, warnings = shares({"a": a, "b": b, None: 5}, {"A ": 0.5, "b": 0.5})
    assert (rows["a"]["flagged"], "unrepresentative" in warnings) == (flagged, flagged)
    assert rows["a"]["p_value"] == pytest.approx(binomtest(a, a + b).pvalue)
    assert (rows["a"]["share"], rows["(missing)"]["n"]) == (a / (a + b), 5)


def test_the_interval_of_a_share_is_wilsons():
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion", 81 of 263.
    assert shares({"a": 81, "b": 182}, {})[0]["a"]["share_ci"] == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_absent_misspelled_filtered_and_partial_benchmarks():
    counts, given = {"red": 500, "blue": 300}, {"red": 0.5, "blue": 0.3, "green": 0.2}
    rows, _ = shares(counts, given)
    assert (rows["green"]["n"], rows["green"]["flagged"]) == (0, True)
    rows, warnings = shares(counts | {"green": 9}, given, groups={"g": ["red", "blue"]})
    assert [row["benchmark"] for row in rows.values()] == pytest.approx([5 / 8, 3 / 8])
    assert "unrepresentative" not in warnings
    assert "'blue'" in shares(counts, {"red": 0.6, "bleu": 0.4})[1]["benchmark_mismatch"]
    assert shares({"a": 980, "b": 20}, {"a": 0.9})[0]["a"]["flagged"]
    with pytest.raises(ConfigError, match=r"add up to 1\.4"):
        shares(counts, {"red": 0.7, "blue": 0.7})


def test_the_calls_of_0_12_work(people):
    report = run_detectors(df=people, config=load_config(obj={"sensitive": "g", "proxy_threshold": 0.6}))
    assert json.loads(json.dumps(report.to_dict()))["body"]["summary"]["proxy_flags"] == 2
    assert report.meta["alpha"] == 0.05


@pytest.mark.parametrize(
    ("params", "dropped", "code"),
    [
        ({}, ["strong", "weak"], "proxies_dropped"),
        ({"threshold": 0.5}, ["strong"], "proxies_dropped"),
        ({"threshold": 0.95}, [], "no_proxy_dropped"),
        ({"max_drop": 1}, ["strong"], "proxy_kept"),
        ({"max_drop": 0}, [], "proxy_kept"),
        ({"features": ["weak", "STRONG", "g", "y"]}, ["strong"], "proxy_kept"),
        ({"features": ["weak", "noise", "gone"]}, ["weak"], "feature_absent"),
    ],
    ids=str,
)
def test_the_dropper_drops_the_strongest_and_spares_the_rest(people, params, dropped, code):
    original, dropper = people.copy(), ProxyDropper("g", label="y", **params)
    pd.testing.assert_frame_equal(dropper.fit_transform(people), original.drop(columns=dropped))
    pd.testing.assert_frame_equal(people, original)
    assert dropper.dropped_ == dropped
    assert code in warned(dropper.findings())
    assert (
        list(dropper.transform(people[["strong", "noise"]])) == ["strong", "noise"][("strong" in dropped) :]
    )


def test_the_dropper_takes_bins_several_attributes_and_a_named_y(people):
    dropper = ProxyDropper(["g", "noise"], 0.6, bins={"noise": [0]})
    assert set(dropper.fit(people.assign(echo=people.noise * 2), people.y).dropped_) == {"echo", "strong"}


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"threshold": 30}, ConfigError, "from 0 to 1"),
        ({"max_drop": -1}, ConfigError, "max_drop"),
        ({"features": []}, ConfigError, "features should"),
        ({"features": ["waek"]}, DataError, "Did you mean 'weak'"),
    ],
    ids=["threshold", "max_drop", "empty", "typo"],
)
def test_the_dropper_refuses_bad_parameters(people, params, error, message):
    with pytest.raises(error, match=message):
        ProxyDropper("g", **params).fit(people)


def test_a_stray_word_does_not_hide_a_numeric_proxy(people):
    text = people.strong.astype(str).mask(people.index == 0, "#REF!")
    (row,) = detected(people[["g"]].assign(amount=text)).proxies
    assert row["strength"] == pytest.approx(shifted(2), abs=0.03)
