"""`where` means the same of text as of typed columns, and can look at nothing but its row."""

from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.data.opening import load_data, open_table

BIG = 1234567890123456789
TEXT = f"""row;Year;loan type;amount;limit;day;paid;zip;id;region
1;2018;auto;9,5;10;13/01/2018;True;007;{BIG};NA
2;2018;Auto ;1.200,5;900;01/02/2018;False;7;{BIG + 1};EU
3;2019;home;100;1000;02/01/2019;True;070;3;EU
4;NA;;;5;;;;;
"""
TYPED = {
    "row": [1, 2, 3, 4],
    "Year": [2018.0, 2018.0, 2019.0, float("nan")],
    "loan type": ["auto", "Auto ", "home", None],
    "amount": [9.5, 1200.5, 100, None],
    "limit": [10, 900, 1000, 5],
    "day": [date(2018, 1, 13), date(2018, 2, 1), date(2019, 1, 2), None],
    "paid": [True, False, True, None],
    "zip": ["007", "7", "070", None],
    "id": [BIG, BIG + 1, 3, None],
    "region": ["NA", "EU", "EU", None],
}


@pytest.fixture(params=["text", "typed"])
def loans(request, tmp_path):
    if request.param == "text":
        (path := tmp_path / "loans.csv").write_text(TEXT)
    else:
        pq.write_table(pa.table(TYPED), path := tmp_path / "loans.parquet")
    return path


def kept(data, where, **reading):
    batches = open_table(data, where=where, **reading).batches(["row"], numeric=["row"])
    return [row for batch in batches for row in batch["row"].to_pylist()]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("""year = 2018 and "LOAN TYPE" = 'auto'""", [1, 2]),
        ("year > 2018 -- the latest", [3]),
        ("year = '2018'", [1, 2]),
        ("year is null", [4]),
        ("year like '%19'", [3]),
        ("amount > 20", [2, 3]),
        ("amount > '20'", [2, 3]),
        ('amount < "limit"', [1, 3]),
        ("amount * 2 between 19 and 200", [1, 3]),
        ("coalesce(amount, 0) < 10", [1, 4]),
        ("day >= '2018-02-01'", [2, 3]),
        ("day in ('2018-02-01', '2019-01-02')", [2, 3]),
        ("day + interval 1 day < date '2018-02-01'", [1]),
        ("month(day) = 1 and extract(year from day) = 2019", [3]),
        ("paid", [1, 3]),
        ("paid = false", [2]),
        ("paid = 1", [1, 3]),
        ("paid = 'true'", [1, 3]),
        ("zip = '007'", [1]),
        ("zip = 7", [1, 2]),
        (f"id = {BIG + 1}", [2]),
        ("region = 'NA'", [1]),
        ("region is not null", [1, 2, 3]),
        (""""loan type" not in ('auto')""", [3]),
        ("true", [1, 2, 3, 4]),
    ],
)
def test_comparisons_mean_what_they_say(loans, where, rows):
    assert kept(loans, where) == rows


def test_codes_for_no_value_are_blanks(loans):
    assert kept(loans, '"limit" > 100', missing={"limit": [1000]}) == [2]


def test_day_and_month_that_cannot_be_told_apart_need_a_format():
    table = pa.table({"row": [1, 2], "day": ["01/02/2018", "02/01/2018"]})
    with pytest.raises(DataError, match="date_format"):
        kept(table, "day >= '2018-02-01'")
    assert kept(table, "day >= '2018-02-01'", date_format="%m/%d/%Y") == [2]


def test_the_clock_is_part_of_the_fingerprint():
    table = pa.table({"row": [1, 2], "day": [str(date.today() - timedelta(n)) for n in (5, 50)]})
    assert kept(table, "day > current_date - 30") == kept(table, "day > now() - interval 30 day") == [1]
    assert len({open_table(table, where="day < now()").fingerprint() for _ in range(2)}) == 2


def test_grouped_rows_are_filtered_and_counted_as_single_ones_are(loans):
    extra = pa.table({"row": [1, 2, 3, 4], "g": list("aabb")})
    table = open_table(loans, join=extra, key="row", where="""g = 'b' or "loan type" = 'auto' and paid""")
    groups = [
        pair
        for batch, times in table.counted(["g"])
        for pair in zip(batch["g"].to_pylist(), times, strict=True)
    ]
    assert sorted(group for group, n in groups for _ in range(int(n))) == ["a", "b", "b"]
    assert f"Of the 4 rows of {loans.name}, 3 were kept" in table.notices[-1].message


def test_rows_that_blanks_leave_out_are_counted(loans, caplog):
    assert len(load_data(loans, where="year <> 2018")) == 1
    assert "undecided in 1 rows" in caplog.text


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer = 2018", "Did you mean 'Year'"),
        ('region = "EU"', "single quotes: 'EU'"),
        ("year = 1900", "keeps none of the 4 rows"),
        ("region > 5", r"no number in data row 2 of column 'region'"),
    ],
)
def test_a_filter_that_does_not_fit_the_table_says_why(loans, where, message):
    with pytest.raises(DataError, match=message):
        kept(loans, where)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("year = ", "not one SQL expression"),
        ("true; copy (select 1) to '{out}'", "not one SQL expression"),
        ("true from '{own}'", "not one SQL expression"),
        ("true) or (true", "not one SQL expression"),
        ("year in (select 1 from '{own}')", "columns of one row"),
        ("row_number() over () < 3", "columns of one row"),
        ("max(year) > 0", "cannot be applied"),
        ("read_text('{own}') is not null", "cannot be applied"),
        ("random() < 0.5", "other rows each time"),
        ("day > '01/02/2018'", "year first"),
    ],
)
def test_it_is_one_expression_of_one_row(tmp_path, where, message):
    (own := tmp_path / "loans.csv").write_text(TEXT)
    with pytest.raises(ConfigError, match=message):
        kept(own, where.format(own=own, out=tmp_path / "out.csv"))
    assert list(tmp_path.iterdir()) == [own]
