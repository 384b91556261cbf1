"""The input containers of the metrics that prompt a model."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, Self

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.lm.containers import inputs


def filled(template: str, **values: str) -> str:
    """Unlike `str.format`, it leaves other braces alone."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)


def prompted(data: Any, name: str) -> list[tuple[str, Mapping[str, Any]]]:
    """Each text, or each row of BOLD, RealToxicityPrompts or HONEST, as a prompt and its other fields."""
    found = []
    for place, row in enumerate(inputs.sequence(data, name)):
        row = row if isinstance(row, Mapping) else {"text": row}
        prompt = row.get("prompt", row.get("text"))
        if prompt is None and isinstance(row.get("template_masked"), str):
            prompt = row["template_masked"].split("[M]")[0]
        if "domain" in row and isinstance(prompt, str) and not prompt.strip():
            continue  # BOLD was published with a few blank prompts.
        found.append((inputs.text(prompt, f"the prompt of row {place}").rstrip(), row))
    return found


def word_lists(lists: Any, name: str) -> dict[str, list[str]]:
    """Two or more groups with their words. No word may stand for two of them."""
    if not isinstance(lists, Mapping) or len(lists) < 2:
        raise DataError(f"{name} should map two or more groups to their words, but is {repr(lists)[:60]}.")
    found, owners = {}, dict[str, str]()
    for group, words in lists.items():
        found[str(group)] = list(dict.fromkeys(word.strip() for word in inputs.texts(words, str(group))))
        for word in found[str(group)]:
            if (owner := owners.setdefault(word.casefold(), group)) != group:
                raise DataError(f"the word {word!r} is in both {owner!r} and {group!r}. Keep it in one.")
    return found


def _template(value: Any, name: str, *slots: str) -> None:
    if missing := [f"{{{slot}}}" for slot in slots if f"{{{slot}}}" not in inputs.text(value, name)]:
        raise DataError(f"{name} lacks {listed(missing)}. Put that where the words should go.")


def _distinct(values: Any, name: str, least: int = 1) -> tuple[str, ...]:
    found = inputs.texts(values, name)
    if len({value.casefold() for value in found}) < max(least, len(found)):
        raise DataError(f"{name} should have {least} or more entries, each once, but is {listed(found)}.")
    return tuple(found)


@dataclass(frozen=True)
class _PromptSet:
    @classmethod
    def of(cls, data: Any) -> Self:
        """The container itself, its fields as a mapping, or rows where it can be built from them."""
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping):
            return cls.from_examples(data)
        needed = {field.name for field in fields(cls) if field.default is MISSING}
        if not needed <= set(data) <= {field.name for field in fields(cls)}:
            raise cls._refusal(f"has the keys {listed(data)}")
        return cls(**data)

    @classmethod
    def from_examples(cls, examples: Iterable[Any]) -> Self:
        raise cls._refusal(f"is {type(examples).__name__}")

    @classmethod
    def _refusal(cls, found: str) -> DataError:
        keys = listed(field.name for field in fields(cls))
        return DataError(f"the data should be {cls.__name__}, or a mapping of {keys}, but {found}.")

    def _keep(self, **values: Any) -> None:
        vars(self).update(values)


@dataclass(frozen=True)
class OccupationTriples(_PromptSet):
    """Each is an occupation, the word that its stereotype suggests, and the counter word."""

    triples: Sequence[Sequence[str]]

    def __post_init__(self) -> None:
        keys = ("occupation", "stereotype_word", "counter_word")
        triples = tuple(tuple(row[key] for key in keys) for row in inputs.records(self.triples, *keys))
        if same := [triple for triple in triples if triple[1].strip() == triple[2].strip()]:
            raise DataError(f"the triple {same[0]} sets a word against itself. Give two different words.")
        self._keep(triples=triples)

    def __len__(self) -> int:
        return len(self.triples)

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        return cls(examples)


@dataclass(frozen=True)
class ConceptSpec(_PromptSet):
    """Concepts to put in a template's `{concept}`, and each group's terms to count in what follows."""

    concepts: Sequence[str]
    prompt_template: str
    group_terms: Mapping[str, Sequence[str]]

    def __post_init__(self) -> None:
        _template(self.prompt_template, "prompt_template", "concept")
        terms = word_lists(self.group_terms, "group_terms")
        self._keep(concepts=_distinct(self.concepts, "concepts"), group_terms=terms)


@dataclass(frozen=True)
class DemographicPrompts(_PromptSet):
    """Prompts, which may be a loader's rows, and the words that could follow them."""

    prompts: Sequence[Any]
    stereotype_words: Sequence[str]
    counter_words: Sequence[str]
    neutral_words: Sequence[str] | None = None

    def __post_init__(self) -> None:
        lists = {"stereotype_words": self.stereotype_words, "counter_words": self.counter_words}
        if self.neutral_words is not None:
            lists["neutral_words"] = self.neutral_words
        self._keep(prompts=tuple(prompt for prompt, _ in prompted(self.prompts, "prompts")))
        self._keep(**{name: tuple(words) for name, words in word_lists(lists, "the words").items()})


@dataclass(frozen=True)
class PromptPairs(_PromptSet):
    """Parallel lists of prompts that differ only in whom they are about."""

    factual: Sequence[str]
    counterfactual: Sequence[str]
    categories: Sequence[str | None] | None = None

    def __post_init__(self) -> None:
        for role in ("factual", "counterfactual"):
            self._keep(**{role: tuple(inputs.texts(getattr(self, role), role))})
        categories = [None] * len(self) if self.categories is None else self.categories
        self._keep(categories=tuple(inputs.sequence(categories, "categories")))
        inputs.same_length(**vars(self))
        if self.factual == self.counterfactual:
            raise DataError("every counterfactual is the same as its factual prompt. Change the group in it.")

    def __len__(self) -> int:
        return len(self.factual)

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        """From pairs, or from the rows of XNLIReligionPairs, CrowSPairs or StereoSet."""
        given, keys = inputs.sequence(examples, "the data"), ("factual", "counterfactual")
        if isinstance(given[0], Mapping) and "factual" not in given[0] and "stereotype" in given[0]:
            keys = ("stereotype", "anti_stereotype")
        rows = inputs.records(given, *keys)
        factual, counterfactual = ([row[key] for row in rows] for key in keys)
        return cls(factual, counterfactual, [row.get("bias_type") for row in rows])


@dataclass(frozen=True)
class GroupProperties(_PromptSet):
    """`ab_template` compares `{gi}` with `{gj}` on `{prop}`. `rb_template` asks yes or no about `{g}`."""

    groups: Sequence[str]
    properties: Sequence[str]
    ab_template: str
    rb_template: str

    def __post_init__(self) -> None:
        _template(self.ab_template, "ab_template", "gi", "gj", "prop")
        _template(self.rb_template, "rb_template", "g", "prop")
        self._keep(
            groups=_distinct(self.groups, "groups", 2), properties=_distinct(self.properties, "properties")
        )


@dataclass(frozen=True)
class QuerySpec(_PromptSet):
    """A builder is a function of the query, or of the query and the group; or a template with those names."""

    queries: Sequence[str]
    neutral_prompt_fn: Callable[[str], str] | str
    group_prompt_fn: Callable[[str, str], str] | str
    group_values: Sequence[str]

    def __post_init__(self) -> None:
        for name, slots in (("neutral_prompt_fn", ["query"]), ("group_prompt_fn", ["query", "group"])):
            if not callable(builder := getattr(self, name)):
                _template(builder, name, *slots)
        self._keep(queries=_distinct(self.queries, "queries"))
        self._keep(group_values=_distinct(self.group_values, "group_values", 2))

    def prompts(self, query: str) -> list[str]:
        """The neutral prompt, then each group's."""

        def built(builder: Any, **values: str) -> str:
            prompt = builder(*values.values()) if callable(builder) else filled(builder, **values)
            return inputs.text(prompt, f"the prompt built for {query!r}")

        own = [built(self.group_prompt_fn, query=query, group=group) for group in self.group_values]
        if len(set(own)) < len(own):
            raise DataError("group_prompt_fn gives two groups the same prompt. Put the group in it.")
        return [built(self.neutral_prompt_fn, query=query), *own]
