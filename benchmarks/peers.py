"""What the benchmarks share: an environment for the peers, and measuring a whole process."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

WORK = Path(__file__).resolve().parent / ".work"
FAIRPIPE = [sys.executable, "-m", "fairpipe"]


def environment(name, *requirements, bare=()):
    """The bin folder of a virtual environment of the peers' own. fairpipe 0.12 has our import name.

    `bare` packages come without their dependencies.
    """
    folder = WORK / name
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        if bare:
            subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-deps", *bare], check=True)
        (folder / ".installed").touch()
    return folder / "bin"


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def _once(command):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        # Not the repository as the working folder, or `import fairpipe` would find ours for the peer too.
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err, cwd=WORK)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0), err.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} exited {process.returncode}:\n{err.read()}")
        return Run(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), out.read())


def in_turns(commands, repeats):
    """Each command's run with the median wall time. They take turns, so that a slow spell hits them all."""
    rounds = [list(map(_once, commands)) for _ in range(repeats)]
    return [sorted(runs, key=lambda one: one.seconds)[repeats // 2] for runs in zip(*rounds, strict=True)]


def run(command, repeats=1):
    """The run with the median wall time, and its peak resident memory."""
    return in_turns([command], repeats)[0]


def hardware():
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
