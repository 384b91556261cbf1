"""The speed and memory of `validate`, beside fairpipe 0.12, fairlearn and a bare pyarrow read.

    python -m benchmarks.speed

Needs about 3 GB of disk under benchmarks/.work, and a quiet machine. Exits 1 if a target is missed.
"""

import json
import re
import sys

from benchmarks.peers import FAIRPIPE, WORK, environment, hardware, run
from benchmarks.races import made

OPTIONS = ["--y-true", "y", "--y-pred", "p", "--sensitive", "race", "--with-ci", "--with-effects"]
BARE = """
import sys, pyarrow.parquet as pq
keys = ["race", "y", "p"]
print(pq.read_table(sys.argv[1], columns=keys).group_by(keys).aggregate([([], "count_all")]).num_rows)
"""
IN_MEMORY = """
import sys, time, pandas as pd
frame = pd.read_parquet(sys.argv[1])
y, p, race = frame.y.to_numpy(), frame.p.to_numpy(), frame.race.to_numpy()
{setup}
start = time.perf_counter()
value = {call}
print(time.perf_counter() - start, value)
"""
FAIRLEARN = IN_MEMORY.format(
    setup="from fairlearn.metrics import MetricFrame, selection_rate",
    call="MetricFrame(metrics=selection_rate, y_true=y, y_pred=p, sensitive_features=race, n_boot=50, "
    "ci_quantiles=[0.025, 0.975], random_state=0).difference()",
)
OURS = IN_MEMORY.format(
    setup="from fairpipe import FairnessAnalyzer",
    call="FairnessAnalyzer().demographic_parity_difference(p, race, ci_samples=1000).value",
)


def write(path, rows):
    """Six groups of very different sizes, with a label, a decision and a score."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng, writer = np.random.default_rng(0), None
    names = pa.array(["African-American", "Caucasian", "Hispanic", "Other", "Asian", "Native American"])
    for start in range(0, rows, 1_000_000):
        size = min(1_000_000, rows - start)
        group = rng.choice(6, size, p=[0.45, 0.33, 0.1, 0.06, 0.04, 0.02])
        y = (rng.random(size) < 0.45).astype(np.int64)
        score = np.round(1 / (1 + np.exp(0.4 + 0.1 * group - y - rng.standard_normal(size))), 6)
        table = pa.table(
            {"race": names.take(group), "y": y, "p": (score >= 0.5).astype(np.int64), "score": score}
        )
        writer = writer or (csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter)(
            str(path), table.schema
        )
        writer.write_table(table)
    writer.close()


def data(rows, suffix):
    return made(f"{rows}.{suffix}", write, rows)


def ours(path, repeats, options=OPTIONS):
    return run([*FAIRPIPE, "validate", "--csv", path, *options, "--format", "json"], repeats)


def agree(mine, theirs):
    """A race counts only if both arrive at the same gap."""
    value = json.loads(mine.output)["metrics"][0]["value"]
    found = float(re.search(r"demographic_parity_difference\D+(\d\.\d+)", theirs.output)[1])
    if abs(value - found) > 1e-4:
        raise SystemExit(f"the gaps differ: {value} and {found}")


def comparisons():
    """Rows of (work, ours, theirs, ratio, target, whether it is met)."""
    peers = environment("tabular", "fairpipe==0.12.0", "fairlearn==0.15.0", "pyarrow")
    for rows, suffix, repeats, target in ((7000, "csv", 7, 2), (10_000_000, "parquet", 1, 40)):
        path = data(rows, suffix)
        mine, theirs = ours(path, 7), run([peers / "fairpipe", "validate", "--csv", path, *OPTIONS], repeats)
        agree(mine, theirs)
        ratio = theirs.seconds / mine.seconds
        yield (
            f"{rows:,} rows, {suffix}",
            str(mine),
            f"fairpipe 0.12: {theirs}",
            f"{ratio:.1f}× faster",
            f"{target}×",
            ratio >= target,
        )
    bare = run([sys.executable, "-c", BARE, path], 7)
    ratio = mine.seconds / bare.seconds
    yield (
        "the same",
        str(mine),
        f"pyarrow read and group-by: {bare}",
        f"{ratio:.2f} of its time",
        "2",
        ratio <= 2,
    )

    path = data(100_000, "parquet")
    mine, value = sorted(
        tuple(map(float, run([sys.executable, "-c", OURS, path]).output.split())) for _ in range(5)
    )[2]
    theirs, found = map(float, run([peers / "python", "-c", FAIRLEARN, path]).output.split())
    if abs(value - found) > 1e-9:
        raise SystemExit(f"the gaps differ: {value} and {found}")
    ratio = theirs * 20 / mine
    yield (
        "1,000 resamples, 100,000 rows",
        f"{mine * 1000:.0f} ms",
        f"fairlearn, 50 resamples × 20: {theirs * 20:.0f} s",
        f"{ratio:,.0f}× faster",
        "10,000×",
        ratio >= 10_000,
    )

    scored = ["--y-true", "y", "--score", "score", "--cutoff", "0.5", "--sensitive", "race"]
    for suffix, options, what in (
        ("parquet", OPTIONS, ""),
        ("csv", OPTIONS, ""),
        ("parquet", scored, ", scores"),
    ):
        tenth, whole = (ours(data(rows, suffix), 1, options) for rows in (10_000_000, 100_000_000))
        ratio = whole.seconds / tenth.seconds
        yield (
            f"100,000,000 rows, {suffix}{what}",
            str(whole),
            f"a tenth of the rows: {tenth}",
            f"{ratio:.1f}× the time",
            "500 MB, linear",
            whole.megabytes < 500 and ratio <= 11,
        )


def main():
    WORK.mkdir(exist_ok=True)
    print(f"{hardware()}\n\n| Work | fairpipe | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
    missed = False
    for *cells, met in comparisons():
        print("| " + " | ".join([*cells, "yes" if met else "NO"]) + " |", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
