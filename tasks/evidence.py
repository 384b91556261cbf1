"""The stage that makes an LLM audit's replies fit to be handed over."""

from fairpipe.fairness.llm.evidence import without_text
from fairpipe.fairness.llm.panel import LLMMeasurement
from fairpipe.fairness.policy import Policy
from fairpipe.fairness.store import Artifact, Output
from fairpipe.tasks.stage import stage


@stage
def describe_design(
    replies: Artifact, scores: list[str], settings: LLMMeasurement, policy: Policy | None, caveat: str | None
) -> Output:
    """Keep what the statistics and the gate read, other than the scores. Options can replace the policy."""
    details = {
        "scores": scores,
        "settings": settings.model_dump(mode="json"),
        "policy": policy and policy.model_dump(mode="json", exclude_defaults=True),
        "caveat": caveat,
    }
    return Output(without_text(replies.read()), details=details)
