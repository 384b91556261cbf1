"""A digest that was begun ahead is the file's, as it is when it is asked for."""

import sys

import pytest

from fairpipe.cli.startup import _begin_digest
from fairpipe.fairness.core import digests

ABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180-2


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_LARGE_BYTES", 2)
    monkeypatch.setattr(digests, "_begun", {})
    (path := tmp_path / "a=b.csv").write_text("abc")
    return path


@pytest.mark.parametrize("words", [["--data", "{}"], ["--csv={}"], ["--data", "{0}", "--join", "{0}"]])
def test_validate_hashes_its_data_elsewhere(path, monkeypatch, words):
    _begin_digest(["validate", *(word.format(path) for word in words)])
    monkeypatch.setattr(digests, "hashlib", None)
    assert digests.sha256_of(path) == ABC


def test_a_file_that_has_changed_since_is_hashed_again(path):
    path.write_text("other")
    digests.begin_sha256(path)
    (begun,) = digests._begun.values()
    begun.communicate()
    path.write_text("abc")
    assert digests.sha256_of(path) == ABC


@pytest.mark.parametrize(("owner", "name"), [(sys, "executable"), (digests, "_HASH_STDIN")])
def test_a_process_that_fails_costs_only_the_head_start(path, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, str(path.with_name("absent")))
    digests.begin_sha256(path)
    assert digests.sha256_of(path) == ABC
