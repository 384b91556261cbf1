"""Which of the arrays that an analyzer holds is the one that it measures."""

import pandas as pd

from fairpipe import FairnessAnalyzer

ROWS = pd.DataFrame(
    {
        "g": list("aaaabbbb"),
        "y": [1, 1, 0, 0, 1, 1, 0, 0],
        "p": [1, 1, 0, 0, 1, 1, 0, 0],
        "s": [0.9, 0.8, 0.75, 0.1, 0.6, 0.6, 0.2, 0.1],
    }
)
BOUND = FairnessAnalyzer.from_dataframe(ROWS, "p", "g", "y", "s", min_group_size=1)


def test_a_cut_off_applies_to_the_scores_when_there_are_decisions_too():
    given = FairnessAnalyzer(1).report(ROWS.y, ROWS.p, ROWS.g, ROWS.s, cutoff=0.7)
    for report in (given, BOUND.report(cutoff=0.7)):
        assert [row.selection_rate for row in report.groups] == [0.75, 0]
