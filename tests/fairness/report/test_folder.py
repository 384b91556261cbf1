import hashlib
import json

import pytest

from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.storage.folder import write_folder


def test_the_manifest_has_the_format_version_and_each_digest(tmp_path):
    write_folder(tmp_path / "a" / "b", {"report.md": b"text"}, {"version": "1"})
    assert json.loads((tmp_path / "a" / "b" / "manifest.json").read_text()) == {
        "format_version": 2,
        "version": "1",
        "sha256": {"report.md": hashlib.sha256(b"text").hexdigest()},
    }


def test_if_one_file_cannot_be_written_none_is(tmp_path):
    write_folder(tmp_path, {"report.md": b"old"}, {})
    (tmp_path / "report.html").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(StorageError):
        write_folder(tmp_path, {"report.md": b"new", "report.html": b"new"}, {})
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["model.skops", "evidence/pairs.parquet"])
@pytest.mark.parametrize(("content", "stays"), [(b"ours", False), (b"the user's", True)])
def test_an_earlier_audits_files_do_not_stay_beside_a_report_without_them(tmp_path, name, content, stays):
    write_folder(tmp_path, {name: b"ours"}, {})
    (tmp_path / name).write_bytes(content)
    write_folder(tmp_path, {"report.md": b""}, {})
    assert (tmp_path / name).exists() == stays


def test_an_earlier_manifest_cannot_have_a_file_outside_the_folder_removed(tmp_path):
    write_folder(tmp_path / "out", {"evidence/a.json": b"", "evidence/../../b.json": b""}, {})
    write_folder(tmp_path / "out", {"report.md": b""}, {})
    assert (tmp_path / "b.json").exists()
