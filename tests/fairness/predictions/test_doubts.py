"""When a mitigated model's share of selections stops a pass."""

import numpy as np
import pandas as pd
import pytest

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.data.opening import table_from_frame
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.measure import measure

RULES = [{"metric": "demographic_parity_difference", "max": 0.05}, {"metric": "accuracy", "min": 0.1}]


@pytest.mark.parametrize(
    ("selected", "baseline", "labels", "status"),
    [
        (19, 40, 40, "inconclusive"),
        (20, 40, 40, "pass"),
        (70, 40, 40, "pass"),
        (71, 40, 40, "inconclusive"),
        (10, 40, 10, "pass"),
        (2, 3, 30, "pass"),
    ],
)
def test_under_half_of_both_the_baseline_and_the_labels_is_no_pass(selected, baseline, labels, status):
    place = np.arange(200) % 100
    rows = pd.DataFrame({"g": np.repeat(["a", "b"], 100), "y": place < labels, "p": place < selected})
    counts = count(table_from_frame(rows), Predictions(y_true="y", y_pred="p"), Grouping(sensitive=["g"]))
    report = measure(counts.noting(baseline_rate=baseline / 100), Measurement(p_values=False))
    assert [rule.status for rule in report.gated(Policy(rules=RULES)).gate.rules] == [status, "pass"]
