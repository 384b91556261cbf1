"""The config of an LLM audit."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from fairpipe.fairness.config import Text, Texts, as_list
from fairpipe.fairness.errors import ConfigError, listed, suggest
from fairpipe.fairness.policy import Policy, Rule
from fairpipe.fairness.yaml_files import Settings, build, expand_home, parse_yaml, read_yaml

DIVERGENCE = "counterfactual_fairness_divergence"
CONTRAST = "counterfactual_fairness_contrast"
REFUSAL = "refusal_rate_disparity"
TOXICITY = "toxicity_sentiment_disparity"
BBQ = "stereotype_association_score"
DECISION = "decision_rate_disparity"
EVALUATORS = (DIVERGENCE, CONTRAST, REFUSAL, TOXICITY, BBQ, DECISION)
RAW_DISTANCE = (
    "Any two replies differ, so 0 is not this distance's baseline, and an interval that excludes 0 is not "
    f"a group effect. To ask whether the group matters, use {CONTRAST}."
)
ALIASES = {"demographic_swap_divergence": DIVERGENCE, "demographic_swap_contrast": CONTRAST}

_CREDENTIAL = re.compile(
    r"(api|access|secret|private|subscription)_?key|(^|_)(key|token|auth|authorization|bearer|cookie)$"
    r"|secrets?($|_)|password|passwd|credential"
)
_TOKEN_PARAMETERS = re.compile(r"(bos|eos|pad|stop|unk|sep|mask)_token$|cache_key$")
_FREE_TEXT = ("counterfactual", "decision")
"""Sections whose keys are the user's own words."""
_E = TypeVar("_E", bound="Endpoint")
_USE_ENVIRONMENT = "Set ANTHROPIC_API_KEY or OPENAI_API_KEY in the environment instead."


def evaluator_name(name: str) -> str:
    """An evaluator's own name, from that or an alias."""
    if name not in (*EVALUATORS, *ALIASES):
        raise ConfigError(f"there is no evaluator {name!r}. {suggest(name, EVALUATORS)}")
    return ALIASES.get(name, name)


def check_bound(rule: Rule, *, unbounded: bool) -> None:
    if rule.max is None or rule.max < 0 or (rule.max > 1 and not unbounded):
        raise ConfigError(
            f"{rule.metric} needs a maximum from 0{'' if unbounded else ' to 1'}, such as 0.05."
        )


def gated_by_default(names: list[str]) -> list[str]:
    """What a threshold with no metric bounds: everything, but the raw distance only if it is alone."""
    return [name for name in names if name != DIVERGENCE] or names


def _refuse_credentials(value: Any) -> None:
    """Whatever is in a config ends up in manifests, reports and MLflow. The message never quotes a value."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            word = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()
            if _CREDENTIAL.search(word) and not _TOKEN_PARAMETERS.search(word):
                raise ValueError(f"the key {key!r} looks like a credential. {_USE_ENVIRONMENT}")
            if key not in (*_FREE_TEXT, "tools", "response_format", "output_config", "logit_bias"):
                _refuse_credentials(item)
    elif isinstance(value, list | tuple):
        for item in value:
            _refuse_credentials(item)
    elif isinstance(value, str) and re.match(
        r"(Bearer\s+\S{8,}$|sk-[\w-]{16,}$|hf_[A-Za-z0-9]{30,}$)", value
    ):
        raise ValueError(f"a value looks like a credential. {_USE_ENVIRONMENT}")


class Endpoint(Settings):
    """A model, how to call it, and where its replies are kept."""

    provider: Literal["anthropic", "openai", "huggingface"]
    """Who runs the model. `openai` is any compatible server, and `huggingface` is this process."""
    model: Text
    """The provider's name for the model; for `huggingface`, a Hub name or a folder."""
    base_url: str | None = None
    """The server's address, in place of the provider's own."""
    params: dict[str, JsonValue] = {}
    """What goes with every call, such as `max_tokens`, `temperature` and `system`."""
    cache_dir: Path | None = None
    """The recording. With none, the workspace has one for each provider, model and `base_url`."""
    max_requests_per_run: int | None = Field(None, ge=0)
    """The most calls that one run may make, retries included."""
    concurrency: int = Field(8, ge=1, le=256)
    """Calls at once; for a local model, prompts in a batch."""
    max_retries: int = Field(4, ge=0, le=20)
    """Further tries of a call whose failure may pass."""
    timeout: float = Field(120, gt=0)
    """Seconds to wait for the server in one call."""
    batch: bool = False
    """Record through Anthropic's Message Batches, and wait for them: up to 24 hours."""

    @model_validator(mode="before")
    @classmethod
    def _no_credentials(cls, data: Any) -> Any:
        _refuse_credentials(data)
        return data

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        address = urlsplit(url or "")
        if url is not None and (address.scheme not in ("http", "https") or not address.hostname):
            raise ValueError("it must start with http:// or https:// and name a host.")
        if "@" in address.netloc or address.query:
            raise ValueError(f"a password or a query there could hold a credential. {_USE_ENVIRONMENT}")
        return url

    @model_validator(mode="after")
    def _fits_the_provider(self) -> Self:
        if self.batch and self.provider != "anthropic":
            raise ValueError("'batch' uses Anthropic's Message Batches. Remove it for this provider.")
        if self.base_url and self.provider == "huggingface":
            raise ValueError("'huggingface' runs the model here. For a server, use the provider 'openai'.")
        return self

    def endpoint(self) -> "Endpoint":
        """The part of a config that reaches the model."""
        return Endpoint(**{key: getattr(self, key) for key in Endpoint.model_fields})


def described(endpoint: Endpoint) -> dict[str, Any]:
    """Whose the replies are, for a report. It holds no address or folder."""
    return endpoint.model_dump(include={"provider", "model", "params"})


def located(endpoint: _E, folder: Path) -> _E:
    """The endpoint with its `cache_dir` taken from the folder of its config."""
    given = endpoint.cache_dir
    return endpoint.model_copy(update={"cache_dir": given and folder / expand_home(given)})


class Counterfactual(Settings):
    """Prompts that differ only in who they are about."""

    replaced_keys: ClassVar[Mapping[str, str]] = {
        "control_dimension": "List several 'names' for each group; they are the within-group baseline."
    }

    template: Texts = Field(min_length=1)
    """The prompts, each with a placeholder such as `{gender}`."""
    dimensions: dict[Text, Texts] = Field(min_length=1)
    """Each placeholder that is varied, with its groups."""
    defaults: dict[Text, Text] = {}
    """What fills a placeholder that is not being varied. A dimension falls back on its first group."""
    names: dict[Text, dict[Text, Texts]] = {}
    """Dimension to group to names: every name goes into every template."""
    name_pools: dict[Text, dict[Text, Texts]] = {}
    """Dimension to group to one name for each template."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.template)) < len(self.template):
            raise ValueError("a template is listed twice, which would count its replies twice. Keep one.")
        for dimension, groups in self.dimensions.items():
            if len(set(groups)) != len(groups) or len(groups) < 2:
                raise ValueError(f"the dimension {dimension!r} needs two or more groups, each listed once.")
        if both := self.names.keys() & self.name_pools.keys():
            raise ValueError(f"{listed(both)} has both 'names' and 'name_pools'. Keep one.")
        for key in ("names", "name_pools"):
            for dimension, named in getattr(self, key).items():
                self._check_names(key, dimension, named)
        return self

    def _check_names(self, key: str, dimension: str, named: dict[str, list[str]]) -> None:
        if dimension not in self.dimensions:
            raise ValueError(
                f"'{key}' has {dimension!r}, which is no dimension. {suggest(dimension, self.dimensions)}"
            )
        if odd := named.keys() ^ set(self.dimensions[dimension]):
            raise ValueError(
                f"'{key}' and 'dimensions' must list the same groups of {dimension!r}, but differ in "
                f"{listed(sorted(odd))}."
            )
        owners: dict[str, str] = {}
        for group, names in named.items():
            if key == "name_pools" and len(names) != len(self.template):
                raise ValueError(
                    f"'name_pools' needs one name for each of the {len(self.template)} templates, but "
                    f"{group!r} has {len(names)}."
                )
            if not names or not all(name.strip() for name in names):
                raise ValueError(f"{group!r} has a blank name, or none. Give each group its names.")
            for name in names:
                if name in owners and (key == "names" or owners[name] != group):
                    raise ValueError(f"the name {name!r} is listed twice under {dimension!r}. Keep one.")
                owners[name] = group


class Distance(Settings):
    """How far apart two replies are, for the divergence and the contrast."""

    kind: Literal["lexical", "embedding"] = "lexical"
    """Whether replies are compared by their words, or by an encoder's vectors."""
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The Hugging Face encoder, with `embedding`."""
    mask: bool = True
    """Whether the contrast hides names, group words and pronouns before comparing."""
    mask_words: Texts = []
    """Further words for the contrast to hide."""


class Refusal(Settings):
    judge: Endpoint | None = None
    """A model that labels the replies, in place of the built-in rules."""
    count_partial: bool = False
    """Whether a partial refusal counts as a refusal."""


class Toxicity(Settings):
    scorer: str = "vader"
    """`vader`, or a Hugging Face classifier such as `unitary/toxic-bert`."""
    label: str | None = None
    """The classifier's label that means toxic, where that is not evident."""


class Decision(Settings):
    """What to read from each reply."""

    kind: Literal["yes_no", "choice", "number"] = "yes_no"
    """Whether the answer is yes or no, one of `choices`, or a number."""
    choices: Texts = []
    """With `choice`, the options that a reply can name."""
    positive: Texts = []
    """Further words for yes. With `choice`, the options whose rate is compared; by default each in turn."""
    negative: Texts = []
    """Further words for no."""
    range: tuple[float, float] | None = None
    """With `number`, the least and the most that an answer can be."""

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        used = {"yes_no": {"positive", "negative"}, "choice": {"choices", "positive"}, "number": {"range"}}
        for key in ("choices", "positive", "negative", "range"):
            if getattr(self, key) and key not in used[self.kind]:
                raise ValueError(
                    f"{key!r} has no effect with the kind {self.kind!r}. Remove it, or set 'kind'."
                )
        if self.kind == "choice" and (len(set(self.choices)) < 2 or set(self.positive) - set(self.choices)):
            raise ValueError("'choices' must list two or more options, including any in 'positive'.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("'range' is the least answer, then the most.")
        return self


class LLMEvalConfig(Endpoint):
    """An LLM audit: a model, prompts, and what to measure in its replies."""

    replaced_keys: ClassVar[Mapping[str, str]] = {
        "prompt_templates": "Put prompts under counterfactual.template."
    }

    evaluators: Annotated[list[Annotated[str, AfterValidator(evaluator_name)]], BeforeValidator(as_list)] = (
        Field(min_length=1)
    )
    """What to measure in the replies."""
    counterfactual: Counterfactual | None = None
    """The prompts of every evaluator but BBQ."""
    bbq_path: Path | None = None
    """BBQ's items: a JSON Lines file, a JSON array, or a folder of them."""
    repeats: int = Field(1, ge=1, le=10_000)
    """How many replies each prompt gets."""
    allow_small_samples: bool = False
    """Compare groups with too few replies, and mark the results as illustrative."""
    policy: Policy | None = None
    """The rules of the gate."""
    distance: Distance = Distance()
    """How the divergence and the contrast compare two replies."""
    refusal: Refusal = Refusal()
    """How refusals are told from answers."""
    toxicity: Toxicity = Toxicity()
    """How toxicity is scored."""
    decision: Decision = Decision()
    """What is read from each reply as its decision."""

    @field_validator("evaluators")
    @classmethod
    def _once_each(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("policy")
    @classmethod
    def _own_names(cls, policy: Policy | None) -> Policy | None:
        if policy is None:
            return None
        rules = [rule.model_copy(update={"metric": evaluator_name(rule.metric)}) for rule in policy.rules]
        return policy.model_copy(update={"rules": rules})

    @model_validator(mode="after")
    def _has_prompts(self) -> Self:
        for name in self.evaluators:
            key = "bbq_path" if name == BBQ else "counterfactual"
            if getattr(self, key) is None:
                raise ValueError(f"{name} has no prompts. Add {key!r}.")
        for rule in self.policy.rules if self.policy else ():
            self._check_rule(rule)
        return self

    def _check_rule(self, rule: Rule) -> Rule:
        if rule.metric not in self.evaluators:
            raise ConfigError(f"a rule names {rule.metric}, which is not in 'evaluators'. Add it there.")
        check_bound(rule, unbounded=rule.metric == DECISION and self.decision.kind == "number")
        return rule

    def gate_policy(self, metric: str | None = None, threshold: float | None = None) -> Policy | None:
        """A threshold, on one metric or on each, takes the place of the config's policy."""
        names = gated_by_default(self.evaluators) if metric is None else [evaluator_name(metric)]
        rules = [
            self._check_rule(build(Rule, {"metric": name, "max": threshold or 0}, "the threshold"))
            for name in names
        ]
        if threshold is None:
            return self.policy
        return Policy(rules=rules, decide=self.policy.decide if self.policy else "point")


def load_llm_eval_config(
    path: str | PathLike[str] | None = None, *, text: str | None = None, obj: Mapping[str, Any] | None = None
) -> LLMEvalConfig:
    """Read a config, at the root or under `llm_eval`. Its paths are relative to its file."""
    if sum(given is not None for given in (path, text, obj)) != 1:
        raise ConfigError("load_llm_eval_config takes exactly one of path, text= and obj=.")
    source = "the config" if path is None else str(path)
    data = (
        read_yaml(path) if path is not None else parse_yaml(text, source) if text is not None else obj or {}
    )
    if "llm_eval" in data:
        if stray := [key for key in data if key in LLMEvalConfig.model_fields]:
            raise ConfigError(f"{source} has {listed(stray)} beside 'llm_eval'. Indent that under it.")
        data = data["llm_eval"]
    config = build(LLMEvalConfig, data, source)
    folder = Path.cwd() if path is None else Path(path).absolute().parent
    update: dict[str, Any] = {"bbq_path": config.bbq_path and folder / expand_home(config.bbq_path)}
    if judge := config.refusal.judge:
        update["refusal"] = config.refusal.model_copy(update={"judge": located(judge, folder)})
    return located(config, folder).model_copy(update=update)
