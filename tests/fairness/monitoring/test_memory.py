"""A monitor reads only what changed, and reports what a first run would."""

import logging
import os
import re

import numpy as np
import pandas as pd
import pytest

from fairpipe import DataError
from tests.fairness.monitoring.running import by_day, feed, run, sizes

WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True, date_format="iso"),
}
ASKED = [
    {},
    {"where": """score > 0.1 and "at" >= '2024-03-21'"""},
    {"predictions": {"y_true": "y", "score": "score", "cutoff": 0.4}, "fairness_metric": "auc_difference"},
    {"window": "week", "timezone": "Asia/Tokyo"},
]


@pytest.fixture
def read(caplog):
    """How many pieces the last run read, and of how many."""
    caplog.set_level(logging.INFO, "fairpipe")
    return lambda: tuple(map(int, re.findall(r"(\d+) of the table's (\d+) pieces", caplog.text)[-1]))


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """Files count as old at once, so that they are known by their times and not by their content."""
    monkeypatch.setattr("fairpipe.fairness.data.places.files.time", lambda: float("inf"))


def days_of(rows):
    return [own for _, own in rows.groupby(rows["at"].dt.date)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_many_runs_report_what_one_does(seed, tmp_path):
    """Days come in any order, and are deleted or get their labels, under configs that take turns."""
    rng, suffix = np.random.default_rng(seed), list(WRITERS)[seed % 3]
    (folder := tmp_path / "log").mkdir()
    days, held = days_of(feed(7, 300, shift_on=3, seed=seed)), {}
    asked = [ASKED[seed % 4], ASKED[(seed + 1) % 4]]
    for step in range(3):
        for at in rng.choice(7, 3, replace=False):
            path = folder / f"{at}.{suffix}"
            if len(held) > 3 and at in held and rng.random() < 0.4:
                path.unlink()
                del held[at]
            else:
                held[at] = days[at].assign(y=days[at].y.astype("Int64").mask(rng.random(300) < rng.random()))
                WRITERS[suffix](held[at], path)
        many = run(folder, tmp_path / "cache", **asked[step % 2])
        assert many == run(folder, tmp_path / f"fresh-{step}", **asked[step % 2])
    rows, plain = pd.concat(held.values()), run(folder, tmp_path / "cache")
    assert sizes(plain) == by_day(rows["at"])
    assert sum(window.labelled for window in plain.windows) == rows.y.count()
    WRITERS[suffix](rows, whole := tmp_path / f"whole.{suffix}")
    one = run(whole, tmp_path / "cache", **asked[0])
    assert (one.windows, one.alarms, one.gate) == (many.windows, many.alarms, many.gate)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("keys", ASKED[:3])
def test_only_a_new_file_is_read(suffix, keys, tmp_path, read):
    (folder := tmp_path / "log").mkdir()
    for at, rows in enumerate(days_of(feed(3, start="2024-03-21"))):
        WRITERS[suffix](rows, folder / f"{at}.{suffix}")
        run(folder, tmp_path / "cache", **keys)
        assert read() == (1, at + 1)


def test_a_rewrite_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    (path := tmp_path / "log.csv").write_text("at,sex,p,y\n" + "2024-01-01,f,1,1\n2024-01-01,m,0,1\n" * 50)
    before = path.stat()
    run(path, tmp_path / "cache")
    path.write_text(path.read_text().replace("01-01", "01-02"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert str(run(path, tmp_path / "cache").windows[0].start) == "2024-01-02"


def test_only_new_row_groups_are_read(tmp_path, read, monkeypatch):
    monkeypatch.setattr("fairpipe.fairness.data.sources.parquet._PIECE_ROWS", 400)
    rows, path = feed(7), tmp_path / "log.parquet"
    rows[:1200].to_parquet(path, row_group_size=200)
    run(path, tmp_path / "cache")
    rows.to_parquet(path, row_group_size=200)
    assert (sizes(run(path, tmp_path / "cache")), read()) == (by_day(rows["at"]), (1, 4))
    rows.loc[0, "y"] = 1 - rows.y[0]
    rows.to_parquet(path, row_group_size=200)
    assert (run(path, tmp_path / "cache"), read()) == (run(path, tmp_path / "fresh"), (1, 4))


@pytest.mark.parametrize("partition", [None, ["sex"]])
def test_only_new_files_of_a_delta_table_are_read(tmp_path, read, partition):
    deltalake, table, rows = pytest.importorskip("deltalake"), tmp_path / "log", feed(3)
    files = 2 if partition else 1
    for at, day in enumerate(days_of(rows), 1):
        deltalake.write_deltalake(table, day.reset_index(drop=True), mode="append", partition_by=partition)
        run(table, tmp_path / "cache")
        assert read() == (files, files * at)
    deltalake.DeltaTable(table).delete("id < 50")
    assert (sizes(run(table, tmp_path / "cache")), read()) == (by_day(rows["at"][50:]), (files, 3 * files))


def test_what_needs_all_the_files_is_settled_over_them_all(tmp_path):
    """The order of day and month, a file with no row that is kept, and a code for "no value"."""
    (folder := tmp_path / "log").mkdir()
    rows = feed(3, start="2024-03-11")
    for at, day in enumerate(days_of(rows)):
        day.assign(at=day["at"].dt.strftime("%d/%m/%Y")).to_csv(folder / f"{at}.csv", index=False)
    assert sizes(run(folder, tmp_path / "cache", where="id >= 200")) == by_day(rows["at"][200:])
    day.assign(score=9999)[:5].to_csv(folder / "3.csv", index=False)
    for _ in range(2):
        with pytest.raises(DataError, match="9999 in 5 rows"):
            run(folder, tmp_path / "cache", predictions={"score": "score", "cutoff": 0.5})
