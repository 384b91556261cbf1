"""Dotted columns, on each kind of source."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe import FairnessAnalyzer, load_data
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrow.arrays import trimmed
from fairpipe.fairness.data.opening import open_table

ROWS = [
    {"id": 1, "who": {"sex": "f", "home": {"zip": "007"}, "http.verb": "get", "tags": ["a", "b"]}, "y": 1},
    {"id": 2, "who": {"sex": "m", "home": None, "http.verb": "put", "tags": []}, "y": 0},
    {"id": 3, "who": None, "y": 1},
    {"id": 4, "who": {"sex": 'é"', "home": {"zip": "9"}, "http.verb": None, "tags": ["c"]}, "y": 0},
]


def as_json(rows):
    return pd.DataFrame([row | {"who": row["who"] and json.dumps(row["who"])} for row in rows])


def lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def written(path, write):
    write(path)
    return path


def database(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        as_json(rows).to_sql("log", connection, index=False)
    return f"sqlite:///{path}"


STORES = {
    "lines": lines,
    "array": lambda path, rows: written(path, lambda to: to.write_text(json.dumps(rows, indent=2))),
    "document": lambda path, rows: written(path, lambda to: to.write_text(json.dumps({"data": rows}))),
    "json in json": lambda path, rows: lines(path, [row | {"who": json.dumps(row["who"])} for row in rows]),
    "parquet": lambda path, rows: written(path, lambda to: pq.write_table(pa.Table.from_pylist(rows), to)),
    "arrow": lambda _, rows: pa.Table.from_pylist(rows),
    "dicts": lambda _, rows: pd.DataFrame(rows),
    "csv": lambda path, rows: written(path, lambda to: as_json(rows).to_csv(to, index=False)),
    "csv of dicts": lambda path, rows: written(path, lambda to: pd.DataFrame(rows).to_csv(to, index=False)),
    "database": database,
}


@pytest.fixture(params=STORES)
def opened(request, tmp_path):
    query = {"query": "select * from log"} if request.param == "database" else {}
    return lambda rows=ROWS, **how: open_table(STORES[request.param](tmp_path / "log", rows), **query, **how)


def cells(table, name):
    return [cell for batch in table.batches([name]) for cell in trimmed(batch[0]).to_pylist()]


def test_fields_at_any_depth(opened):
    table = opened()
    assert cells(table, "who.sex") == ["f", "m", None, 'é"']
    assert cells(table, "who.home.zip") == ["007", None, None, "9"]
    assert cells(table, "who.http.verb") == ["get", "put", None, None]
    assert cells(table, "who.tags.1") == ["b", None, None, None]
    assert cells(table, "y") == ["1", "0", "1", "0"]
    assert table.resolve("WHO.Sex", "--x") == "who.sex"


@pytest.mark.parametrize("name", ["who.sexx", "woh.sex", "sex"])
def test_a_misspelt_path(opened, name):
    with pytest.raises(DataError, match=rf"names column '{name}', .* Did you mean 'who.sex'\?"):
        opened().resolve(name, "--sensitive")


def test_where_and_missing(opened):
    table = opened(where="who.sex in ('f', 'm')", missing={"who.home.zip": ["007"]})
    assert (cells(table, "id"), cells(table, "who.home.zip")) == (["1", "2"], [None, None])


def test_keys_on_both_sides(opened):
    places = pa.Table.from_pylist(
        [{"at": {"code": "f", "name": "women"}}, {"at": {"code": "m", "name": "men"}}]
    )
    table = opened(join=places, key="who.sex=at.code")
    assert cells(table, "at.name") == ["women", "men", None, None]
    assert cells(table, "who.home.zip") == ["007", None, None, "9"]


def test_a_model_gets_the_fields_and_not_the_cell_that_holds_them(opened):
    table = opened()
    table.resolve("who.sex", "sensitive")
    frame = table.to_pandas(flat=True)
    assert set(frame.columns) == {"id", "who.sex", "who.home.zip", "who.http.verb", "who.tags", "y"}
    assert frame["who.home.zip"].dropna().tolist() == ["007", "9"]


def test_parents_of_other_kinds_are_blank_and_a_key_may_come_last(tmp_path):
    parents = [None, 5, "who", ["sex"], {}, {"age": {"sex": "no"}}] * 5000 + [{"sex": "f"}]
    rows = [{"who": parent, "sex": "top"} for parent in parents]
    for data in (lines(tmp_path / "log", rows), pd.DataFrame(rows)):
        assert cells(open_table(data), "who.sex") == [None] * 30_000 + ["f"]


def test_a_column_with_a_dot_in_its_name_wins(tmp_path):
    rows = [{"who": {"sex": "inner"}, "who.sex": "outer"}] * 2
    for store in ("lines", "parquet", "arrow"):
        assert cells(open_table(STORES[store](tmp_path / store, rows)), "who.sex") == ["outer"] * 2


def test_a_key_is_no_pattern_or_path(tmp_path):
    keys = ["*", "$[0]", "a'; --", 'b"', "(c"]
    table = open_table(lines(tmp_path / "log", [{"who": {key: key for key in keys}}] * 2))
    assert [cells(table, f"who.{key}")[0] for key in keys] == keys


def test_maps(tmp_path):
    tags = pa.array([[("sex", "f")], None, [("age", "3")], [("sex", "m")]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"tags": tags}), path := tmp_path / "log")
    assert cells(open_table(path), "tags.sex") == ["f", None, None, "m"]
    assert cells(open_table(load_data(path)), "tags.sex") == ["f", None, None, "m"]


def test_one_field_of_parquet_is_read_without_its_siblings(tmp_path):
    rows = [{"who": {"text": f"a long text {row}", "sex": "fm"[row % 2]}} for row in range(100)]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "log", row_group_size=50)
    with path.open("r+b") as file:
        file.seek(4)
        file.write(bytes(100))  # The texts' first page.
    table = open_table(path)
    assert cells(table, "who.sex") == ["f", "m"] * 50
    pieces = table.split(2)
    assert [cells(piece, "who.sex") for piece in pieces] == [["f", "m"] * 25] * 2
    with pytest.raises(DataError, match="damaged"):
        cells(table, "who.text")


def test_a_cell_that_is_cut_short(tmp_path):
    frame = pd.DataFrame({"who": ['{"sex": "f"}', "unknown", '{"sex": "'], "y": 1})
    with pytest.raises(DataError, match="JSON in data row 3 of column 'who' in the DataFrame is cut short"):
        cells(open_table(frame), "who.sex")


def test_json_has_a_decimal_point_in_a_file_of_decimal_commas(tmp_path):
    (path := tmp_path / "log").write_text('rate;out\n0,5;"{""p"": 1.250}"\n0,25;"{""p"": 2.125}"\n')
    [batch] = open_table(path).batches(["out.p"], numeric=["out.p"])
    assert batch[0].to_pylist() == [1.25, 2.125]


LOG = [
    {"who": {"sex": "fm"[row % 2], "band": "[18, 25]", "tags": ["a"]}, "out": {"y": int(row % 10 < 3)}}
    for row in range(200)
]


@pytest.mark.parametrize("store", ["lines", "parquet"])
def test_validate(cli, tmp_path, store):
    common = (
        "validate",
        "--data",
        STORES[store](tmp_path / "log", LOG),
        "--y-pred",
        "out.y",
        "--format",
        "json",
    )
    report = json.loads(cli(*common, "--sensitive", "who.sex", "--control", "who.band").out)
    assert {one["group"]: one["selection_rate"] for one in report["groups"]} == {"f": 0.4, "m": 0.2}
    assert "Name one of its fields: 'who.sex', 'who.band'" in cli(*common, "--sensitive", "who").err
    assert "as 'who.tags.0'" in cli(*common, "--sensitive", "who.tags").err


def test_the_analyzer_takes_dotted_names():
    analyzer = FairnessAnalyzer.from_dataframe(pd.DataFrame(LOG), y_pred_col="out.y", sensitive_col="who.sex")
    assert analyzer.demographic_parity_difference().value == pytest.approx(0.2)


@pytest.mark.parametrize("store", ["lines", "parquet", "csv"])
def test_people_who_repeat_are_found_within_records(cli, tmp_path, store):
    rows = [
        {"who": {"id": f"u{row % 80}", "sex": "fm"[row % 2], "seen": row}, "y": int(row % 80 % 3 == 0)}
        for row in range(1600)
    ]
    data = STORES[store](tmp_path / "log", rows)
    done = cli("validate", "--data", data, "--y-pred", "y", "--sensitive", "who.sex", "--format", "json")
    assert any("Values of 'who.id' repeat" in one["message"] for one in json.loads(done.out)["warnings"])
