"""Rows for a monitor, and running one over a cache that lasts."""

from datetime import date

import numpy as np
import pandas as pd

from fairpipe import load_config
from fairpipe.fairness.storage.store import Store
from fairpipe.flows.audits._tabular_options import ExistingOptions
from fairpipe.flows.audits.monitor import Monitor

CONFIG = {"sensitive": "sex", "predictions": {"y_true": "y", "y_pred": "p"}, "time": "at", "unit": "none"}


def feed(days=20, size=200, shift_on=None, seed=0, start="2024-03-20"):
    """Two equal groups. From day `shift_on`, women are selected 0.3 less often."""
    rng, day = np.random.default_rng(seed), np.arange(days).repeat(size)
    sex = rng.choice(["f", "m"], len(day))
    score = rng.random(len(day)) - 0.3 * ((sex == "f") & (day >= (days if shift_on is None else shift_on)))
    at = pd.Timestamp(start) + pd.to_timedelta(day * 86_400 + rng.integers(0, 86_400, len(day)), "s")
    columns = {"score": score.round(3), "p": (score.round(3) >= 0.5) * 1, "y": rng.integers(0, 2, len(day))}
    return pd.DataFrame({"id": np.arange(len(day)), "at": at, "sex": sex, **columns})


def even(days=20, start="2024-03-20"):
    """Each day selects exactly half of 200 women and of 200 men."""
    at = pd.date_range(start, periods=days).repeat(400)
    return pd.DataFrame(
        {"at": at, "sex": ["f", "m"] * (200 * days), "p": [0, 0, 1, 1] * (100 * days), "y": 1}
    )


def run(data, cache, **keys):
    config = load_config(obj={**CONFIG, "data": str(data), **keys})
    cache.mkdir(exist_ok=True)
    return Monitor(ExistingOptions(config=config), Store(cache)).execute()


def sizes(report):
    return {window.start: window.n for window in report.windows if window.n}


def by_day(times):
    return {date.fromisoformat(day): n for day, n in times.dt.strftime("%Y-%m-%d").value_counts().items()}


def warned(report):
    return {notice.code: notice.message for notice in report.warnings}
