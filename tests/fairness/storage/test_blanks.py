"""A new workspace's databases are copies of those that the libraries' migrations once made."""

import sqlite3
from contextlib import closing

import pytest

from fairpipe.fairness.storage.blanks import copy_blank, keep_blank, revision_of
from fairpipe.fairness.storage.tracking.client import tracking_client
from fairpipe.fairness.storage.tracking.database import workspace_database


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    return tmp_path / "a cache" / "fairpipe"


@pytest.fixture
def migrated(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "migrated.db")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE alembic_version AS SELECT 'abc' version_num"
        )
    return path


def test_a_blank_serves_its_own_version_only(migrated, cache, tmp_path, monkeypatch):
    keep_blank("prefect", migrated)
    assert len(list(cache.iterdir())) == 1
    assert copy_blank("prefect", tmp_path / "new.db")
    with closing(sqlite3.connect(tmp_path / "new.db")) as database:
        assert revision_of(database) == "abc"
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99")
    assert not copy_blank("prefect", tmp_path / "later.db")


@pytest.mark.parametrize("size", [0, 50, 4096])
def test_a_damaged_blank_is_not_used(migrated, cache, tmp_path, size):
    keep_blank("prefect", migrated)
    [blank] = cache.iterdir()
    blank.write_bytes(blank.read_bytes()[:size])
    assert not copy_blank("prefect", tmp_path / "new.db")


def test_a_cache_that_cannot_be_written_is_done_without(migrated, cache, tmp_path):
    cache.parent.touch()
    keep_blank("prefect", migrated)
    assert not copy_blank("prefect", tmp_path / "new.db")


@pytest.mark.slow
def test_a_second_workspace_migrates_nothing_and_has_none_of_the_firsts_runs(tmp_path, monkeypatch, capfd):
    with tracking_client() as (client, root):
        client.create_experiment("private", root)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setenv("FAIRPIPE_HOME", str(tmp_path / "second"))
    monkeypatch.setattr("fairpipe.fairness.storage.tracking.database._migrate", pytest.fail)
    with workspace_database():
        pass
    with tracking_client() as (client, _):
        assert [one.name for one in client.search_experiments()] == ["Default"]
