from fairpipe import MetricResult, Report
from fairpipe.fairness.core.details import Details


def test_details_are_written_and_read_under_their_keys():
    written = Details(quantity="tpr", label="b", lowest_group="x", lowest_value=0.0).to_dict()
    assert written == {"quantity": "tpr", "class": "b", "lowest_group": "x", "lowest_value": 0.0}
    assert MetricResult(metric="gap", value=0.1, details=written).about.label == "b"


def test_a_metric_may_use_a_known_key_for_something_else():
    details = {"gaps": {"a": 1}, "note": 3, "label": "its own", "unit": "nats"}
    result = MetricResult(metric="own", value=0.1, details=details)
    assert result.about == Details(unit="nats")
    assert "0.100 \\[nats\\]" in Report(metrics=[result]).to_markdown()
