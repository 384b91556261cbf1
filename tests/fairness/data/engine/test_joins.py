"""A left join keeps every row in its place, and never matches the wrong one."""

import gc
import tempfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.data.engine import lookup, matching, side
from fairpipe.fairness.data.opening import load_data, open_table

BIG = 1234567890123456789


def cells(table, *columns, numeric=()):
    runs = [batch.to_pydict() for batch in table.batches(columns, numeric=numeric)]
    return {name: [cell for run in runs for cell in run[name]] for name in columns}


@pytest.fixture(params=["copied", "read by DuckDB", "looked up if plain"])
def stored(request, tmp_path, monkeypatch):
    if request.param != "looked up if plain":
        monkeypatch.setattr(lookup, "MOST_KEYS", 0)

    def store(name, **columns):
        if request.param == "copied":
            return pa.table(columns)
        pq.write_table(pa.table(columns), path := tmp_path / f"{name}.parquet")
        return path

    return store


@pytest.fixture
def matched(stored):
    """For each key on the left, the place of its match on the right."""

    def match(left, right, **reading):
        other = stored("right", id=right, at=list(range(len(right))))
        return cells(open_table(stored("left", id=left), join=other, key="id", **reading), "at")["at"]

    return match


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([7, 8, 9], ["9", "7"], [1, None, 0]),
        ([7.0, float("nan"), 7.5], [8, 7], [1, None, None]),
        ([7.0, 7.5, 1e15], ["7", "7.5", "1000000000000000"], [0, 1, 2]),
        (["7.0", " 8\xa0", "9,00", "1e+05", "1.000"], ["7", "8", "9", "100000", "1"], [0, 1, 2, 3, None]),
        ([Decimal("7.000"), Decimal("8.500")], ["7", "8", "x"], [0, None]),
        (["007", "7", "07"], ["7", "007"], [1, 0, None]),
        (["000007", "0", "x"], [0, 7], [1, 0, None]),
        ([BIG, BIG + 1], [f"{BIG + 1}", "x"], [None, 0]),
        ([f"{BIG}0001", f"{BIG}0002"], [f"{BIG}0002"], [None, 0]),
        (["", None, "NA", " null", "a"], ["", "", None, "NA", "NA", "null", "a"], [None] * 4 + [6]),
        (["a", "A", "it's"], ["A", "it's"], [None, 0, 1]),
        ([date(2020, 1, 2)], ["2020-01-01", "2020-01-02 00:00:00"], [1]),
        ([None, -(2**63), 2**63 - 1, -2, 0, 1], [0, None, -2, None], [None, None, None, 2, 0, None]),
        ([-1, 2**62], [2**62, -1], [1, 0]),
    ],
)
def test_what_is_one_key(matched, left, right, expected):
    assert matched(left, right) == expected


def test_missing_says_which_keys_are_blank(matched):
    assert matched([-1, 2], [-1, -1, 2], missing={"id": [-1]}) == [None, 2]
    assert matched(["NA", "DE", ""], ["", "DE", "NA"], missing={"id": []}) == [2, 1, None]


def test_floats_that_have_lost_digits_are_refused(matched):
    with pytest.raises(DataError, match="lost their last digits"):
        matched([BIG, BIG + 1], [float(BIG)])


@pytest.mark.parametrize("right", [[5, 7, 7], ["7", "7.0", "x"], [1, 7, 7], [-5, 7, 7], [7, 7, 2**40]])
def test_a_key_that_repeats_is_refused_whether_or_not_it_matches(matched, right, monkeypatch):
    monkeypatch.setattr(matching, "_KEYS_AT_ONCE", 2)
    with pytest.raises(DataError, match=r"key 'id' repeats in .*2 rows have '7'.*Keep one row"):
        matched([1, 5], right)


def test_no_match_at_all_shows_a_key_of_each_table(matched):
    with pytest.raises(DataError, match=r"No row .* such as 'A-1'.* such as '1'"):
        matched(["A-1", "A-2"], [1, 2])


def test_a_joined_table_with_no_rows_is_refused(matched):
    with pytest.raises(DataError, match="no rows"):
        matched([1], pa.array([], pa.int64()))


@pytest.mark.slow
def test_rows_keep_their_order_and_are_those_of_pandas(stored, monkeypatch):
    monkeypatch.setattr(side, "_MOST_CODES", 5)
    rng = np.random.default_rng(0)
    n = 270_000
    left = pd.DataFrame({"id": rng.integers(0, n, n).astype(str), "g": rng.choice(["a", "b"], n)})
    # Both stop being compact only after the first run of rows.
    left.loc[n - 10 :, "id"], left.loc[n - 10 :, "g"] = "late", list("cdefghijkl")
    right = pd.DataFrame({"id": [*rng.permutation(n)[:5000].astype(str), "late"], "y": rng.random(5001)})
    table = open_table(stored("left", **left), join=stored("right", **right), key="id")
    expected = left.merge(right, how="left")
    assert table.head(["y", "g"], 500)["y"].to_pandas().equals(expected["y"][:500])
    pd.testing.assert_frame_equal(table.to_pandas(text=["id"]), expected)


def test_keys_of_several_columns_and_other_names_and_a_chain(stored):
    visits = stored("visits", person=[1, 1, 2], year=[2018, 2019, 2018])
    homes = stored("homes", who=[1, 1, 2], YEAR=[2019, 2018, 2019], zip=["b", "a", "c"])
    areas = stored("areas", zip=["a", "b"], rural=[True, False])
    expected = {"person": [1, 1, 2], "zip": ["a", "b", None], "rural": [True, False, None]}
    for reading in (
        {"join": [homes, areas], "key": ["person=who,year", "zip"]},
        {"join": [{"data": homes, "key": {"person": "who", "year": "year"}}, areas], "key": "zip"},
    ):
        table = open_table(visits, **reading)
        assert table.columns == ["person", "year", "zip", "rural"]
        assert cells(table, *expected) == expected


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        ({"join": "a.csv"}, "Name it with `key`"),
        ({"key": "id"}, "there is no `join`"),
        ({"join": ["a", "b", "c"], "key": ["x", "y"]}, "3 tables to join and 2 keys"),
    ],
)
def test_keys_must_fit_the_joins(reading, message):
    with pytest.raises(ConfigError, match=message):
        open_table(pa.table({"id": [1]}), **reading)


def test_a_column_of_both_tables_is_one_only_if_they_agree(tmp_path):
    (left := tmp_path / "decisions.csv").write_text("id,sex,score\n1,f,5\n2,m,6\n3,f,7\n")
    (right := tmp_path / "outcomes.csv").write_text("id,Sex,score\n2,m,6.0\n1,f,9\n")
    table = open_table(left, join=right, key="id")
    assert table.columns == ["id", "sex", "decisions.score", "outcomes.score"]
    assert table.resolve("outcomes.sex", "x") == "sex"
    assert cells(table, "outcomes.score", numeric=["outcomes.score"]) == {"outcomes.score": [9, 6, None]}
    with pytest.raises(DataError, match=r"values differ.*'decisions\.score' or 'outcomes\.score'"):
        table.resolve("Score", "--score")


def test_each_table_is_read_by_its_own_rules(tmp_path):
    (left := tmp_path / "a.csv").write_text("id,x\n1,1.250\n2,0.5\n")
    text = "Export of May\n\nid;town;rate;amount;age\n2;Köln;0,5;1.250;999\n1;Graz;0,25;2.500;40\n"
    (right := tmp_path / "b.csv").write_bytes(text.encode("cp1252"))
    join = {"data": right, "key": "id", "encoding": "cp1252", "missing": {"age": [999]}}
    frame = load_data(left, join=join, where="age is null")
    assert frame.drop(columns="age").values.tolist() == [[2, 0.5, "Köln", 0.5, 1250]]


def test_names_and_values_never_become_sql(stored):
    key, odd = "k\"'); DROP TABLE t0; --", 'a "b", c'
    table = open_table(stored("l", **{key: ["'"]}), join=stored("r", **{key: ["'"], odd: ["';"]}), key=key)
    assert cells(table, odd) == {odd: ["';"]}


def test_the_fingerprint_covers_each_table_the_key_and_the_filter(stored):
    left = stored("left", id=[1, 2], other=[2, 1])

    def fingerprint(y=(0, 1), key="id", where=None):
        return open_table(left, join=stored("right", id=[1, 2], y=y), key=key, where=where).fingerprint()

    changed = fingerprint(y=(1, 1)), fingerprint(key="other=id"), fingerprint(where="y = 1")
    assert len({fingerprint(), fingerprint(), open_table(left).fingerprint(), *changed}) == 5


def test_a_joined_file_that_changes_is_noticed(tmp_path):
    (right := tmp_path / "b.csv").write_text("id,y\n1,0\n")
    table = open_table(pa.table({"id": [1]}), join=right, key="id")
    right.write_text("id,y\n1,1\n2,0\n")
    with pytest.raises(DataError, match=r"b\.csv changed"):
        table.check_unchanged()


def test_no_copy_of_the_rows_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    load_data(pa.table({"id": [1]}), join=pa.table({"id": [1], "y": [1]}), key="id", where="y = 1")
    gc.collect()
    assert not list(tmp_path.iterdir())
