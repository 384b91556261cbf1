"""Tables with a known bias, and the audit command run on them in this process."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import skops.io

PARITY = "demographic_parity_difference"


def applicants(rows=10_000, *, lead=0.0, base=0.0, seed=0):
    """White applicants' `score` is higher by `lead` deviations. `base` is the log-odds of an average one."""
    rng = np.random.default_rng(seed)
    white = rng.random(rows) < 0.5
    score, other = rng.normal(size=rows) + lead * (white - 0.5), rng.normal(size=rows)
    return pd.DataFrame(
        {
            "race": np.where(white, "White", "Black"),
            "score": score.round(4),
            "other": other.round(4),
            "y": (base + score + 0.5 * other + rng.logistic(size=rows) > 0).astype(int),
        }
    )


def auditor(cli, folder, monkeypatch):
    """`audit(table, *options, **keys)`, where the table is a frame or a path."""
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)

    def audit(table, *options, training=None, **keys):
        if isinstance(table, pd.DataFrame):
            table.to_csv(folder / "rows.csv", index=False)
            table = folder / "rows.csv"
        if "predictions" not in keys:
            keys = {
                "features": ["score", "other"],
                "training": {"target_column": "y", **(training or {})},
            } | keys
        (folder / "audit.yml").write_text(json.dumps({"sensitive": ["race"], "data": str(table), **keys}))
        done = cli("audit", "--config", folder / "audit.yml", "--no-server", "--format", "json", *options)
        if not done.out:
            return done
        report = json.loads(done.out)
        values = {(r["model"], r["metric"]): r["value"] for r in report["metrics"]}
        return SimpleNamespace(
            **vars(done),
            report=report,
            reason=report["gate"]["rules"][0]["reason"],
            message=report["gate"]["rules"][0]["message"],
            gap=report["gate"]["rules"][0]["value"],
            values=values,
            warnings={notice["code"]: notice["message"] for notice in report["warnings"]},
        )

    return audit


def opened(path):
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def gap_of(selected, frame):
    return float(np.ptp(pd.Series(np.asarray(selected, float)).groupby(frame["race"].to_numpy()).mean()))
