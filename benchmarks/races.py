"""What a race against an engine is made of: a table of decisions, and the processes that count it."""

import gzip
import json
import multiprocessing
import shutil
import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, islice

from benchmarks.peers import FAIRPIPE, WORK

GROUPS = ["--sensitive", "race", "--sensitive", "sex"]
DECIDED = ["--y-true", "y", "--y-pred", "p", *GROUPS]
_DUCKDB = """
import duckdb, json, sys
duckdb.sql("set enable_progress_bar = false")
print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))
"""
_POLARS = """
import json, polars as pl
print(json.dumps({rows}.group_by("race", "sex", "y", "p").len().collect().rows()))
"""


@dataclass
class Race:
    """Commands that do one job. The first of `peers` is the one that `most_times` refers to.

    A peer prints JSON: rows of race, sex, label, decision and count, or else a report of our own.
    """

    ours: list
    peers: dict[str, list] = field(default_factory=dict)
    most_times: float | None = None
    most_megabytes: float = 500


def validate(data, *options):
    return [*FAIRPIPE, "validate", "--data", data, *(options or DECIDED), "--format", "json"]


def duckdb(rows, decision="p"):
    """A bare GROUP BY over `rows`, which is what follows FROM."""
    return [
        sys.executable,
        "-c",
        _DUCKDB,
        f"select race, sex, y, {decision}, count(*) from {rows} group by all",
    ]


def polars(rows):
    """A bare group-by over `rows`, the code of a lazy frame."""
    return [sys.executable, "-c", _POLARS.format(rows=rows)]


def selected(output):
    """The rows of each race and sex, and how many of them are selected, from what a command printed."""
    if isinstance(printed := json.loads(output), dict):
        groups = (
            group for group in printed["groups"] if group["attribute"].replace("who.", "") == "race & sex"
        )
        return {one["group"]: (one["n"], round(one["n"] * one["selection_rate"])) for one in groups}
    rows, chosen = Counter(), Counter()
    for race, sex, _, decision, n in printed:
        rows[f"{race} & {sex}"] += n
        chosen[f"{race} & {sex}"] += n * int(decision)
    return {group: (n, chosen[group]) for group, n in rows.items()}


def decisions(rows):
    """Tables of up to a million applications each, in nine columns. Ids count from 0."""
    import numpy as np
    import pyarrow as pa

    rng = np.random.default_rng(0)
    races = pa.array(["African-American", "Caucasian", "Hispanic", "Other", "Asian", "Native American"])
    towns = pa.array([f"{side} {name}" for side in ("North", "Old", "Port") for name in ("Haven", "Milton")])
    for start in range(0, rows, 1_000_000):
        size = min(1_000_000, rows - start)
        race = rng.choice(6, size, p=[0.45, 0.33, 0.1, 0.06, 0.04, 0.02])
        y = (rng.random(size) < 0.45).astype(np.int64)
        score = np.round(1 / (1 + np.exp(0.4 + 0.1 * race - y - rng.standard_normal(size))), 6)
        yield pa.table(
            {
                "id": np.arange(start, start + size),
                "decided_on": np.datetime64("2024-01-01") + rng.integers(0, 365, size),
                "race": races.take(race),
                "sex": pa.array(["Female", "Male"]).take(rng.integers(0, 2, size)),
                "age": rng.integers(18, 80, size),
                "town": towns.take(rng.integers(0, len(towns), size)),
                "score": score,
                "y": y,
                "p": (score >= 0.5).astype(np.int64),
            }
        )


def write_parquet(path, rows):
    from pyarrow import parquet

    with parquet.ParquetWriter(path, next(decisions(1)).schema) as writer:
        for table in decisions(rows):
            writer.write_table(table)


def write_people(path, rows):
    """Five decisions about each person, shuffled. People have a number, and a `login` that is text."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import compute, parquet

    table = pa.concat_tables(decisions(rows))
    person = np.random.default_rng(0).permutation(rows) // 5
    login = compute.binary_join_element_wise("user", pa.array(person).cast(pa.string()), "-")
    own = {"person": person, "login": login} | {name: table[name].take(person) for name in ("race", "sex")}
    parquet.write_table(pa.table({name: table[name] for name in table.column_names} | own), path)


def write_csv(path, rows, quoting="none", line_end=b"\n"):
    import pyarrow as pa
    from pyarrow import csv

    with path.open("wb") as file:
        for table in decisions(rows):
            text = pa.BufferOutputStream()
            style = csv.WriteOptions(
                include_header=not file.tell(), quoting_style=quoting, quoting_header=quoting
            )
            csv.write_csv(table, text, style)
            file.write(text.getvalue().to_pybytes().replace(b"\n", line_end))


def write_half(path, rows, half, prefix):
    """The decisions without their outcomes, or the outcomes, shuffled and with 1% not yet known."""
    import pyarrow as pa
    from duckdb import connect

    batches = (batch for table in decisions(rows) for batch in table.to_batches())
    database = connect()
    database.register("decisions", pa.RecordBatchReader.from_batches(next(decisions(1)).schema, batches))
    key = f"'{prefix}' || id as id" if prefix else "id"
    halves = {
        "decided": f"select {key}, * exclude (id, y) from decisions",
        "outcomes": f"select {key}, y from decisions where id % 100 <> 0 order by hash(id)",
    }
    database.execute(f"copy ({halves[half]}) to '{path}'")


def write_json(path, rows, columns="*", options=""):
    """`columns` is the SQL of each object, and `options` those of DuckDB's COPY."""
    from duckdb import connect
    from pyarrow import RecordBatchReader

    database = connect()
    first = next(tables := decisions(rows))
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    database.register("decisions", RecordBatchReader.from_batches(first.schema, batches))
    database.execute(f"copy (select {columns} from decisions) to '{path}' (format json{options})")


def write_pieces(folder, whole, lines):
    folder.mkdir()
    with whole.open("rb") as file:
        for number, piece in enumerate(iter(lambda: b"".join(islice(file, lines)), b"")):
            (folder / f"{number:06}.jsonl").write_bytes(piece)


def write_gzip(path, plain):
    with plain.open("rb") as source, gzip.open(path, "wb", 6) as packed:
        shutil.copyfileobj(source, packed)


def made(name, write, *arguments):
    """The file that `write(path, *arguments)` makes. It is kept for later runs."""
    if not (path := WORK / name).exists():
        # In a process of its own: children inherit this one's peak memory.
        draft = path.with_name(f"draft-{name}")
        process = multiprocessing.get_context("spawn").Process(target=write, args=(draft, *arguments))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} could not be made")
        draft.rename(path)
    return path
