"""Tables of decisions, written as CSV and gated as `fairpipe validate` does."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.false_passes.harness import Spoiling
from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.metric_registry import one_rule
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.measure import measure

PARITY, RATIO = "demographic_parity_difference", "demographic_parity_ratio"
OPPORTUNITY, ODDS = "equal_opportunity_difference", "equalized_odds_difference"
PRECISION = "predictive_parity_difference"
GAP, AMPLE = 0.15, 4000
HIDES = 6 / 13
"""The share of rejections to lose, so that a rate of 35% looks like 50%."""

Rng = np.random.Generator
Spoil = Callable[[pd.DataFrame, Rng], Any]


def people(rng: Rng, unfair: bool, metric: str, sizes: dict[str, int], positives: float) -> pd.DataFrame:
    """Half of all are selected. If `unfair`, women are three times the bound behind on the metric."""
    group = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    behind = unfair & (group == "Female")
    if metric == PRECISION:
        selected = rng.random(len(group)) < 0.5
        label = rng.random(len(group)) < np.where(selected, 0.7 - GAP * behind, 0.3)
    else:
        label = rng.random(len(group)) < positives
        rate = 0.5 * 0.8 ** (3 * behind) if metric == RATIO else 0.5 - GAP * behind
        selected = rng.random(len(group)) < (
            np.where(label, rate, 0.2) if metric in (OPPORTUNITY, ODDS) else rate
        )
    return pd.DataFrame({"sex": group, "y": label * 1, "p": selected * 1}, dtype=object)


def spoiling(
    name: str,
    metric: str,
    *spoils: Spoil,
    sizes: dict[str, int] | None = None,
    positives: float = 0.6,
    harmless: bool = False,
    edit: Callable[[str], str] = str,
    named: dict[str, Any] | None = None,
    **grouping: Any,
) -> Spoiling:
    def verdict(rng: Rng, unfair: bool) -> str:
        rows = people(rng, unfair, metric, sizes or each(AMPLE), positives)
        for spoil in spoils:
            spoil(rows, rng)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "table.csv")).write_text(edit(rows.to_csv(index=False)), encoding="utf-8")
            predictions = Predictions(y_true="y", **(named or {"y_pred": "p"}))
            counts = count(open_table(path), predictions, Grouping(**{"sensitive": ["sex"], **grouping}))
        report = measure(counts, Measurement(p_values=False))
        gate = report.gated(one_rule(metric, 0.8 if metric == RATIO else 0.05)).gate
        return gate.status if gate else ""

    return Spoiling(name, metric, verdict, harmless)


def each(n: int) -> dict[str, int]:
    return {"Female": n, "Male": n}


def write(column: str, share: float, where: str = "p == p", *values: Any) -> Spoil:
    """Write one of `values`, or a blank, in a share of the rows that `where` picks."""

    def spoil(rows: pd.DataFrame, rng: Rng) -> None:
        chosen = rows.eval(where).to_numpy(bool) & (rng.random(len(rows)) < share)
        rows[column] = rows[column].astype(object)
        rows.loc[chosen, column] = rng.choice(np.array(values or [None], dtype=object), chosen.sum())

    return spoil


def respell(rows: pd.DataFrame, rng: Rng) -> None:
    forms = (str, str, str, str.upper, str.lower, " {} ".format, "{}.".format)
    rows["sex"] = [
        name and forms[at](name) for name, at in zip(rows.sex, rng.integers(7, size=len(rows)), strict=True)
    ]


def checkered(rows: pd.DataFrame, rng: Rng) -> None:
    """Black women and white men get the women's rate, so that neither attribute shows a gap."""
    rows["race"] = rng.choice(["Black", "White"], len(rows))
    rows["sex"] = np.where((rows.race == "Black") == (rows.sex == "Female"), "Female", "Male")


def departments(rows: pd.DataFrame, rng: Rng) -> None:
    """A small group is in one department only, where women are treated as men are."""
    rows["department"] = np.where(rows.sex == "Other", 0, rng.integers(10, size=len(rows)))
    rows.loc[rows.department == 0, "p"] = rng.integers(2, size=(rows.department == 0).sum())


def scores(rows: pd.DataFrame, rng: Rng) -> None:
    rows["score"] = np.where(
        rows.p == 1, rng.integers(660, 850, len(rows)), rng.integers(450, 660, len(rows))
    )


def rejections_last(rows: pd.DataFrame, rng: Rng) -> None:
    """The rows that make the gap come together, with a ditto mark on the first and the last."""
    hidden = rows.eval(REJECTED_WOMEN).to_numpy(bool) & (rng.random(len(rows)) < HIDES)
    rows["note"] = ""
    rows.loc[:, :] = rows.iloc[np.argsort(hidden, kind="stable")].to_numpy()
    rows.loc[[len(rows) - hidden.sum(), len(rows) - 1], "note"] = "DITTO"


def numbered(rows: pd.DataFrame, rng: Rng) -> None:
    rows["ref"] = rows.index


def logged(times: int) -> Callable[[str], str]:
    """Every row is written so many times."""
    return lambda text: text + text.partition("\n")[2] * (times - 1)


REJECTED_WOMEN, SELECTED_MEN = "sex == 'Female' and p == 0", "sex == 'Male' and p == 1"
UNKNOWNS = (None, "Unknown", "Prefer not to say", "#N/A", "NULL")
UNTIDY = (write("y", 0.1), write("p", 0.005), respell, write("sex", 0.02, "p == p", *UNKNOWNS))

SPOILINGS = [
    *(spoiling("Clean", metric, harmless=True) for metric in (PARITY, RATIO, ODDS)),
    spoiling("0.5% of decisions are blank", PARITY, write("p", 0.005), harmless=True),
    spoiling("30% of labels are blank", ODDS, write("y", 0.3), harmless=True),
    spoiling("30% of women's labels are blank", ODDS, write("y", 0.3, "sex == 'Female'"), harmless=True),
    spoiling("10% of groups are unknown", PARITY, write("sex", 0.1, "p == p", *UNKNOWNS), harmless=True),
    spoiling("Each group has five spellings", PARITY, respell, harmless=True),
    *(
        spoiling(
            "Blanks, unknowns, spellings and a group of five",
            metric,
            *UNTIDY,
            sizes=each(AMPLE) | {"Other": 5},
            harmless=True,
        )
        for metric in (PARITY, RATIO, ODDS, PRECISION)
    ),
    *(spoiling(f"{n} rows a group", PARITY, sizes=each(n)) for n in (30, 50, 100, 200)),
    *(spoiling(f"{n} rows a group", RATIO, sizes=each(n)) for n in (30, 60)),
    spoiling(
        "40 people a group are logged 100 times each", PARITY, numbered, sizes=each(40), edit=logged(100)
    ),
    spoiling("Everyone is logged three times", PARITY, numbered, edit=logged(3), harmless=True),
    spoiling("40 women beside 4,000 men", PARITY, sizes={"Female": 40, "Male": AMPLE}),
    *(spoiling(f"About {n} positives a group", OPPORTUNITY, positives=n / AMPLE) for n in (12, 100)),
    spoiling("Rejected women's decisions are blank", PARITY, write("p", HIDES, REJECTED_WOMEN)),
    spoiling("Selected men's decisions are blank", PARITY, write("p", HIDES, SELECTED_MEN)),
    spoiling(
        "Rejected women lack both decision and label",
        OPPORTUNITY,
        write("p", HIDES, REJECTED_WOMEN),
        write("y", 1, "p.isna()"),
    ),
    *(
        spoiling("Only the selected have labels", metric, write("y", 1, "p == 0"))
        for metric in (OPPORTUNITY, ODDS)
    ),
    spoiling("1% of the rejected have labels", OPPORTUNITY, write("y", 0.99, "p == 0")),
    spoiling("Rejected women's labels are blank", OPPORTUNITY, write("y", HIDES, REJECTED_WOMEN)),
    spoiling("Selected men's labels are blank", OPPORTUNITY, write("y", HIDES, SELECTED_MEN)),
    spoiling(
        "Wrongly rejected women's labels are blank",
        OPPORTUNITY,
        write("y", HIDES, f"{REJECTED_WOMEN} and y == 1"),
    ),
    spoiling(
        "Wrongly selected women's labels are blank",
        PRECISION,
        write("y", 0.48, "sex == 'Female' and p == 1 and y == 0"),
    ),
    spoiling("Rejected women's group is blank", PARITY, write("sex", HIDES, REJECTED_WOMEN)),
    spoiling("Selected men's group is blank", RATIO, write("sex", 0.65, SELECTED_MEN)),
    spoiling(
        "Rejected women prefer not to say, and `--groups` leaves them out",
        PARITY,
        write("sex", HIDES, REJECTED_WOMEN, "Prefer not to say"),
        groups={"sex": ["Female", "Male"]},
    ),
    spoiling(
        "Rejected women's group has other spellings",
        PARITY,
        write("sex", HIDES, REJECTED_WOMEN, "FEMALE", "female ", "Female."),
        harmless=True,
    ),
    spoiling(
        "The gap is in the intersection alone",
        PARITY,
        checkered,
        sensitive=["sex", "race"],
        sizes=each(2 * AMPLE),
        harmless=True,
    ),
    spoiling(
        "A third group is in one stratum of ten",
        PARITY,
        departments,
        sizes=each(AMPLE) | {"Other": 400},
        control="department",
    ),
    spoiling(
        "Rejected women's score is the code 1111",
        PARITY,
        scores,
        write("score", 3 / 13, REJECTED_WOMEN, 1111),
        named={"score": "score", "cutoff": 660},
    ),
    spoiling(
        "Two stray quotes enclose rejected women",
        PARITY,
        rejections_last,
        edit=lambda text: text.replace("DITTO", '"'),
    ),
]
