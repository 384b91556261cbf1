"""How long a cached model audit takes, beside the first, with no Prefect server running.

    python benchmarks/cached_run.py [DATA CONFIG]

By default it audits the demo's data. It exits 1 if a cached run takes over 0.6 of an uncached one.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fairpipe.fixtures import lending

LIMIT = 0.6
REPEATS = 3


def seconds(home: Path, *arguments: object) -> float:
    environment = {name: v for name, v in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_"))}
    command = [sys.executable, "-m", "fairpipe", "audit", *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, env={**environment, "FAIRPIPE_HOME": str(home)}, capture_output=True)
    if done.returncode in (2, 70) or done.stderr:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start


def first_and_second(home: Path, *arguments: object) -> tuple[float, float]:
    shutil.rmtree(home / "artifacts")
    return seconds(home, *arguments), seconds(home, *arguments)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "workspace")
        if len(sys.argv) == 3:
            data, config = map(Path, sys.argv[1:])
        else:
            data, config = Path(scratch, "lending.csv"), Path(lending.__file__).with_suffix(".yml")
            lending.generate_lending().to_csv(data, index=False)
        audit = "--config", config, "--csv", data
        fresh = seconds(home, *audit)
        # Interleaved, so that other load on the machine falls on both alike.
        pairs = [first_and_second(home, *audit) for _ in range(REPEATS)]
        plain = first_and_second(home, *audit, "--no-server")
    uncached, cached = map(statistics.median, zip(*pairs, strict=True))
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    print(f"fresh workspace           {fresh:5.1f} s")
    print(f"warm workspace, uncached  {uncached:5.1f} s  (median of {REPEATS})")
    print(f"cached                    {cached:5.1f} s  (median of {REPEATS})")
    print(f"--no-server               {plain[0]:5.1f} s uncached, {plain[1]:.1f} s cached")
    print(f"ratio: {cached / fresh:.2f} of fresh, {cached / uncached:.2f} of warm (limit {LIMIT})")
    return int(cached > LIMIT * min(fresh, uncached))


if __name__ == "__main__":
    sys.exit(main())
