"""The stages that only a comparison of mitigations has."""

from collections.abc import Mapping

from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.fairness.training.mitigation.candidates import choose
from fairpipe.tasks.model import load_prepared, prepared_output
from fairpipe.tasks.stage import stage

VALIDATION_SHARE = 0.25


@stage
def split_validation(features: Artifact, random_state: int) -> Output:
    """Set some training rows aside to choose on. The held-out rows are not in the result."""
    from fairpipe.fairness.training.features import with_validation

    return prepared_output(with_validation(load_prepared(features), VALIDATION_SHARE, random_state))


@stage
def choose_mitigation(measured: Mapping[str, Artifact], policy: Policy) -> Output:
    """Gate each candidate on the validation rows, and pick one."""
    chosen, findings = choose(trials(measured, policy))
    return Output(summary=f"Chose {chosen}.", findings=findings, details={"chosen": chosen})


def trials(measured: Mapping[str, Artifact], policy: Policy) -> dict[str, Report]:
    return {name: artifact.findings().gated(policy, "validation") for name, artifact in measured.items()}
