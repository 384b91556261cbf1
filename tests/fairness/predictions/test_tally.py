import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fairpipe import FairnessAnalyzer
from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.data.opening import table_from_frame
from fairpipe.fairness.predictions.counting import tally
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.measure import measure


@pytest.fixture
def few_cells(monkeypatch):
    monkeypatch.setattr(tally, "MAX_CELLS", 2000)


@given(st.lists(st.floats(allow_nan=False), min_size=2))
def test_ranks_keep_the_order_of_floats(values):
    values = np.array(values)
    ranks = tally.ranks(values)
    assert np.array_equal(values[:, None] < values, ranks[:, None] < ranks)


def test_binned_cells_do_not_depend_on_batches(few_cells):
    rng = np.random.default_rng(0)
    keys, values = rng.integers(3, size=20_000), rng.normal(5, 1, 20_000)
    whole, cut = tally.Tally(1), tally.Tally(1)
    whole.add([keys], values, None)
    for rows in np.array_split(rng.permutation(20_000), 17):
        cut.add([keys[rows]], values[rows], None)
    assert whole.shift == cut.shift > 0
    assert np.array_equal(whole.keys, cut.keys)
    assert np.array_equal(whole.n, cut.n)
    assert whole.total.sum() == pytest.approx(values.sum())


@pytest.mark.parametrize("k", [1, 77, 10_000, 19_999])
def test_the_kth_largest_is_exact_though_values_are_binned(few_cells, k):
    values = np.r_[np.random.default_rng(0).normal(size=19_999), np.nan]
    batches = [(part, None) for part in np.array_split(values, 7)]
    found = tally.kth_largest(lambda low, high: tally.tally_between(batches, low, high), lambda n: k)
    assert found == np.sort(values[:-1])[-k]


@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_auc_of_binned_scores_is_within_its_stated_error(few_cells, offset):
    rng = np.random.default_rng(0)
    g, y = rng.integers(2, size=(2, 30_000))
    scores = offset + 1 / (1 + np.exp(-y * (1 + g) - rng.normal(size=30_000)))
    result = FairnessAnalyzer().auc_difference(y, scores, g)
    exact = roc_auc_score(y[g == 1], scores[g == 1]) - roc_auc_score(y[g == 0], scores[g == 0])
    assert 0 < abs(result.value - exact) <= result.details["binning_error_at_most"] < 0.01


def test_counts_survive_arrow():
    frame = pd.DataFrame(
        {"g": ["a", "b", None, "B"] * 20, "y": [0, 1, 1, 0, 1] * 16, "s": np.linspace(0, 1, 80)}
    )
    counts = count(
        table_from_frame(frame), Predictions(y_true="y", score="s", cutoff=0.5), Grouping(sensitive=["g"])
    )
    settings = Measurement(min_group_size=1)
    assert (
        measure(Counts.from_arrow(counts.to_arrow()), settings).to_json()
        == measure(counts, settings).to_json()
    )


@pytest.mark.parametrize("rows", [500, 20_000])
def test_merged_tallies_equal_the_whole_to_the_last_bit(few_cells, rows):
    rng = np.random.default_rng(0)
    keys, values, weights = (
        rng.integers(3, size=rows),
        rng.normal(0, 50, rows),
        rng.integers(9, size=rows) * 1.0,
    )
    values[::97] = np.nan
    whole, merged = tally.Tally(1), tally.Tally(1)
    whole.add([keys], values, weights)
    for some in np.split(rng.permutation(rows), [10, rows // 2, rows - 50]):
        part = tally.Tally(1)
        part.add([keys[some]], values[some], weights[some])
        merged.merge(part)
    assert merged.shift == whole.shift
    assert np.array_equal([*merged.keys, merged.n], [*whole.keys, whole.n])
    assert np.array_equal(merged.total, whole.total)
    for key in range(3):
        expected = np.nansum((values * weights)[keys == key])
        assert merged.total[merged.keys[0] == key].sum() == pytest.approx(expected, rel=1e-10)
