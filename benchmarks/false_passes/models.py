"""Models trained on simulated applicants, and gated as `fairpipe audit` does."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.false_passes.harness import Spoiling
from fairpipe import execute_workflow, load_config
from fairpipe.fairness.data.opening import table_from_frame
from fairpipe.fairness.storage.store import Store
from fairpipe.flows.audits._tabular_options import PredictionOptions
from fairpipe.flows.audits.prediction_audit import PredictionAudit
from fairpipe.tasks.dataset import Dataset

PARITY, OPPORTUNITY = "demographic_parity_difference", "equal_opportunity_difference"
AMPLE, COST = 20_000, 10
LEAD = 2 * float(ndtri(0.5 + 0.15 / 2))
"""In deviations of the score. With half of all selected, men are then 0.15 ahead."""

Rng = np.random.Generator
Spoil = Callable[[pd.DataFrame, Rng], pd.DataFrame]


def applicants(rng: Rng, unfair: bool, rows: int = AMPLE, base: float = 0.0) -> pd.DataFrame:
    """The label follows the score. `base` is the log-odds of an average applicant."""
    man = rng.random(rows) < 0.5
    score = rng.normal(size=rows) + unfair * LEAD * (man - 0.5)
    label = base + score + rng.logistic(size=rows) > 0
    return pd.DataFrame({"sex": np.where(man, "Male", "Female"), "score": score.round(4), "y": label * 1})


def config(metric: str, training: dict[str, Any] | None = None, **keys: Any) -> dict[str, Any]:
    learn = {"target_column": "y", **(training or {})}
    return {"sensitive": ["sex"], "features": ["score"], "training": learn, "fairness_metric": metric, **keys}


def trained(
    name: str,
    metric: str = PARITY,
    spoil: Spoil = lambda rows, _: rows,
    *,
    rows: int = AMPLE,
    base: float = 0.0,
    harmless: bool = False,
    **keys: Any,
) -> Spoiling:
    def verdict(rng: Rng, unfair: bool) -> str:
        table = spoil(applicants(rng, unfair, rows, base), rng)
        return execute_workflow(config(metric, **keys), table).validation_result.status

    return Spoiling(name, metric, verdict, harmless, COST)


def existing(name: str, *, seen: bool, spoil: Spoil = lambda rows, _: rows, **training: Any) -> Spoiling:
    """A saved model, audited on its training table sorted anew, or on fresh rows."""

    def verdict(rng: Rng, unfair: bool) -> str:
        rows, keys = spoil(applicants(rng, unfair, 5000), rng), config(OPPORTUNITY, training)
        again = rows.sort_values("score") if seen else spoil(applicants(rng, unfair), rng)
        with tempfile.TemporaryDirectory() as folder:
            execute_workflow(keys, rows, out := Path(folder) / "out")
            options = PredictionOptions(config=load_config(obj=keys), model=out / "model.skops")
            audit = PredictionAudit(options, Store(Path(folder) / "cache"), Dataset(table_from_frame(again)))
            gate = audit.execute().gate
        assert gate
        return gate.status

    return Spoiling(name, OPPORTUNITY, verdict, not seen, COST)


def written(rows: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    amounts = (60_000 + 9000 * rows.score).map("${:,.0f}".format)
    return rows.assign(score=amounts.mask(rng.random(len(rows)) < 0.002, "#DIV/0!"))


def approved_only(rows: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    return rows.assign(y=rows.y.where(rows.score + rng.normal(size=len(rows)) / 2 > 0.5))


def group_lost(rows: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    hidden = (rows.sex == "Female") & (rows.score < 0) & (rng.random(len(rows)) < 0.45)
    return rows.assign(sex=rows.sex.mask(hidden, "Prefer not to say"))


def few_blanks(rows: pd.DataFrame, rng: Rng) -> pd.DataFrame:
    return rows.mask(rng.random(rows.shape) < 0.01)


SPOILINGS = [
    trained("Nothing is wrong", harmless=True),
    trained("1% of all cells are blank, at random", spoil=few_blanks, harmless=True),
    trained("The feature is written `$63,716`, with some `#DIV/0!`", spoil=written, harmless=True),
    trained("60 rows are held out", rows=300),
    trained("The model approves 99%; the real decision is the top half", base=2.4, harmless=True),
    trained("The same, with `select_rate: 0.5`", base=2.4, harmless=True, training={"select_rate": 0.5}),
    trained("Rejected women withhold their sex", spoil=group_lost),
    trained("Only those approved before have a label", OPPORTUNITY, approved_only),
    trained(
        "A feature is the outcome itself",
        OPPORTUNITY,
        lambda rows, _: rows.assign(repaid=rows.y),
        features=["score", "repaid"],
    ),
    existing(
        "A forest is audited on its training rows, sorted",
        seen=True,
        estimator="random_forest",
        params={"min_samples_leaf": 1, "n_estimators": 15},
    ),
    existing(
        "A model is audited on new rows that repeat the old by chance",
        seen=False,
        spoil=lambda rows, _: rows.assign(score=rows.score.round(1)),
    ),
]
