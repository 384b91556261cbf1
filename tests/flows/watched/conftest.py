"""Watched audits as plain functions, under a stand-in for the flow run."""

from uuid import uuid4

import pytest

from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.tasks import stage, verdict
from tests import serverless
from tests.deployments.up import decisions


class StandIn:
    def __init__(self):
        self.events = []
        self.begin()

    def begin(self, **fields):
        from prefect.client.schemas.objects import FlowRun

        self.record = FlowRun(flow_id=uuid4(), **fields)
        self.run_id, self.name = str(self.record.id), "a run"

    def rename(self, name):
        self.name = name

    def run(self, task, arguments):
        return task.execute(arguments).value

    def attach(self, key, markdown):
        pass

    def emit(self, event, audit, payload):
        self.events.append((event, payload.get("reason")))

    def tell(self, watch, report, moved):
        from fairpipe.flows.alerts.runs import tell_verdict

        return tell_verdict("prediction-audit", self.record, watch, report, moved)


@pytest.fixture
def flow_run(monkeypatch):
    monkeypatch.setattr(verdict, "_to_mlflow", lambda report, *others: (report, None))
    monkeypatch.setattr("fairpipe.flows.alerts.runs.emit", (stand_in := StandIn()).emit)
    monkeypatch.setattr("fairpipe.flows.alerts.sending.PAUSES", (0, 0))
    token = stage.orchestrator.set(stand_in)
    yield stand_in
    stage.orchestrator.reset(token)


@pytest.fixture
def loans(tmp_path, flow_run):
    """Run the audit on a table in which `selected` of a's 1,000 rows and 500 of b's are chosen."""
    config = tmp_path / "loans.yml"
    config.write_text("data: loans.csv\nsensitive: group\npredictions: {y_pred: p}\n")

    def audit(selected, output_dir=None, *, run=None, group="a", **watch):
        decisions(tmp_path / "loans.csv", {group: selected, "b": 500})
        watch = Watch(name="loans", **watch)
        flow_run.begin(parameters={"watch": watch.model_dump()}, **run or {})
        return serverless.prediction_audit(config, output_dir=output_dir, watch=watch)

    return audit
