"""A monitor's first run over a year of daily windows, and the next day's, beside `validate` on that table.

    python -m benchmarks.monitor [ROWS] [LAYOUT...] [--server]

The layouts are parquet (one file), parquet-days and csv-days (a file a day). It exits 1 if a first run
takes over 3 times as long as `validate`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.peers import hardware

LIMIT, REPEATS, DAYS = 3, 3, 365
LAYOUTS = ("parquet", "parquet-days", "csv-days")
RACES = pa.array(["African-American", "Caucasian", "Hispanic", "Other", "Asian", "Native American"])
CONFIG = "{sensitive: race, predictions: {y_true: y, y_pred: p}, time: decided_at, timezone: Europe/Berlin}"


def day_of_rows(day, size):
    rng = np.random.default_rng(day)
    group, y = rng.choice(6, size, p=[0.45, 0.33, 0.1, 0.06, 0.04, 0.02]), rng.random(size) < 0.45
    score = np.round(1 / (1 + np.exp(0.4 + 0.02 * group - y - rng.standard_normal(size))), 6)
    seconds = 1_704_063_600 + 86_400 * day + np.sort(rng.integers(0, 86_400, size))
    times = pa.array(seconds, pa.timestamp("s", "UTC"))
    columns = {"race": RACES.take(group), "y": y * 1, "p": (score >= 0.5) * 1, "score": score}
    return pa.table({"decided_at": times, **columns})


def write(place, layout, days, size):
    """One file is written anew. In a folder, only the days that it lacks are."""
    if layout == "parquet":
        with parquet.ParquetWriter(place, day_of_rows(0, 1).schema) as writer:
            for day in range(days):
                writer.write_table(day_of_rows(day, size))
        return
    place.mkdir(exist_ok=True)
    suffix = layout.partition("-")[0]
    for day in range(days):
        if not (path := place / f"{day:03}.{suffix}").exists():
            (csv.write_csv if suffix == "csv" else parquet.write_table)(day_of_rows(day, size), path)


def timed(home, *arguments):
    """The seconds and the report."""
    environment = {name: v for name, v in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_"))}
    command = [sys.executable, "-m", "fairpipe", *map(str, arguments), "--format", "json"]
    start = time.perf_counter()
    done = subprocess.run(command, env={**environment, "FAIRPIPE_HOME": str(home)}, capture_output=True)
    if done.returncode in (2, 70):
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start, json.loads(done.stdout)


def race(folder, layout, rows, server):
    """The medians of `validate`, the first run, the next day's, and a monitor of one day."""
    data, tiny, config, size = folder / layout, folder / "day.parquet", folder / "feed.yml", rows // DAYS
    config.write_text(CONFIG)
    write(tiny, "parquet", 1, 1000)
    write(data, layout, DAYS, size)
    monitor = ["monitor", "--config", config, *([] if server else ["--no-server"]), "--data"]
    validate = ["validate", "--data", data, "--y-true", "y", "--y-pred", "p", "--sensitive", "race"]
    homes = [folder / f"workspace-{at}" for at in range(REPEATS)]
    found = []
    for home in homes:
        timed(home, *monitor, tiny)  # The workspace's databases are made once, and not for each run.
        found.append([timed(home, *run)[0] for run in (validate, [*monitor, data], [*monitor, tiny])])
    write(data, layout, DAYS + 1, size)
    for seconds, home in zip(found, homes, strict=True):
        later, report = timed(home, *monitor, data)
        if sum(window["n"] for window in report["windows"]) != size * (DAYS + 1):
            sys.exit("the next day's run lost rows")
        seconds.insert(2, later)
    return map(statistics.median, zip(*found, strict=True))


def main():
    given = sys.argv[1:]
    rows = next((int(one) for one in given if one.isdigit()), 10_000_000)
    print(f"{hardware()}\n\n| {rows:,} rows | `validate` | First run | Next day | One day alone | Ratio |")
    print("|---|---|---|---|---|---|")
    worst = 0
    for layout in [one for one in given if one in LAYOUTS] or LAYOUTS:
        with tempfile.TemporaryDirectory() as scratch:
            seconds = list(race(Path(scratch), layout, rows, "--server" in given))
        worst = max(worst, ratio := seconds[1] / seconds[0])
        print(f"| {layout} | {' | '.join(f'{one:.2f} s' for one in seconds)} | {ratio:.1f} |", flush=True)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
