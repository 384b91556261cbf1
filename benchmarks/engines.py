"""`validate` against the bare GROUP BY of DuckDB and of Polars, as whole processes, for race × sex.

    python -m benchmarks.engines [CASE ...] [--scale 10] [--repeats 5]

Needs about 4 GB of disk under benchmarks/.work, and a quiet machine. Exits 1 if a target is missed.
Targets of time hold at the cases' own sizes, and those of memory at any scale.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from benchmarks.peers import WORK, hardware, in_turns
from benchmarks.races import (
    DECIDED,
    GROUPS,
    Race,
    decisions,
    duckdb,
    made,
    polars,
    selected,
    validate,
    write_csv,
    write_gzip,
    write_half,
    write_json,
    write_parquet,
    write_people,
    write_pieces,
)
from tests.postgres import server as postgres_server

CASES = {}
_GROUP_BY = """
import json, psycopg2, sys
cursor = psycopg2.connect(sys.argv[1]).cursor()
cursor.execute("select race, sex, y, p, count(*) from decisions group by 1, 2, 3, 4")
print(json.dumps(cursor.fetchall()))
"""


def case(rows):
    """Add a case: a function that is given the number of rows, and yields its `Race` once."""

    def add(function):
        CASES[function.__name__] = rows, contextmanager(function)

    return add


def csv_peers(path):
    return {"DuckDB": duckdb(f"'{path}'"), "Polars": polars(f"pl.scan_csv('{path}')")}


@case(5_000_000)
def csv(rows):
    path = made(f"decisions-{rows}.csv", write_csv, rows)
    yield Race(validate(path), csv_peers(path), 1.2)


@case(5_000_000)
def csv_quoted(rows):
    path = made(f"decisions-{rows}-quoted.csv", write_csv, rows, "needed", b"\r\n")
    yield Race(validate(path), csv_peers(path))


@case(5_000_000)
def csv_gzip(rows):
    path = made(f"decisions-{rows}.csv.gz", write_gzip, made(f"decisions-{rows}.csv", write_csv, rows))
    yield Race(validate(path), csv_peers(path))


@case(5_000_000)
def csv_scores(rows):
    path = made(f"decisions-{rows}.csv", write_csv, rows)
    ours = validate(path, "--y-true", "y", "--score", "score", "--cutoff", "0.5", *GROUPS)
    yield Race(ours, {"DuckDB": duckdb(f"'{path}'", "score >= 0.5")})


@case(1_000_000)
def json_lines(rows):
    path = made(f"decisions-{rows}.jsonl", write_json, rows)
    peers = {"DuckDB": duckdb(f"'{path}'"), "Polars": polars(f"pl.scan_ndjson('{path}')")}
    yield Race(validate(path), peers, 1.7)


@case(1_000_000)
def json_gzip(rows):
    path = made(f"decisions-{rows}.jsonl.gz", write_gzip, made(f"decisions-{rows}.jsonl", write_json, rows))
    yield Race(validate(path), {"DuckDB": duckdb(f"'{path}'")})


@case(1_000_000)
def json_files(rows):
    """A thousand rows a file."""
    whole = made(f"decisions-{rows}.jsonl", write_json, rows)
    pattern = made(f"decisions-{rows}-jsonl", write_pieces, whole, 1000) / "*.jsonl"
    yield Race(validate(pattern), {"DuckDB": duckdb(f"'{pattern}'")})


@case(1_000_000)
def json_array(rows):
    path = made(f"decisions-{rows}.json", write_json, rows, "*", ", array true")
    yield Race(validate(path), {"DuckDB": duckdb(f"'{path}'")})


@case(1_000_000)
def json_nested(rows):
    """With lists and free text, so that lines differ in more than their values."""
    columns = """id, decided_on, {race: race, sex: sex, age: age, address: 'High St, ' || town} as who,
        range(id % 3) as flags, {score: score, p: p} as model, y"""
    path = made(f"decisions-{rows}-nested.jsonl", write_json, rows, columns)
    named = "--y-true", "y", "--y-pred", "model.p", "--sensitive", "who.race", "--sensitive", "who.sex"
    yield Race(validate(path, *named), {"DuckDB": duckdb(f"(select who.*, model.p, y from '{path}')")})


@case(50_000_000)
def parquet(rows):
    path = made(f"decisions-{rows}.parquet", write_parquet, rows)
    peers = {"DuckDB": duckdb(f"'{path}'"), "Polars": polars(f"pl.scan_parquet('{path}')")}
    yield Race(validate(path), peers, 1.5)


@case(5_000_000)
def postgres(rows):
    with postgres_server() as database:
        # In a process of its own: children inherit this one's peak memory.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(fill_postgres, database, rows).result()
        own = [sys.executable, "-c", _GROUP_BY, database.url]
        yield Race(validate(database.url, "--query", "decisions", *DECIDED), {"PostgreSQL": own}, 1.5)


def fill_postgres(database, rows):
    for table in decisions(rows):
        database.store("decisions", table)
    database.run("vacuum analyze decisions")


def with_and_without(rows, unit, *options):
    path = made(f"people-{rows}.parquet", write_people, rows)
    ours, without = (validate(path, *DECIDED, *options, *own) for own in (unit, ["--unit", "none"]))
    return Race(ours, {"--unit none": without}, 4, max(1000, rows / 10_000))


@case(10_000_000)
def unit(rows):
    yield with_and_without(rows, ["--unit", "person"])


@case(10_000_000)
def unit_text(rows):
    yield with_and_without(rows, ["--unit", "login"])


@case(10_000_000)
def unit_found(rows):
    yield with_and_without(rows, [])


@case(10_000_000)
def unit_scores(rows):
    yield with_and_without(rows, ["--unit", "person"], "--score", "score")


def join_race(rows, ending, most_times, prefix=""):
    decided, outcomes = (
        made(f"{half}-{rows}{prefix and '-text'}.{ending}", write_half, rows, half, prefix)
        for half in ("decided", "outcomes")
    )
    ours = validate(decided, "--join", outcomes, "--key", "id", *DECIDED)
    return Race(ours, {"DuckDB": duckdb(f"'{decided}' left join '{outcomes}' using (id)")}, most_times, 1000)


@case(10_000_000)
def join(rows):
    yield join_race(rows, "parquet", 1.5)


@case(10_000_000)
def join_csv(rows):
    yield join_race(rows, "csv", 1.5)


@case(10_000_000)
def join_by_text(rows):
    yield join_race(rows, "parquet", None, "A-")


def result(name, scale, repeats):
    """The cells of a case's line, and whether it meets its targets."""
    rows, prepare = CASES[name]
    with prepare(rows := round(rows * scale)) as race:
        ours, *theirs = in_turns([race.ours, *race.peers.values()], repeats)
    peers = dict(zip(race.peers, theirs, strict=True))
    for peer, run in peers.items():
        if selected(run.output) != selected(ours.output):
            raise SystemExit(f"{name}: {peer} counts {selected(run.output)}, not {selected(ours.output)}")
    beside = "; ".join(f"{peer}: {run} ({ours.seconds / run.seconds:.2f}×)" for peer, run in peers.items())
    target, met = f"{race.most_megabytes:,} MB", ours.megabytes < race.most_megabytes
    if race.most_times and scale == 1:
        target = f"{race.most_times}×, {target}"
        met &= ours.seconds <= race.most_times * theirs[0].seconds
    return [name, f"{rows:,}", str(ours), beside, target], met


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(CASES)}. By default all.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies each case's rows.")
    parser.add_argument("--repeats", type=int, default=5, help="Runs of each command; the median counts.")
    asked = parser.parse_args()
    if unknown := set(asked.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    WORK.mkdir(exist_ok=True)
    print(f"{hardware()}\n\n| Case | Rows | fairpipe | Beside (our time over theirs) | Target | Met |")
    print("|---|---|---|---|---|---|")
    missed = False
    for name in asked.cases or CASES:
        cells, met = result(name, asked.scale, asked.repeats)
        print("| " + " | ".join([*cells, "yes" if met else "NO"]) + " |", flush=True)
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
