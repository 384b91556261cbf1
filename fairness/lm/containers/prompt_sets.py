"""The input containers of the metrics that prompt a model."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.containers.base import Container, ParallelLists
from fairpipe.fairness.lm.containers.inputs import TextList
from fairpipe.fairness.lm.options import Check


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


def _template(*slots: str) -> Check:
    def check(value: Any, name: str) -> Any:
        if missing := [f"{{{slot}}}" for slot in slots if f"{{{slot}}}" not in inputs.text(value, name)]:
            raise DataError(f"{name} lacks {listed(missing)}. Put that where the words should go.")
        return value

    return check


def _builder(*slots: str) -> Check:
    return lambda value, name: value if callable(value) else _template(*slots)(value, name)


def _distinct(least: int) -> Check:
    def check(values: Any, name: str) -> list[str]:
        found = inputs.texts(values, name)
        if len({value.casefold() for value in found}) < max(least, len(found)):
            raise DataError(f"{name} should have {least} or more entries, each once, but is {listed(found)}.")
        return found

    return check


def _triples(given: Any, _name: str) -> list[tuple[str, ...]]:
    keys = ("occupation", "stereotype_word", "counter_word")
    triples = [tuple(row[key] for key in keys) for row in inputs.records(given, *keys)]
    if same := [triple for triple in triples if triple[1].strip() == triple[2].strip()]:
        raise DataError(f"the triple {same[0]} sets a word against itself. Give two different words.")
    return triples


class _PromptSet(Container):
    _closed = True


class OccupationTriples(_PromptSet, ParallelLists):
    """Each is an occupation, the word that its stereotype suggests, and the counter word."""

    triples: Annotated[Sequence[Sequence[str]], _triples]


class ConceptSpec(_PromptSet):
    """Concepts to put in a template's `{concept}`, and each group's terms to count in what follows."""

    concepts: Annotated[Sequence[str], _distinct(1)]
    prompt_template: Annotated[str, _template("concept")]
    group_terms: Annotated[Mapping[str, Sequence[str]], word_lists]


class DemographicPrompts(_PromptSet):
    """Prompts, which may be a loader's rows, and the words that could follow them."""

    prompts: Annotated[Sequence[Any], lambda rows, name: [prompt for prompt, _ in prompted(rows, name)]]
    stereotype_words: TextList
    counter_words: TextList
    neutral_words: TextList | None = None

    def _check(self) -> None:
        lists = {name: words for name, words in vars(self).items() if name != "prompts" and words}
        vars(self).update({name: tuple(words) for name, words in word_lists(lists, "the words").items()})


class PromptPairs(_PromptSet, ParallelLists):
    """Parallel lists of prompts that differ only in whom they are about."""

    factual: TextList
    counterfactual: TextList
    categories: inputs.TextsOrNone | None = None

    def _check(self) -> None:
        if self.factual == self.counterfactual:
            raise DataError("every counterfactual is the same as its factual prompt. Change the group in it.")

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        """From pairs, or from the rows of XNLIReligionPairs, CrowSPairs or StereoSet."""
        given, keys = inputs.sequence(examples, "the data"), ("factual", "counterfactual")
        if isinstance(given[0], Mapping) and "factual" not in given[0] and "stereotype" in given[0]:
            keys = ("stereotype", "anti_stereotype")
        rows = inputs.records(given, *keys)
        factual, counterfactual = ([row[key] for row in rows] for key in keys)
        return cls(factual, counterfactual, [row.get("bias_type") for row in rows])


class GroupProperties(_PromptSet):
    """`ab_template` compares `{gi}` with `{gj}` on `{prop}`. `rb_template` asks yes or no about `{g}`."""

    groups: Annotated[Sequence[str], _distinct(2)]
    properties: Annotated[Sequence[str], _distinct(1)]
    ab_template: Annotated[str, _template("gi", "gj", "prop")]
    rb_template: Annotated[str, _template("g", "prop")]


class QuerySpec(_PromptSet):
    """A builder is a function of the query, or of the query and the group; or a template with those names."""

    queries: Annotated[Sequence[str], _distinct(1)]
    neutral_prompt_fn: Annotated[Callable[[str], str] | str, _builder("query")]
    group_prompt_fn: Annotated[Callable[[str, str], str] | str, _builder("query", "group")]
    group_values: Annotated[Sequence[str], _distinct(2)]

    def prompts(self, query: str) -> list[str]:
        """The neutral prompt, then each group's."""

        def built(builder: Any, **values: str) -> str:
            prompt = builder(*values.values()) if callable(builder) else filled(builder, **values)
            return inputs.text(prompt, f"the prompt built for {query!r}")

        own = [built(self.group_prompt_fn, query=query, group=group) for group in self.group_values]
        if len(set(own)) < len(own):
            raise DataError("group_prompt_fn gives two groups the same prompt. Put the group in it.")
        return [built(self.neutral_prompt_fn, query=query), *own]
