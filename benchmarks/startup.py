"""How long a flow takes as a whole process, beside commit a791100, with no server running.

    python -m benchmarks.startup COMPAS_CSV [--model] [--repeats N]

It audits the `is_recid` column of ProPublica's compas-scores-two-years.csv, or with `--model` trains on
the demo's data. It exits 1 if a target is missed.
"""

import argparse
import compileall
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from fairpipe.fixtures import lending

BEFORE = "a791100"
ROOT = Path(__file__).resolve().parents[1]
CASES = {
    "a machine's first run": ((), 1 / 2),
    "fresh workspace": ((), 1 / 2),
    "used workspace": (("--refresh",), 1 / 2),
    "all cached": ((), 1 / 3),
    "--no-server": (("--no-server", "--refresh"), 1 / 3),
    "--no-server, all cached": (("--no-server",), 1 / 3),
}
"""In their order, all but the first in one workspace: each one's flags, and its target."""
COMPAS = {
    "sensitive": ["race"],
    "predictions": {"y_pred": "is_recid", "y_true": "two_year_recid"},
    "fairness_metric": "demographic_parity_difference",
    "validation_threshold": 0.1,
}


def seconds(tree: Path, home: Path, *arguments: object) -> tuple[float, float]:
    """Until the report's first byte, and until the process has ended."""
    variables = {name: v for name, v in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_"))}
    variables |= {"FAIRPIPE_HOME": str(home), "PYTHONPATH": str(tree), "XDG_CACHE_HOME": str(home.parent)}
    command = [sys.executable, "-P", "-m", "fairpipe", "audit", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        report, shown = process.stdout.read(1), time.perf_counter()
        report += process.communicate()[0]
    if b"Verdict" not in report or b"not logged to MLflow" in report:
        sys.exit(f"The audit of {tree} did not run whole, and exited {process.returncode}.")
    return shown - start, time.perf_counter() - start


def earlier_tree(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", BEFORE], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compas", type=Path, nargs="?")
    parser.add_argument("--model", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    if not (asked.compas or asked.model):
        parser.error("give the COMPAS file, or --model")
    times: dict[tuple[str, Path], list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        if asked.model:
            data, config = Path(scratch, "lending.csv"), Path(lending.__file__).with_suffix(".yml")
            lending.generate_lending().to_csv(data, index=False)
        else:
            data, config = asked.compas.resolve(), Path(scratch, "compas.yml")
            config.write_text(json.dumps(COMPAS))
        trees = earlier_tree(Path(scratch, BEFORE)), ROOT
        for tree in trees:
            for package in ("fairpipe", "fairness", "flows", "tasks"):
                compileall.compile_dir(tree / package, quiet=1)
        # In turns, so that other load on the machine falls on both alike.
        for repeat in range(asked.repeats):
            for place, (case, (flags, _)) in enumerate(CASES.items()):
                for side, tree in enumerate(trees):
                    home = Path(scratch, f"machine-{repeat}-{side}", "used" if place else "first")
                    times[case, tree].append(seconds(tree, home, "--config", config, "--csv", data, *flags))
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, medians of {asked.repeats}")
    missed = False
    for case, (_, target) in CASES.items():
        (_, before), (shown, now) = (
            map(statistics.median, zip(*times[case, tree], strict=True)) for tree in trees
        )
        # Training takes the time it took, so only a cached model audit has a target.
        wanted = not asked.model or "cached" in case
        missed |= (miss := wanted and now > target * before)
        aim = f"target {target:.2f}{', missed' if miss else ''}" if wanted else ""
        print(
            f"{case:24} {before:5.1f} s -> {now:4.1f} s (report at {shown:4.1f} s)  {now / before:.2f}  {aim}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
