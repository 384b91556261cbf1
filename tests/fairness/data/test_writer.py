import csv

import pandas as pd

from fairpipe.fairness.data.writer import write_csv


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", "@SUM(A1)", "-2+3", "-2.5", "a\r=1", None],
            "kind": pd.Categorical(["+x", "-", "b", "b", "b", "b"]),
            "n": [-1, 2, 3, 4, 5, 6],
        },
        index=[5, 4, 3, 2, 1, 0],
    )
    before = frame.copy()
    write_csv(frame, tmp_path / "out" / "rows.csv")
    with (tmp_path / "out" / "rows.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "kind", "n"],
            ["'=1+1", "'+x", "-1"],
            ["'@SUM(A1)", "-", "2"],
            ["'-2+3", "b", "3"],
            ["-2.5", "b", "4"],
            ["a\r=1", "b", "5"],
            ["", "b", "6"],
        ]
    pd.testing.assert_frame_equal(frame, before)
