import gzip
import hashlib
import json
import subprocess
import sys
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe.fairness.core.errors import DataError, MissingFileError
from fairpipe.fairness.data.opening import load_data, open_table, table_from_frame

PEOPLE = {"g": ["NA", "007", "Zoë", "NA"], "y": [1, 0, 1, 0], "s": [1.234, 2.5, 0.1, -3.0]}


def cells(table, columns=None, numeric=()):
    return pa.Table.from_batches(table.batches(columns or table.columns, numeric=numeric)).to_pydict()


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed csv": lambda frame, path: frame.to_csv(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "parquet": lambda frame, path: frame.set_axis([9, 3, 5, 1]).to_parquet(path),
    "xlsx": lambda frame, path: save_workbook(path, one=[list(frame), *frame.values.tolist()]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", SAVERS)
def test_a_file_is_known_by_the_digest_of_its_bytes_and_loses_its_index(tmp_path, form, pack):
    path = tmp_path / "people.dat"
    SAVERS[form](pd.DataFrame(PEOPLE), path)
    path.write_bytes(pack(path.read_bytes()))
    table = open_table(path)
    assert (table.fingerprint(), table.columns) == (
        hashlib.sha256(path.read_bytes()).hexdigest(),
        list(PEOPLE),
    )


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("source", ["-", "/dev/stdin"])
@pytest.mark.slow
def test_a_pipe_is_read_twice_without_pandas(tmp_path, form, source):
    SAVERS[form](pd.concat([pd.DataFrame(PEOPLE)] * (1000 if form == "csv" else 1)), tmp_path / "people")
    script = (
        "import sys; from fairpipe.fairness.data.opening import open_table\n"
        "table = open_table(sys.argv[1])\n"
        "sizes = [sum(map(len, table.batches(['g', 'y', 's'], numeric=['y', 's']))) for _ in range(2)]\n"
        "print(sizes, table.parse_number('1,234'), {'pandas', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-W", "error", "-c", script, source]
    done = subprocess.run(command, input=(tmp_path / "people").read_bytes(), capture_output=True, check=True)
    size = 4000 if form == "csv" else 4
    assert (done.stdout.decode().strip(), done.stderr) == (f"[{size}, {size}] 1234.0 set()", b"")


@pytest.mark.parametrize("form", ["parquet", "xlsx", "jsonl"])
def test_a_file_cut_short_is_refused(tmp_path, form):
    path = tmp_path / "people"
    SAVERS[form](pd.DataFrame(PEOPLE), path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DataError, match=r"damaged|Line 4 "):
        cells(open_table(path))


def test_a_missing_file(tmp_path):
    with pytest.raises(MissingFileError, match=r"nowhere\.csv does not exist"):
        open_table(tmp_path / "nowhere.csv")


def test_a_workbook_with_a_cover_a_title_and_merged_cells(tmp_path):
    path = tmp_path / "book.xlsx"
    rows = [[], [None, "Hiring"], [None, "g", "y"], [None, "a", 1], [None, None, 0], [None, "b", 1]]
    book = save_workbook(path, cover=[["Read me"]], data=[*rows, [None, "Total", 2]])
    book["data"].merge_cells("B4:B5")
    book.save(path)
    table = open_table(path)
    assert cells(table) == {"g": ["a", "a", "b"], "y": ["1", "0", "1"]}
    assert {notice.code for notice in table.notices} == {"title_rows", "sheet", "totals_row"}
    with pytest.raises(DataError, match=r"Sheet 'data' of book\.xlsx was read, and not 'cover'"):
        table.resolve("race", "--sensitive")


def test_json_lines_may_change_type_and_keys_in_the_last_row(tmp_path):
    path = tmp_path / "people.jsonl"
    records = [{"g": 1, "y": True}] * 25_000 + [{"g": "other", "late": 0.5}]
    path.write_text("\n".join(map(json.dumps, records)))
    read = cells(open_table(path), numeric=["late"])
    assert [read[key][-2:] for key in ("g", "y", "late")] == [["1", "other"], ["true", ""], [None, 0.5]]


def test_a_parquet_folder_with_partitions_and_differing_schemas(tmp_path):
    parts = {
        "g=007": {"y": pa.array([1], pa.int8()), "z": [1]},
        "g=A%2FB": {"z": ["one"], "y": [0.5], "new": [True]},
        "g=__HIVE_DEFAULT_PARTITION__": {"y": [None], "z": [None]},
    }
    for folder, columns in parts.items():
        (tmp_path / folder).mkdir()
        pq.write_table(pa.table(columns), tmp_path / folder / "part-0")
    (tmp_path / "_SUCCESS").touch()
    table = open_table(tmp_path)
    assert cells(table) == {
        "g": ["007", "A/B", ""],
        "y": [1, 0.5, None],
        "z": ["1", "one", None],
        "new": [None, True, None],
    }
    assert cells(table, ["g"]) == {"g": ["007", "A/B", ""]}
    assert [notice.code for notice in table.notices] == ["differing_schemas"]
    before = table.fingerprint()
    (tmp_path / "g=007").rename(tmp_path / "g=008")
    assert open_table(tmp_path).fingerprint() != before


def test_folders_that_are_no_plain_table(tmp_path):
    with pytest.raises(DataError, match="holds no table"):
        open_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="Delta"):
        open_table(tmp_path)


def test_parquet_types(tmp_path):
    columns = {
        "d": [Decimal("1.234"), None],
        "f": pa.array([0.5, float("nan")], pa.float32()),
        "t": pa.array(["0,5", "NA"], pa.large_string()),
        "v": pa.array(["2", None], pa.string_view()),
        "c": pa.array(["3", None]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "types.parquet")
    table = open_table(tmp_path / "types.parquet")
    first = {"d": 1.234, "f": 0.5, "t": 0.5, "v": 2, "c": 3}
    assert cells(table, numeric=list(columns)) == {name: [value, None] for name, value in first.items()}
    assert table.to_pandas().iloc[0].to_dict() == first


def test_names_match_loosely_only_where_that_is_unambiguous():
    table = table_from_frame(pd.DataFrame([[1, 2, 3]], columns=[" Gender ", "Age", "AGE"]), "loans.csv")
    assert [table.resolve(name, "--x") for name in ("gender", "AGE")] == [" Gender ", "AGE"]
    with pytest.raises(DataError, match="could be any of 'Age', 'AGE'"):
        table.resolve("age", "--x")
    with pytest.raises(
        DataError, match=r"--x names column 'gendre', which loans\.csv does not have\. Did you"
    ):
        table.resolve("gendre", "--x")


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_columns_of_one_name(tmp_path, form):
    both = pa.Table.from_arrays([[1, 2], [1, 2], [3, 4], [3, None]], names=["x", "x", "y", "y"])
    (tmp_path / "csv").write_text("x,x,y,y\n1,1,3,3\n2,2,4,\n")
    pq.write_table(both, tmp_path / "parquet")
    table = table_from_frame(both) if form == "frame" else open_table(tmp_path / form)
    assert cells(table, ["x"], ["x"]) == {"x": [1, 2]}
    with pytest.raises(DataError, match="2 columns called 'y', which differ in data row 2"):
        table.resolve("y", "--y-true")
    assert list(table.to_pandas()) == ["x", "y", "y.1"]
    assert [notice.code for notice in table.notices] == ["duplicate_column"]


def test_a_frame_of_awkward_columns():
    frame = pd.DataFrame(
        {
            "mixed": [1, "a", None],
            "category": pd.Categorical(["b", None, "a"], categories=["a", "b", "unused"]),
            "nullable": pd.array([1, pd.NA, 0], dtype="Int64"),
            "bins": pd.cut([1, 3, 9], [0.5, 2.5, 4.5]),
            7: [0.5, float("nan"), 1],
        }
    )
    assert cells(table_from_frame(frame)) == {
        "mixed": ["1", "a", None],
        "category": ["b", None, "a"],
        "nullable": [1, None, 0],
        "bins": ["(0.5, 2.5]", "(2.5, 4.5]", None],
        "7": [0.5, None, 1],
    }
    digest = table_from_frame(frame[1:]).fingerprint()
    assert (
        digest
        == table_from_frame(frame[1:].copy()).fingerprint()
        != table_from_frame(frame[:2]).fingerprint()
    )
    with pytest.raises(DataError, match="no rows"):
        cells(table_from_frame(frame[:0]))


def test_to_pandas_keeps_words_and_codes(tmp_path, caplog):
    path = tmp_path / "people.csv"
    path.write_text(
        "Title\nword,n,code,id,flag,kept\n NA ,NA,007,12345678901234567,TRUE,1\n"
        "None,2,12,,false,2\n,3,13,1,true,3\nb,4,14,2,true,4\n"
    )
    expected = {
        "word": ["NA", "None", None, "b"],
        "n": [None, 2, 3, 4],
        "code": ["007", "12", "13", "14"],
        "id": ["12345678901234567", None, "1", "2"],
        "flag": [True, False, True, True],
        "kept": ["1", "2", "3", "4"],
    }
    pd.testing.assert_frame_equal(open_table(path).to_pandas(text=["kept"]), pd.DataFrame(expected))
    assert load_data(path)["kept"].tolist() == [1, 2, 3, 4]
    assert "above the table" in caplog.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("adult/adult.data", {"header": None, "skipinitialspace": True}),
        ("german/german.data", {"header": None, "sep": "\t"}),
        ("student/student-por.csv", {"sep": ";"}),
        ("law_school/law_school_clean.csv", {}),
        ("berkeley/UCBadmit.csv", {"sep": ";"}),
        ("callbacks/resumes.csv", {}),
    ],
)
def test_public_data_loads_as_pandas_does_when_told_how(shared_data, name, options):
    expected = pd.read_csv(shared_data / name, **options).reset_index(drop=True).rename(columns=str)
    columns = list(expected) if "header" in options else None
    pd.testing.assert_frame_equal(load_data(shared_data / name, columns=columns), expected)
    assert len(load_data(shared_data / name)) == len(expected)


def test_compas_loads_with_its_equal_columns_merged(compas):
    expected = pd.read_csv(compas).drop(columns=["decile_score.1", "priors_count.1"])
    frame = load_data(compas)
    assert list(frame) == list(expected)
    pd.testing.assert_frame_equal(frame.select_dtypes("number"), expected.select_dtypes("number"))
