import pytest

from fairpipe.fairness.core import workspace as module
from fairpipe.fairness.core.errors import StorageError


def test_the_default_is_in_the_working_folder_and_hidden_from_git(tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRPIPE_HOME")
    monkeypatch.chdir(tmp_path)
    assert module.workspace() == tmp_path / ".fairpipe"
    assert (tmp_path / ".fairpipe" / ".gitignore").read_text() == "*\n"


def test_an_existing_folder_gets_no_gitignore(workspace):
    workspace.mkdir()
    assert not list(module.workspace().iterdir())


def test_a_workspace_that_cannot_be_written_names_the_remedy(workspace):
    workspace.write_text("a file")
    with pytest.raises(StorageError, match="FAIRPIPE_HOME"):
        module.workspace()


def test_only_a_database_whose_creation_was_cut_short_is_started_afresh(tmp_path):
    database = tmp_path / "runs.db"

    def migrate(text, interrupted):
        with module.setting_up(database):
            database.write_text((database.read_text() if database.exists() else "") + text)
            if interrupted:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        migrate("half ", interrupted=True)
    migrate("whole ", interrupted=False)
    with pytest.raises(KeyboardInterrupt):
        migrate("upgrade ", interrupted=True)
    migrate("again", interrupted=False)
    assert database.read_text() == "whole upgrade again"
