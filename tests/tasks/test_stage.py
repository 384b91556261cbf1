import pyarrow as pa
import pytest

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.storage.store import Output
from fairpipe.tasks.dataset import open_dataset
from fairpipe.tasks.stage import caching, stage


def test_a_stage_runs_once_per_set_of_arguments_unless_refreshed():
    calls = []

    @stage
    def square(x, power=2):
        calls.append(x)
        return Output(pa.table({"y": [x**power]}))

    with caching():
        assert square(3) == square(x=3, power=2) == square.labelled("again")(3)
        assert square(4).read()["y"].to_pylist() == [16]
    with caching(refresh=True):
        square(3)
    assert calls == [3, 4, 3]


def test_a_file_that_changes_while_it_is_read_is_not_cached(tmp_path, workspace):
    path = tmp_path / "rows.csv"
    path.write_text("a,b\n1,2\n")

    @stage
    def read(data):
        with data.reading():
            path.write_text("a,b\n1,2\n3,4\n")
        return Output()

    with caching(), pytest.raises(DataError, match="changed during the audit"):
        read(open_dataset(path, Reading()))
    assert not list(workspace.rglob("*.parquet"))
