"""Patterns, folders and zip files."""

import gzip
import json
import os
import zipfile

import fsspec
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from fairpipe.fairness.core.errors import DataError, MissingFileError
from fairpipe.fairness.data.opening import load_data, open_table
from fairpipe.fairness.data.sources import archive


@pytest.fixture
def logs(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pd.DataFrame):
                content.to_parquet(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "logs"

    return write


def cells(data, *columns, numeric=()):
    return pa.Table.from_batches(open_table(data).batches(columns, numeric=numeric)).to_pydict()


def messages(table):
    table.to_pandas()
    return {notice.code: notice.message for notice in table.notices}


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.csv", "ab"),
        ("**/*.csv", "cdab"),
        ("202?/*.csv", "c"),
        ("[b-z].csv", "b"),
        ("2*", "cd"),
        ("**", "cdab"),
        ("2024/[1]/*.csv", "d"),
    ],
)
def test_a_pattern_takes_the_files_that_match(logs, pattern, found):
    names = ["a.csv", "b.csv", "2024/c.csv", "2024/[1]/d.csv", ".e.csv", "_temporary/f.csv"]
    folder = logs({name: f"g,y\n{name[-5]},1\n" for name in names})
    assert sorted(cells(folder / pattern, "g")["g"]) == sorted(found)


def test_a_name_that_exists_is_no_pattern(logs):
    folder = logs({"a[1].csv": "g,y\nown,1\n", "a1.csv": "g,y\nother,1\n"})
    assert cells(folder / "a[1].csv", "g") == {"g": ["own"]}
    with pytest.raises(MissingFileError, match=r"No file matches .*logs/\*.tsv"):
        open_table(folder / "*.tsv")


def test_columns_are_matched_by_name_and_a_missing_one_is_blank(logs):
    folder = logs(
        {"a.csv": "Sex,y\nf,1\n", "b.csv": "y;extra; SEX \n0;x;m\n", "year=2024/c.csv": "sex,z\nf,1\n"}
    )
    assert cells(folder, "sex", "y", "year") == {
        "sex": ["f", "m", "f"],
        "y": ["1", "0", None],
        "year": [None, None, "2024"],
    }
    assert "lack 'y', 'extra', 'z', 'year'" in messages(open_table(folder))["differing_schemas"]


def test_parquet_files_may_spell_and_store_a_column_differently(logs):
    one, other = pd.DataFrame({"Sex": ["f"], "y": [1]}), pd.DataFrame({"y": [0.5], "sex": [2]})
    folder = logs({"a.parquet": one, "b.parquet": other, "c.parquet": ""})
    assert cells(folder / "*.parquet", "sex", "y") == {"sex": ["f", "2"], "y": [1, 0.5]}


def test_empty_files_and_documents_add_no_rows(logs):
    empty = {"b.csv": "", "c.csv": "g,y\n", "d.csv.gz": gzip.compress(b""), "e.csv": "\ufeff\r\n"}
    others = {"README": "Read me.", "notes.txt": "Of May.", "_SUCCESS": "", "manifest.json": '{"files": 5}'}
    table = open_table(logs({"a.csv": "g,y\nf,1\n", **empty, **others}))
    assert table.to_pandas().to_dict("list") == {"g": ["f"], "y": [1]}
    assert list(messages(table)) == ["files_skipped"]


@pytest.mark.parametrize("files", [2, 40])
@pytest.mark.parametrize(
    ("suffix", "whole", "cut"),
    [
        ("csv", b"g,y,p\nf,1,1\nm,0,1\n", b"g,y,p\nf,1,1\nm,0"),
        ("tsv", b"g\ty\tp\nfemale\t1\t1\n", b"g\ty\tp\nfemale\t1\t1\nfem"),
        ("jsonl", b'{"g": "f"}\n{"g": "m"}\n', b'{"g": "f"}\n{"g": "m"}\n{"g": "'),
        ("csv.gz", gzip.compress(b"g,y\nf,1\n"), gzip.compress(b"g,y\nf,1\n")[:-6]),
    ],
    ids=["csv", "first cell", "jsonl", "gzip"],
)
def test_a_half_written_file_is_named(logs, files, suffix, whole, cut):
    folder = logs({f"{n:02}.{suffix}": cut if n == files // 2 else whole for n in range(files)})
    with pytest.raises(DataError, match=f"logs/{files // 2:02}.{suffix}") as raised:
        cells(folder, "g")
    assert " to logs/" not in str(raised.value)


def test_each_file_keeps_its_own_rules_and_decimal_mark(logs):
    folder = logs(
        {
            "de.csv": "Bericht\n\ng;s\nf;1,250\nm;0,5\nm;2.000\n".encode("utf-16"),
            "us.csv": 'g,s\nf,"1,250"\nm,0.5\nm,2.125\nTotal,1252.625\n',
        }
    )
    expected = [1.25, 0.5, 2000, 1250, 0.5, 2.125]
    assert cells(folder, "s", numeric=["s"])["s"] == load_data(folder)["s"].tolist() == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "g,y\nf,1\n", "a.jsonl": '{"g": "f"}\n'}, "logs/a.csv and logs/a.jsonl are in different"),
        ({"a.csv": "g,y\nf,1\n", "a.parquet": pd.DataFrame({"g": ["f"]})}, "different formats"),
        ({"a.csv": "g,y\nf,1\n", "b.csv": "town,size\nx,1\n"}, "logs/b.csv has none of the columns"),
        ({"a.csv": "g,y\nf,1\n", "a.csv.gz": gzip.compress(b"g,y\nf,1\n")}, "would count twice"),
        ({"a.csv": ""}, "every file is empty"),
        ({"t/_delta_log/0.json": "{}", "t/a.parquet": "PAR1"}, "Delta format.*own folder"),
        ({".hoodie/hoodie.properties": "", "a.parquet": "PAR1"}, "Hudi"),
        ({"metadata/v1.metadata.json": "{}", "data/a.parquet": "PAR1"}, "Iceberg"),
    ],
)
def test_files_that_are_not_one_table_are_refused(logs, files, message):
    with pytest.raises(DataError, match=message):
        open_table(logs(files))


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_small_files_give_what_each_would_and_hold_no_handles(logs, form):
    def written(n):
        rows = [{"g": f"g{n}", "y": str(y)} for y in range(1 + n % 3)]
        if form == "jsonl":
            return "\n".join(map(json.dumps, rows))
        title = "Decisions of May\n\n" * (n == 70)
        return title + "g,y\n" + "\n".join(",".join(row.values()) for row in rows) + "\n# end" * (n == 20)

    folder = logs({f"{n:03}.{form}": written(n) for n in range(150)})
    handles = psutil.Process().num_fds()
    table = open_table(folder)
    assert psutil.Process().num_fds() <= handles + 10
    assert table.to_pandas()["g"].tolist() == [f"g{n}" for n in range(150) for _ in range(1 + n % 3)]
    assert len(table._source._members) < 50
    if form == "csv":
        assert "logs/070.csv" in messages(table)["title_rows"]
        assert "logs/020.csv" in messages(table)["footer_rows"]


def test_a_new_file_changes_the_table_and_a_link_to_an_old_one_does_not(logs):
    table = open_table((folder := logs({"a.csv": "g,y\nf,1\n"})) / "**/*.csv")
    os.symlink(folder, folder / "again")  # noqa: PTH211
    os.symlink(folder / "a.csv", folder / "latest.csv")  # noqa: PTH211
    logs({"notes.md": "Hello."})
    table.check_unchanged()
    logs({"b.csv": "g,y\nm,1\n"})
    with pytest.raises(DataError, match="changed during the audit"):
        table.check_unchanged()


def test_a_pattern_of_urls(tmp_path):
    for name in ("a.jsonl.gz", "b.jsonl.gz", "c.txt"):
        with fsspec.open(f"memory://{tmp_path}/day=1/{name}", "wb") as file:
            file.write(gzip.compress(json.dumps({"g": name[0]}).encode()))
    assert cells(f"memory://{tmp_path}/*/*.jsonl.gz", "g", "day") == {"g": ["a", "b"], "day": ["1", "1"]}


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return path


def test_a_zip_file_gives_its_tables(tmp_path):
    litter = {"__MACOSX/x/._a.csv": b"\0\5", "x/": "", "x/.DS_Store": b"\0", "README.md": "Hello."}
    path = zipped(tmp_path / "t.zip", {"x/b.csv": "y,g\n0,m\n", "x/a.csv": "g,y\nf,1\n", **litter})
    assert load_data(path).to_dict("list") == {"g": ["f", "m"], "y": [1, 0]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no table"),
        ({"a.csv.gz": gzip.compress(b"g,y\nf,1\n")}, "t.zip/a.csv.gz is itself compressed"),
        ({"a.csv": "g,y\n" + "f,1\n" * 500_000}, "unpacks to over 500 times"),
        ({"t/_delta_log/0.json": "{}", "t/a.parquet": ""}, "Delta"),
    ],
)
def test_a_zip_file_that_cannot_be_read_says_why(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(archive, "_ANY_RATIO_BYTES", 1000)
    with pytest.raises(DataError, match=message):
        open_table(zipped(tmp_path / "t.zip", files))


def test_a_zip_file_that_is_cut_short_is_named(tmp_path):
    path = zipped(tmp_path / "t.zip", {"a.csv": "g,y\nf,1\n"})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=r"t\.zip .* cut short"):
        open_table(path)
