"""How long the overview takes to open in Chromium, under a real `fairpipe up`, with a year of daily runs.

    python -m benchmarks.overview [AUDITS]

AUDITS is 200 by default. It exits 1 if a page takes a second.
"""

import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np

from fairpipe import FairnessAnalyzer
from fairpipe.fairness.core.metric_registry import tabular_policy
from fairpipe.fairness.monitoring.history.database import history_file
from fairpipe.fairness.monitoring.history.store import History
from tests.browser import chromium
from tests.deployments.up import Up, decisions

RUNS, REPEATS, LIMIT_SECONDS = 365, 7, 1.0
COPIES = (
    """INSERT INTO runs SELECT id + :shift, :audit, key, ended, status, reason, prefect_run, mlflow_run
    FROM runs WHERE audit = 'audit-0'""",
    "INSERT INTO reports SELECT run + :shift, zlib_json FROM reports WHERE run <= :runs",
    """INSERT INTO gaps SELECT run + :shift, position, metric, attribute, model, status, value, low, high,
    least, most FROM gaps WHERE run <= :runs""",
)


def fill(folder: Path, audits: int) -> None:
    """One audit's year of real reports, copied to the others."""
    random, groups, now = np.random.default_rng(0), np.repeat(["a", "b", "c", "d"], 2000), time.time()
    policy = tabular_policy(["demographic_parity_difference", "equalized_odds_difference"], [0.05, 0.05])
    analyzer = FairnessAnalyzer()
    reports = [analyzer.report(*random.integers(0, 2, (2, 8000)), groups).gated(policy) for _ in range(10)]
    for day in range(RUNS):
        with patch("time.time", return_value=now - (RUNS - 1 - day) * 86_400):
            History("audit-0").add(f"day-{day}", reports[day % 10], prefect_run="p", mlflow_run="m")
    with closing(sqlite3.connect(history_file())) as database, database:
        for number in range(1, audits):
            for copy in COPIES:
                database.execute(copy, {"shift": number * RUNS, "audit": f"audit-{number}", "runs": RUNS})
    decisions(folder / "rows.csv", {"women": 300, "men": 500})
    config = {"data": "rows.csv", "sensitive": "group", "predictions": {"y_pred": "p"}}
    (folder / "rows.yml").write_text(json.dumps(config))
    # Due in twelve hours, so that none runs meanwhile.
    entry = {"config": "rows.yml", "schedule": f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"}
    (folder / "audits.yml").write_text(json.dumps({"audits": {f"audit-{n}": entry for n in range(audits)}}))


def main() -> int:
    audits, slowest = int(sys.argv[1]) if sys.argv[1:] else 200, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FAIRPIPE_HOME"] = str(Path(scratch, ".fairpipe"))
        fill(Path(scratch), audits)
        print(f"{os.cpu_count()} cores, {audits} audits of {RUNS} runs")
        print(f"history: {history_file().stat().st_size / audits / RUNS / 1000:.1f} kB a run")
        up = Up(Path(scratch))
        try:
            with chromium(http_credentials={"username": "fairpipe", "password": up.password}) as page:
                for path in ("/", "/audits/audit-0/", "/audits/audit-0/runs/day-0.html", "/metrics"):
                    seconds = []
                    for _ in range(REPEATS):
                        start = time.perf_counter()
                        assert page.goto(up.overview + path).ok
                        seconds.append(time.perf_counter() - start)
                    if path == "/":
                        assert page.locator(".audit .spark").count() == audits
                    slowest = max(slowest, middle := statistics.median(seconds))
                    print(f"{path:34} first {seconds[0]:.2f} s, median of {REPEATS} {middle:.2f} s")
        finally:
            up.stop()
    return int(slowest >= LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
