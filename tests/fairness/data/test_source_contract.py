"""What every `DataSource` promises. A new source adds one line to `SOURCES`."""

import gzip
import pkgutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import fsspec
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import write_deltalake

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data import opening, sources

PEOPLE = {"g": ["NA", "007", "Zoë", "NA"], "y": [1, 0, 1, 0], "s": [1.234, 2.5, 0.1, -3.0]}
OTHERS = {**PEOPLE, "y": [1, 0, 1, 1]}


def saved(write, pack=bytes):
    def save(frame, path):
        write(frame, path)
        path.write_bytes(pack(path.read_bytes()))
        return path

    return save


def workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.values.tolist()]:
        book.active.append(row)
    book.save(path)


def folder(frame, path):
    path.mkdir(exist_ok=True)
    frame[:1].to_parquet(path / "a.parquet")
    frame[1:].to_parquet(path / "b.parquet")
    return path


def pattern(frame, path):
    path.mkdir(exist_ok=True)
    frame[:1].to_csv(path / "a.csv", index=False)
    frame.iloc[1:, ::-1].to_csv(path / "b.csv", index=False, sep=";", decimal=",")
    return path / "*.csv"


def archive(frame, path):
    with zipfile.ZipFile(path, "w") as packed:
        packed.writestr("people.csv", frame.to_csv(index=False))


def arrow_stream(frame, path):
    with pa.ipc.new_stream(path, (table := pa.Table.from_pandas(frame)).schema) as stream:
        stream.write(table)


def delta(frame, path):
    write_deltalake(path, frame, mode="overwrite")
    return path


def url(frame, path):
    with fsspec.open(place := f"memory://{path}", "wb") as file:
        frame.to_parquet(file)
    return place


def database(frame, path):
    with closing(sqlite3.connect(path := path.with_suffix(".sqlite"))) as connection:
        frame.to_sql("people", connection, index=False, if_exists="replace")
    return path


def open_table(data, **reading):
    is_database = isinstance(data, Path) and data.suffix == ".sqlite"
    return opening.open_table(data, **reading, query="people" if is_database else None)


FILES = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "parquet": lambda frame, path: frame.to_parquet(path, index=True),
    "xlsx": workbook,
    "zip": archive,
    "feather": lambda frame, path: frame.to_feather(path),
    "arrows": arrow_stream,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
}
SOURCES = {
    **{name: saved(write) for name, write in FILES.items()},
    **{f"{name}.gz": saved(write, gzip.compress) for name, write in FILES.items()},
    "folder": folder,
    "pattern": pattern,
    "delta": delta,
    "url": url,
    "database": database,
    "pandas": lambda frame, _: frame,
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "polars": lambda frame, _: pl.from_pandas(frame).with_columns(pl.col("g").cast(pl.Categorical)),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "duckdb": lambda frame, _: duckdb.connect().from_df(frame),
}
"""Each stores a frame, at the path if it needs one, and returns what a user would give as the data."""


@pytest.fixture(params=SOURCES)
def store(request, tmp_path):
    # The name says nothing of the format.
    return lambda rows: SOURCES[request.param](pd.DataFrame(rows), tmp_path / "people.dat")


def cells(table, columns):
    return pa.Table.from_batches(table.batches(columns, numeric=["y", "s"])).to_pydict()


def test_every_source_is_under_contract(tmp_path):
    frame = pd.DataFrame(PEOPLE)
    opened = [open_table(make(frame, tmp_path / str(at))) for at, make in enumerate(SOURCES.values())]
    tested = {type(table._source).__module__.rpartition(".")[2] for table in opened}
    assert tested == {module.name for module in pkgutil.iter_modules(sources.__path__)}


def test_it_gives_the_same_rows_every_time(store):
    table = open_table(store(PEOPLE))
    assert table.columns == list(PEOPLE)
    assert cells(table, list(PEOPLE)) == cells(table, list(PEOPLE)) == PEOPLE
    assert pa.types.is_dictionary(next(table.batches(["g"]))["g"].type)
    pd.testing.assert_frame_equal(table.to_pandas(), pd.DataFrame(PEOPLE))


def test_it_gives_only_the_columns_asked_for_in_their_order(store):
    assert list(cells(open_table(store(PEOPLE)), ["s", "y"]).items()) == [(n, PEOPLE[n]) for n in "sy"]


def test_its_partitions_hold_each_row_once(store):
    table = open_table(store(PEOPLE))
    assert [value for piece in table.split(3) for value in cells(piece, ["y", "s"])["s"]] == PEOPLE["s"]


def test_its_fingerprint_follows_the_content(store):
    table = open_table(data := store(PEOPLE))
    before = table.fingerprint()
    cells(table, list(PEOPLE))
    assert (
        before
        == table.fingerprint()
        == open_table(data).fingerprint()
        != open_table(store(OTHERS)).fingerprint()
    )


def test_other_rows_are_never_read_under_the_old_fingerprint(store):
    table = open_table(store(PEOPLE))
    table.check_unchanged()
    store({name: 2 * values for name, values in OTHERS.items()})
    try:
        table.check_unchanged()
    except DataError as error:
        assert "changed during the audit" in str(error)  # noqa: PT017
    else:
        assert cells(table, list(PEOPLE)) == PEOPLE


def test_no_rows_are_an_error(store):
    with pytest.raises(DataError, match=r"no rows|is empty"):
        cells(table := open_table(store(pd.DataFrame(PEOPLE)[:0])), table.columns)


def test_a_sheet_that_it_lacks_is_an_error(store):
    with pytest.raises(DataError, match="sheet"):
        open_table(store(PEOPLE), sheet="2042")


def test_a_new_source_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "dice.py").write_text(
        "import pyarrow as pa\n"
        "from fairpipe.fairness.data.source import Column, DataSource\n"
        "class Dice(DataSource):\n"
        "    def batches(self, positions, plain):\n"
        "        yield [pa.array([1, 6]) for _ in positions]\n"
        "def open_if_own(origin):\n"
        "    return Dice('dice', [Column('y', pa.int64())]) if origin.place == 'dice://2' else None\n"
    )
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    assert open_table("dice://2").to_pandas()["y"].tolist() == [1, 6]
