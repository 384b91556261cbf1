import os
import re
from pathlib import Path

import pytest

from fairpipe.fairness.core.environment import TELEMETRY_OFF, environment, switch_off_telemetry

ROOT = Path(__file__).resolve().parents[3]


def test_telemetry_is_off_unless_the_user_turned_it_on(monkeypatch):
    monkeypatch.setattr(os, "environ", {"GX_ANALYTICS_ENABLED": "true"})
    switch_off_telemetry()
    assert os.environ == {**TELEMETRY_OFF, "GX_ANALYTICS_ENABLED": "true"}


@pytest.mark.parametrize(("override", "within"), [(False, "theirs"), (True, "ours")])
def test_a_block_leaves_the_environment_as_it_found_it(monkeypatch, override, within):
    monkeypatch.setattr(os, "environ", {"SET": "theirs"})
    with environment({"SET": "ours", "UNSET": "ours"}, override=override):
        assert os.environ == {"SET": within, "UNSET": "ours"}
    assert os.environ == {"SET": "theirs"}


def test_no_other_module_edits_the_environment_or_changes_directory():
    edit = re.compile(r"environ(\.(pop|setdefault|update)|\[[^]]+\] = | \|=)|del os\.environ|putenv|chdir")
    files = (
        path
        for folder in ("fairness", "fairpipe", "flows", "tasks")
        for path in (ROOT / folder).rglob("*.py")
    )
    assert {path.name for path in files if edit.search(path.read_text(encoding="utf-8"))} == {
        "environment.py"
    }
