"""Dates as people write them. The expected values are Python's own."""

import random
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.data.cells.dates import DateColumn

EVE, LATE = datetime(2024, 12, 31), datetime(2024, 12, 31, 22, 5, 9)


def read(*runs, **how):
    column = DateColumn("at", "log.csv", lambda: map(pa.array, runs), **how)
    return [value for run in column.runs() for value in run.to_pylist()]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-12-31", "2024/12/31", "31/12/2024", "12/31/24", "31.12.2024", "31-12-24", " 31. 12. 2024 "),
        *("31 Dec 2024", "Dec 31, 2024", "December 31st, 2024", "31DEC2024", "31-Dec-24", "2024年12月31日"),
        *("Tuesday, 31 December 2024", "20241231", 20241231, 20241231.0, 45657, "45657", 1735603200),
        *(1735603200000, 1735603200000.0, 1735603200 * 10**9, "12/31/2024 12:00 AM", date(2024, 12, 31), EVE),
    ],
)
def test_a_day(cell):
    assert read([cell, None]) == [EVE, None]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-12-31T22:05:09", "2024-12-31 22:05:09Z", "2025-01-01T03:35:09+05:30", "20241231T220509"),
        *("2024-12-31 18:35:09 -0330", "12/31/2024 10:05:09 PM", "31/Dec/2024:23:05:09 +0100"),
        *("Tue, 31 Dec 2024 22:05:09 GMT", "Tue Dec 31 22:05:09 UTC 2024", "31dec2024 22:05:09"),
        *("2024-12-31 22:05:09.000000000 UTC", "Dec 31, 2024, 10:05:09\u202fp.m.", 20241231220509),
        *(45657 + (22 * 3600 + 309) / 86400, LATE.replace(tzinfo=UTC), LATE.replace(tzinfo=UTC).timestamp()),
    ],
)
def test_a_time(cell):
    assert read([cell]) == [LATE]


@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %B %Y %H:%M", "%Y.%m.%d %H:%M"]
)
def test_what_python_writes_is_read_back(pattern):
    rng = random.Random(1)
    moments = [datetime(1995, 1, 1) + timedelta(minutes=rng.randrange(20_000_000)) for _ in range(2000)]
    assert read([moment.strftime(pattern) for moment in moments]) == moments


def test_spellings_may_be_mixed_with_each_other_and_with_blanks():
    cells = ["2024-12-31", "31/12/2024", "", "NaT", "N/A", "45657", "2024-12-31T00:00:00Z"]
    assert read(cells) == [EVE, EVE, None, None, None, EVE, EVE]
    assert read([None]) == read([""]) == [None]


def test_a_month_is_its_first_day():
    assert set(read(["2024-12", "Dec 2024", "12/2024", "202412"])) == {datetime(2024, 12, 1)}


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2024Q1", "2024-Q1", "Q1 2024", "2024-W01", "2024w1"], datetime(2024, 1, 1)),
        (["2024q4", "2024 Q4", "Q4/2024", "2024-W40-2", "2024-10"], datetime(2024, 10, 1)),
        (["2025-W01"], datetime(2024, 12, 30)),
        (["2020W53"], datetime(2020, 12, 28)),
    ],
)
def test_a_quarter_or_an_iso_week_is_its_first_day(cells, first):
    assert read([*cells, None, "2024-12-31"]) == [*[first] * len(cells), None, EVE]


@pytest.mark.parametrize("cell", ["2024Q5", "2024-W53", "2024-W00"])
def test_a_period_that_the_year_lacks_is_no_date(cell):
    with pytest.raises(DataError, match=f"'{cell}'.*no date"):
        read(["2024-W01", cell])


def test_zones_are_brought_to_one_clock_and_other_dates_are_on_it_already():
    cells = ["2024-07-01T02:00:00Z", "2024-07-01 02:00", "1719799200"]
    evening, night = datetime(2024, 6, 30, 22), datetime(2024, 7, 1, 2)
    assert read(cells, timezone="America/New_York") == [evening, night, evening]
    assert read(cells[:1], cells[1:2], timezone="America/New_York") == [evening, night]


def test_the_last_row_can_settle_the_order_of_day_and_month():
    assert read(["01/02/2024"], ["13/02/2024"])[0] == datetime(2024, 2, 1)
    assert read(["01/02/2024"], ["02/13/2024"])[0] == datetime(2024, 1, 2)
    assert read(["02/02/2024"]) == [datetime(2024, 2, 2)]


@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024"], ["24/12/30", "24/12/31"]])
def test_an_order_that_cannot_be_told_is_asked_for(cells):
    with pytest.raises(DataError, match=r"cannot be told apart in column 'at' of log.csv.*`date_format`"):
        read(cells)


def test_two_orders_in_one_column_are_an_error():
    with pytest.raises(DataError, match="day first in '13/02/2024' and the month first in '02/13/2024'"):
        read(["13/02/2024", "02/13/2024"])
    with pytest.raises(DataError, match=r"'02/13/2024'.*no date with the day first"):
        read(["13/02/2024"], ["02/13/2024"])


@pytest.mark.parametrize(
    ("date_format", "cell"),
    [
        *(("%d/%m/%Y", "01/02/2024"), ("%d/%m/%Y", "1/2/2024 00:00"), ("%d/%m/%Y", "2024-02-01")),
        *(("MM/DD/YYYY", "02/01/2024"), ("dmy", "1.2.24"), ("%y%m%d", 240201), ("%d%m%Y", 1022024)),
        *(("%Y-%d-%m", "2024-01-02"), ("%Y day %j", "2024 day 032"), ("stata", 23407), ("epoch-days", 19754)),
    ],
)
def test_a_format_settles_it(date_format, cell):
    assert read([cell], date_format=date_format) == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    "cell", ["2023-02-29", "31/04/2024", "2024-12-31 25:00", "soon", "20241301", "23407"]
)
def test_what_is_no_date_is_an_error(cell):
    with pytest.raises(DataError, match=f"'{cell}' in column 'at' of log.csv, which is no date"):
        read(["2024-12-31", cell])


def test_a_format_that_is_none_is_an_error():
    with pytest.raises(ConfigError, match="Give a pattern"):
        read(["2024-12-31"], date_format="my dates")


@pytest.mark.slow
def test_it_loads_no_pandas():
    code = (
        "import sys; from fairpipe.fairness.data.cells.dates import *;"
        "from fairpipe.fairness.data.arrow.arrays import *;"
        "runs = [strings(['31/12/2024', '45657', '2024-12-31T10:00Z', '']), strings(['2024-12-31'])];"
        "list(DateColumn('at', 'log', lambda: runs).runs()); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
