"""Rows that a source has grouped are the rows that it has."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fairpipe import DataError
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.data.places import files
from fairpipe.fairness.data.sources import delimited, parquet
from fairpipe.fairness.data.untidy import lines

ROWS = 12_000
VALUES = {
    "word": ["a", "b", "", None],
    "digit": [0, 1],
    "signed": [-1, 1, 250],
    "gappy": [0, 1, None],
    "truth": [True, False, None],
    "real": [0.0, 0.5],
    "id": range(ROWS),
}


def counted(path, columns):
    found = Counter()
    for batch, times in open_table(path).counted(columns):
        assert times is not None
        for row, n in zip(batch.to_pylist(), times, strict=True):
            found[tuple(row.values())] += n
    return found


@pytest.mark.parametrize("group_rows", [1000, ROWS])
@pytest.mark.parametrize("columns", [["word", "digit"], list(VALUES)[:-1], ["id", "word", "truth"]])
def test_parquet(tmp_path, monkeypatch, columns, group_rows):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 100)
    rng = np.random.default_rng(0)
    cells = {name: [kind[at] for at in rng.integers(len(kind), size=ROWS)] for name, kind in VALUES.items()}
    cells["word"][-1] = "seen late"
    pq.write_table(pa.table(cells), path := tmp_path / "t.parquet", row_group_size=group_rows)
    assert counted(path, columns) == Counter(zip(*map(cells.get, columns), strict=True))


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 150)
    monkeypatch.setattr(lines, "TAIL_BYTES", 40)


@pytest.mark.usefixtures("short_blocks")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("shift", range(8))
def test_cells_of_several_lines_wherever_a_piece_ends(tmp_path, end, shift):
    notes = ["x" * shift, *(["fine", "fine", f"two{end}lines", f"a gap{end}{end}here", f"ends{end}"] * 15)]
    rows = [("mf"[at % 2], note) for at, note in enumerate(notes)]
    written = ["sex,note", *(f'{sex},"{note}"' for sex, note in rows)]
    (path := tmp_path / "t.csv").write_bytes(end.join(written).encode())
    assert counted(path, ["sex", "note"]) == Counter(rows)


@pytest.mark.usefixtures("short_blocks")
def test_the_first_fault_in_a_file_is_the_one_named(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1000)
    rows = b"m,1\n" * 100
    (path := tmp_path / "t.csv").write_bytes(b"sex,y\n" + rows * 4 + b"f,1,2\n" + rows + b"\xff,1\n" + rows)
    table = open_table(path, encoding="utf-8")
    with pytest.raises(DataError, match="row 401 "):
        list(table.counted(["sex", "y"]))
