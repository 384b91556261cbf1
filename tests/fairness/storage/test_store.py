from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage import store as module
from fairpipe.fairness.storage.store import Output, Store

# Text that looks like the file's own checksum must not be taken for it.
DECOY = "fairpipe-sha256:" + "0" * 64
TABLE = pa.table({DECOY: [DECOY, None]}).replace_schema_metadata({"layout": "kept"})
OUTPUT = Output(TABLE, DECOY, Report(warnings=(Notice(code="c", message=DECOY),)), {"k": [1]})


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "artifacts")


def test_an_artifact_is_plain_parquet_and_reads_back_whole(store):
    saved = store.save(store.path("stage", {}), OUTPUT)
    assert store.find(saved.path) == saved
    assert (saved.read(), saved.findings(), saved.details()) == (TABLE, OUTPUT.findings, OUTPUT.details)
    assert saved.read().schema.metadata[b"layout"] == b"kept"
    assert pq.read_table(saved.path) == TABLE
    assert list(store.root.iterdir()) == [saved.path]


@pytest.mark.slow
def test_any_damage_is_a_miss(store):
    saved = store.save(store.path("stage", {}), OUTPUT)
    whole = saved.path.read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)))
    another = store.save(store.path("another", {}), OUTPUT).path.read_bytes()
    for damaged in (b"", whole[:-1], whole + b"\0", another, *flipped):
        saved.path.write_bytes(damaged)
        assert store.find(saved.path) is None
    saved.path.unlink()
    assert store.find(saved.path) is None
    with pytest.raises(StorageError, match="during the run"):
        saved.read()


def test_the_name_follows_the_stage_its_inputs_their_history_and_the_code(store, monkeypatch):
    same_content = [store.save(store.path("load", {"data": n}), OUTPUT) for n in (1, 2)]
    inputs = [*same_content, None, 1, "1", Grouping(sensitive=["a"]), Grouping(sensitive=["b"])]
    names = [store.path(stage, {"input": given}) for stage in ("one", "two") for given in inputs]
    assert store.path("one", {"input": same_content[0]}) == names[0]
    monkeypatch.setattr(module, "code_digest", lambda: "edited")
    names.append(store.path("one", {"input": same_content[0]}))
    assert len(set(names)) == len(names)


def test_a_new_version_of_a_library_is_new_code(monkeypatch):
    before = module.code_digest()
    monkeypatch.setattr(module.metadata, "version", lambda name: "99")
    assert module.code_digest.__wrapped__() != before


def test_every_file_of_the_logic_and_the_tasks_is_code(monkeypatch):
    root, read = Path(__file__).parents[3], set()
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.add(path.resolve()) or b"")
    module.code_digest.__wrapped__()
    files = {path for folder in ("fairness", "tasks") for path in (root / folder).rglob("*.*")}
    assert read == {path for path in files if path.suffix != ".pyc"}


def test_a_path_is_refused_as_an_input(store, tmp_path):
    with pytest.raises(TypeError, match="content"):
        store.path("stage", {"data": tmp_path})
