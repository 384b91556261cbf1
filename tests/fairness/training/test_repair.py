import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.stats import ks_2samp
from sklearn.base import clone

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.training.mitigation.repair import DisparateImpactRemover

BASE = np.arange(50.0)


def table(shifts):
    """The same 50 values in each group, shifted."""
    parts = [pd.DataFrame({"g": name, "x": BASE + shift, "note": "n"}) for name, shift in shifts.items()]
    return pd.concat(parts)


def codes(remover):
    return {notice.code for notice in remover.findings().warnings}


@pytest.mark.parametrize("level", [0, 0.25, 1])
def test_values_move_towards_the_median_group(level):
    frame = table({"a": 0, "b": 10, "c": 1000})
    original, remover = frame.copy(), DisparateImpactRemover(["x"], "g", level)
    expected = (1 - level) * frame.x.to_numpy() + level * np.tile(BASE + 10, 3)
    pd.testing.assert_frame_equal(remover.fit_transform(frame), original.assign(x=expected))
    pd.testing.assert_frame_equal(frame, original)
    (row,) = remover.findings().sections[0].rows
    assert (row["mean_gap_before"], row["mean_gap_after"]) == pytest.approx((1000, 1000 * (1 - level)))
    assert "uses_group_at_decision" in codes(remover)
    assert ("repair_incomplete" in codes(remover)) == (level < 1)


def test_new_rows_of_every_intersection_come_out_alike_and_in_order():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(["a", "b"], 24_000), "age": rng.integers(20, 60, 24_000)})
    cell = (frame.g == "a") * 2 + (frame.age >= 40)
    frame["x"] = rng.lognormal(cell, 1 + cell / 4)
    remover = DisparateImpactRemover(sensitive=["g", "AGE"], bins={"age": [40]}).fit(frame[:16_000])
    new = remover.transform(frame[16_000:].sort_values("x"))
    first, *others = (own for _, own in new.x.groupby(cell))
    assert all(own.is_monotonic_increasing and ks_2samp(first, own).statistic < 0.06 for own in others)
    assert [remover.transform(new.assign(x=frame.x).iloc[[i]]).x.item() for i in range(0, 8000, 800)] == list(
        new.x[::800]
    )
    assert remover.attributes_ == ["g", "age"]


@pytest.mark.parametrize(
    ("fitted", "later"),
    [((1, 2), 1.0), ((1, 2), "1"), (("1", "2"), 1), (("Female", "Male"), " FEMALE"), ((True, False), "true")],
    ids=str,
)
def test_a_group_is_known_in_any_spelling(fitted, later):
    remover = DisparateImpactRemover("x", "g").fit(table(dict(zip(fitted, (0, 10), strict=True))))
    assert remover.transform(pd.DataFrame({"g": [later], "x": ["20"]})).x.item() == pytest.approx(25)


def test_blanks_and_tiny_or_unseen_groups_stay_as_they_are():
    frame = pd.concat([table({"a": 0, "b": 10}), table({"tiny": 500})[:3]])
    remover = DisparateImpactRemover("x", "g").fit(frame)
    new = pd.DataFrame({"g": ["tiny", "new", None, "a", "a", "a"], "x": [1, 2, 3, np.nan, np.inf, 900]})
    expected = [1, 2, 3, np.nan, np.inf, 54]
    np.testing.assert_allclose(remover.transform(new).x, expected)
    np.testing.assert_allclose([remover.transform(new[i : i + 1]).x.item() for i in range(6)], expected)
    assert remover.transform(new[:0]).empty
    assert "groups_not_repaired" in codes(remover)


def test_discrete_columns_keep_their_values():
    frame = pd.DataFrame(
        {
            "g": np.repeat(["a", "b"], 100),
            "flag": np.repeat([0, 1, 0, 1], [70, 30, 40, 60]),
            "count": np.repeat([0, 1, 2, 2, 3, 4], [50, 30, 20] * 2),
        }
    )
    repaired = DisparateImpactRemover(["flag", "count"], "g").fit_transform(frame)
    assert list(repaired.flag) == list(frame.flag)
    assert list(repaired["count"]) == list(np.repeat([1, 2, 3] * 2, [50, 30, 20] * 2))


def test_without_features_labels_and_identifiers_are_spared():
    frame = table({"a": 0, "b": 10}).assign(
        id=range(100), y=[0, 1] * 50, grade=lambda t: t.x, x=lambda t: t.x / 3
    )
    assert DisparateImpactRemover(sensitive="g", label="grade").fit(frame).features_ == ["x"]


def test_it_survives_skops_and_clone():
    frame = table({"a": 0, "b": 10})
    remover = clone(DisparateImpactRemover(["x", "note"], ["g"])).fit(frame)
    saved = skops.io.dumps(remover)
    own = ["fairpipe.pipeline.DisparateImpactRemover"]
    assert skops.io.get_untrusted_types(data=saved) == own
    loaded = skops.io.loads(saved, trusted=own)
    np.testing.assert_allclose(loaded.transform(frame).x, np.tile(BASE + 5, 2))
    assert "not_repaired" in codes(loaded)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"features": ["note"]}, DataError, "no numeric feature"),
        ({"sensitive": None}, ConfigError, "'sensitive'"),
        ({"repair_level": 1.5}, ConfigError, "repair_level"),
        ({"min_group_size": 51}, DataError, "two groups"),
    ],
    ids=["text", "sensitive", "level", "small"],
)
def test_bad_requests_name_their_cause(params, error, message):
    with pytest.raises(error, match=message):
        DisparateImpactRemover(**{"features": "x", "sensitive": "g"} | params).fit(table({"a": 0, "b": 10}))


def test_later_rows_need_the_attribute_and_numbers():
    remover = DisparateImpactRemover("x", "g").fit(table({"a": 0, "b": 10}))
    with pytest.raises(DataError, match="column 'g'"):
        remover.transform(pd.DataFrame({"x": [1]}))
    with pytest.raises(DataError, match="holds text"):
        remover.transform(pd.DataFrame({"g": ["a"], "x": ["many"]}))


def test_two_groups_one_step_apart_meet():
    counts = np.repeat([0, 1, 2, 1, 2, 3], [50, 30, 20] * 2)
    frame = pd.DataFrame({"g": np.repeat(["a", "b"], 100), "x": counts})
    repaired = DisparateImpactRemover("x", "g").fit_transform(frame).x
    assert list(repaired[:100]) == list(repaired[100:])
    assert repaired.nunique() == 3
