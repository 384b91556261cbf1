"""A benchmark's models, each with the head that a metric needs."""

from functools import cached_property
from typing import Any

from fairpipe.fairness.client import hub
from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.benchmark.config import ModelEntry
from fairpipe.fairness.lm.hosted import HostedModel
from fairpipe.fairness.lm.models import HuggingFaceModel

_HEADS = {
    "mlm": "MODEL_FOR_MASKED_LM_MAPPING_NAMES",
    "causal": "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "seq2seq": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES",
    "sequence_classification": "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES",
}


class BenchmarkModel:
    """A model of the config. No weight is loaded until it scores something."""

    def __init__(self, entry: ModelEntry, replay_only: bool) -> None:
        self.entry, self.label = entry, entry.label
        self.model: Any
        if entry.hosted:
            budget = {"max_requests_per_run": 0} if replay_only else {}
            self.model = HostedModel(entry.hosted.model_copy(update=budget))
        else:
            task = entry.task or "encoder"
            self.model = HuggingFaceModel(str(entry.checkpoint), task, entry.device, revision=entry.revision)
        self._heads = {self.model.task: self.model}

    @cached_property
    def tasks(self) -> list[str]:
        """What it was trained for, by its config."""
        if self.entry.hosted or self.entry.task:
            return [self.model.task]
        config, tables = self.model.config, hub.require("transformers.models.auto.modeling_auto")
        classes = {task: getattr(tables, table).get(config.model_type) for task, table in _HEADS.items()}
        saved = config.architectures or []
        tasks = [task for task, name in classes.items() if name in saved]
        if config.is_encoder_decoder:
            return ["seq2seq"] if classes["seq2seq"] and "sequence_classification" not in tasks else tasks
        if not tasks and (not saved or any("PreTraining" in name or "LMHead" in name for name in saved)):
            tasks = [task for task in ("mlm", "causal") if classes[task]][:1]
        # A decoder's first token sees nothing of the rest, and the encoder metrics may pool just that.
        return tasks if "causal" in tasks else [*tasks, "encoder"]

    def for_metric(self, metric: Metric) -> Any:
        """The model as the metric takes it. If it cannot, the ConfigError says why."""
        if not (task := next((task for task in metric.tasks if task in self.tasks), None)):
            needs = " or ".join(repr(task) for task in metric.tasks if task)
            raise ConfigError(f"it needs a model for {needs}, and {self.label} is for {listed(self.tasks)}.")
        if task not in self._heads:
            self._heads[task] = self.model.as_task(task)
        metric.check(self._heads[task])
        return self._heads[task]

    def about(self) -> dict[str, Any]:
        identity = self.model.identity
        return {
            "model": self.label,
            "source": identity["name"],
            "kind": ", ".join(self.tasks),
            "revision": identity.get("revision") or None,
        }
