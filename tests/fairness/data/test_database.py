"""Queries as sources, on a real PostgreSQL and on SQLite and DuckDB files."""

import socket
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairpipe import load_data
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.locations import locate
from fairpipe.fairness.data.databases import postgres
from fairpipe.fairness.data.databases.other import OtherDatabase
from fairpipe.fairness.data.databases.statement import one_select
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.data.sources.database import Database
from fairpipe.fairness.data.table import Table
from tests.validating import validate_file

_draw = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "id": range(400),
        "sex": _draw.choice(["f", "m", None], 400, p=[0.5, 0.45, 0.05]),
        "y": _draw.integers(0, 2, 400),
        "p": _draw.integers(0, 2, 400),
        "s": _draw.random(400),
    }
)
DECIDED = ["--sensitive", "sex", "--y-true", "y", "--y-pred", "p"]


@pytest.fixture
def pg(database):
    database.store("loans", LOANS)
    return database


@pytest.fixture(params=["postgresql", "sqlite", "duckdb"])
def loans(request, tmp_path):
    """The table in each kind of database: its `url`, and `run` to commit a statement."""
    if request.param == "postgresql":
        return request.getfixturevalue("pg")
    path = tmp_path / "lo?ns #1.db"

    def run(statement):
        with closing(sqlite3.connect(path) if request.param == "sqlite" else duckdb.connect(path)) as db:
            rows = db.execute(statement).fetchall()
            db.commit()
            return rows

    run("create table loans (id integer, sex text, y integer, p integer, s double)")
    rows = LOANS.astype(object).where(LOANS.notna(), None).itertuples(index=False, name=None)
    run(f"insert into loans values {', '.join(map(str, rows)).replace('None', 'null')}")
    return SimpleNamespace(url=str(path), run=run)


def figures(outcome):
    return {key: outcome.report[key] for key in ("metrics", "groups")}


def column(table, name):
    return pa.Table.from_batches(table.batches([name]))[name].to_pylist()


def grouped(table, name):
    found = Counter()
    for batch, times in table.counted([name]):
        for value, n in zip(
            batch[name].to_pylist(), [1] * len(batch) if times is None else times, strict=True
        ):
            found[value] += n
    return found


@pytest.mark.parametrize("options", [DECIDED, [*DECIDED[:4], "--score", "s", "--top-k", "100"]])
def test_a_query_gives_the_files_figures(cli, loans, tmp_path, options):
    LOANS.to_parquet(tmp_path / "loans.parquet")
    expected = figures(validate_file(cli, tmp_path / "loans.parquet", *options))
    assert figures(validate_file(cli, loans.url, "--query", "loans", *options)) == expected


def test_queries_as_people_write_them(loans):
    for query in [
        " Loans ;",
        '"loans" -- all; of it',
        "select * from loans;;\n/* it's; done */ -- really",
        "-- delete from loans\nwith a as (select * from loans) select * from a order by s desc",
        "select * from loans where coalesce(sex, '') not like '%:into; %s ? $1' -- end",
    ]:
        assert sorted(load_data(loans.url, query=query)["id"]) == list(range(400)), query
    ordered = load_data(loans.url, query="select id from loans order by s desc limit 5")
    assert list(ordered["id"]) == list(LOANS.nlargest(5, "s")["id"])


def test_odd_and_repeated_names_are_those_of_a_file(loans, tmp_path):
    odd = 'a"); drop table loans; --%'
    table = open_table(
        loans.url, query=f'select sex as "{odd.replace(chr(34), chr(34) * 2)}", p, y as p from loans'
    )
    (tmp_path / "like.csv").write_text('"a""); drop table loans; --%",p,p\nf,1,0\nm,0,1\n')
    assert table.columns == open_table(tmp_path / "like.csv").columns
    assert grouped(table, odd) == {**LOANS["sex"].value_counts(), None: LOANS["sex"].isna().sum()}


def test_nothing_is_written(cli, loans, tmp_path):
    for query in [
        "delete from loans",
        "update loans set p = 1 returning *",
        "with gone as (delete from loans returning *) select * from gone",
        "select * from loans; drop table loans",
        "commit; delete from loans",
        "set transaction read write; delete from loans",
        "select * from loans) as a; commit; delete from loans; select * from (select 1",
        "select * into copied from loans",
        f"attach '{tmp_path / 'new.db'}' as new",
        f"vacuum into '{tmp_path / 'new.db'}'",
    ]:
        assert validate_file(cli, loans.url, "--query", query, *DECIDED).refused("--query", "read-only"), (
            query
        )
    assert loans.run("select count(*), sum(p) from loans") == [(400, int(LOANS["p"].sum()))]
    assert not (tmp_path / "new.db").exists()


def test_the_server_stops_a_write_that_the_text_hides(cli, pg):
    pg.run("create function wipe() returns int language sql as 'delete from loans; select 1'")
    hidden = validate_file(cli, pg.url, "--query", "select *, wipe() from loans", *DECIDED)
    assert hidden.refused("read-only transaction")
    session = OtherDatabase(locate(pg.url.replace(":", "+psycopg2:", 1)), "db")
    with closing(session), pytest.raises(ValueError, match="read-only transaction"):
        Database(session, "select wipe()")
    assert pg.run("select count(*) from loans") == [(400,)]


@pytest.mark.parametrize(
    ("dialect", "query"),
    [
        ("postgresql", r"select E'\';', $a$;$$;$a$, a$b$ /* /* ; */ ; */ from t"),
        ("mysql", r"select 'it\'s;', `into` from t"),
        ("mssql", "select [a;b], t.into_date from t"),
    ],
)
def test_each_dialect_quotes_in_its_own_way(dialect, query):
    assert one_select(f"{query};", dialect) == query
    with pytest.raises(ConfigError, match="several statements"):
        one_select(f"{query}; select 1", dialect)


def test_errors_name_their_cause(cli, loans):
    def refused(*query):
        return validate_file(cli, loans.url, *query, *DECIDED).refused

    assert refused()("Give --query", "'loans'")
    assert refused("--query", "lons")("table 'lons'", "Did you mean 'loans'?")
    assert refused("--query", "select gender from loans")("--query failed", "gender")
    assert refused("--query", "select * frm loans")("--query failed", "syntax error")
    assert refused("--query", "select * from loans where p = 2")("no rows")
    assert refused("--query", "select p, y from loans")("'sex'", "--query selects")


def test_connections_that_fail(cli, pg, monkeypatch):
    def outcome(url):
        found = validate_file(cli, url, "--query", "loans", *DECIDED, "--verbose")
        assert "hunter2" not in found.err
        return found

    assert outcome(pg.url.replace("hunter2", "hunter2x")).refused("Check the user and the password")
    assert outcome(pg.url + "x").refused("does not exist", "database's name")
    assert outcome(pg.url + "?colour=red").refused("colour")
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        assert outcome(pg.url.replace(str(pg.port), str(idle.getsockname()[1]))).refused("refused", "running")
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    monkeypatch.setitem(sys.modules, "pymysql", None)
    assert outcome(pg.url).refused("pip install", "[postgres]")
    assert outcome(pg.url.replace("postgresql", "mysql+pymysql")).refused("pip install pymysql")
    assert outcome(pg.url.replace("postgresql", "no+such")).refused("no dialect")


def test_a_file_is_not_made_and_only_a_database_takes_a_query(cli, tmp_path):
    absent = tmp_path / "absent.db"
    assert validate_file(cli, f"sqlite:///{absent}", "--query", "loans", *DECIDED).refused("does not exist")
    assert not absent.exists()
    LOANS.to_csv(tmp_path / "loans.csv")
    assert validate_file(cli, tmp_path / "loans.csv", "--query", "loans", *DECIDED).refused("--where")


def test_every_pass_has_the_same_rows(loans):
    table = open_table(loans.url, query="select id, random() as r from loans order by random() limit 200")
    first, digest = column(table, "id"), table.fingerprint()
    loans.run("delete from loans where id < 300")
    assert column(table, "id") == first
    assert grouped(table, "id") == Counter(first)
    assert column(table, "r") == column(table, "r")
    assert table.fingerprint() == digest


@pytest.mark.parametrize("query", ["loans", "drawn", "select * from loans tablesample bernoulli (50)"])
def test_a_table_that_is_being_written_or_a_view_that_draws(pg, query):
    pg.run("create view drawn as select * from loans where random() < 0.5")
    table = open_table(pg.url, query=query)
    first = grouped(table, "id")
    pg.run("delete from loans where id < 300")
    assert grouped(table, "id") == first == Counter(column(table, "id"))


def test_only_counts_cross_the_wire_and_no_lock_is_left(cli, pg, monkeypatch):
    pg.run("insert into loans select id + 400 * n, sex, y, p, s from loans, generate_series(1, 249) as n")
    sent, parsed = [], postgres.Postgres._parsed
    monkeypatch.setattr(postgres.Postgres, "_parsed", lambda *a: sent.append(len(a[1])) or parsed(*a))
    found = validate_file(cli, pg.url, "--query", "select * from loans", *DECIDED, "--unit", "none")
    assert found.groups()["f"]["n"] == 250 * (LOANS["sex"] == "f").sum()
    assert sent == [12]
    monkeypatch.setattr(postgres, "MAX_GROUPS", 11)
    assert validate_file(cli, pg.url, "--query", "loans", *DECIDED, "--unit", "none").report == {
        **found.report,
        "provenance": {**found.report["provenance"], "query": "loans"},
    }
    pg.run("drop table loans")


def test_coarse_scores_are_grouped_where_they_are(cli, loans, tmp_path, monkeypatch):
    LOANS.assign(s=(LOANS["s"] > 0.3) * 1 + LOANS["id"] % 7).to_parquet(path := tmp_path / "loans.parquet")
    options = "--sensitive", "sex", "--y-true", "y", "--score", "s", "--cutoff", "4", "--unit", "none"

    def run(score):
        query = f"select sex, y, {score} as s from loans"
        return validate_file(cli, loans.url, "--query", query, *options)

    points = "id % 7 + case when s > 0.3 then 1 else 0 end"
    assert run("case when id = 9 then 'high' else '1' end").refused("row 10 of column 's'")
    assert run(f"case when id < 40 then 9999 else {points} end").refused("9999 in 40 rows")
    monkeypatch.setattr(Database, "batches", lambda *_: pytest.fail("Rows were sent."))
    assert figures(run(points)) == figures(validate_file(cli, path, *options))


def test_a_filter_and_a_join_give_the_files_figures(cli, loans, tmp_path, monkeypatch):
    LOANS.to_parquet(whole := tmp_path / "loans.parquet")
    LOANS.drop(columns="y").to_parquet(half := tmp_path / "half.parquet")
    LOANS[["id", "y"]].to_parquet(outcomes := tmp_path / "outcomes.parquet")
    monkeypatch.setenv("LOANS", loans.url)
    options = [*DECIDED, "--where", "id >= 30 and sex is not null"]
    expected = figures(validate_file(cli, whole, *options))
    assert figures(validate_file(cli, "$LOANS", "--query", "loans", *options)) == expected
    joined = ["--query", "select id, sex, p from loans", "--join", outcomes, "--key", "id"]
    assert figures(validate_file(cli, "$LOANS", *joined, *options)) == expected
    rows = load_data(half, join={"data": "$LOANS", "query": "select id, y from loans", "key": "id"})
    assert list(rows["y"]) == list(LOANS["y"])


def test_no_collation_merges_values(loans):
    if loans.url.startswith("postgresql:"):
        loans.run(
            "create collation nocase (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
        )
    loans.run("create table names (name text collate nocase)")
    loans.run("insert into names values ('a'), ('A'), ('a '), ('a'), (null)")
    assert grouped(open_table(loans.url, query="names"), "name") == {"a": 2, "A": 1, "a ": 1, None: 1}


def test_the_types_of_postgresql(database):
    text = ' a,"b"\\ (é)\r\n\n'
    database.run(f"create type sex as enum ('f'); alter database {database.name} set datestyle = 'german'")
    cells = {
        "0.10::numeric(5, 2)": 0.1,
        "0.7::real": 0.7,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "9007199254740993": 2**53 + 1,
        "true": True,
        "'f'::sex": "f",
        "'f'::char(3)": "f",
        f"'{'0' * 31}a'::uuid": "00000000-0000-0000-0000-00000000000a",
    }
    query = f"select {', '.join(f'{cell} as c{at}' for at, cell in enumerate(cells))}"
    assert load_data(database.url, query=query).iloc[0].tolist() == list(cells.values())
    assert column(open_table(database.url, query=f"select '{text}' as text"), "text") == [text]
    query = (
        "select d::date as d, d::timestamptz as t from (values ('2024-02-01 10:00+02'), ('infinity')) as v(d)"
    )
    table = open_table(database.url, query=query)
    assert column(table, "d") == [date(2024, 2, 1), None]
    assert column(table, "t") == [datetime(2024, 2, 1, 8, tzinfo=UTC), None]


def test_a_json_column_takes_dotted_names(cli, pg):
    expected = validate_file(cli, pg.url, "--query", "loans", *DECIDED).groups()
    query = "select jsonb_build_object('sex', sex) as applicant, y, p from loans"
    found = validate_file(
        cli, pg.url, "--query", query, "--sensitive", "applicant.sex", *DECIDED[2:]
    ).groups()
    assert [(one["n"], one["tpr"]) for one in found.values()] == [
        (one["n"], one["tpr"]) for one in expected.values()
    ]


def test_any_other_database_is_read_through_sqlalchemy(pg):
    session = OtherDatabase(locate(pg.url.replace(":", "+psycopg2:", 1)), "db")
    table = Table(Database(session, "select id, s from loans where 'a%:b' like '%:b' order by id;"))
    pd.testing.assert_frame_equal(table.to_pandas(), LOANS[["id", "s"]])


def test_the_digest_follows_the_counts_and_not_the_text(cli, loans):
    def digest(query):
        return validate_file(cli, loans.url, "--query", query, *DECIDED).report["provenance"]["data_digest"]

    before = digest("loans")
    assert digest("select * from loans order by s") == before
    loans.run("update loans set p = 1 - p where id = 0")
    assert digest("loans") != before
