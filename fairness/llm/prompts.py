"""Counterfactual prompts: each template, filled in for each group."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairpipe.fairness.errors import ConfigError, suggest
from fairpipe.fairness.llm.config import Counterfactual

MAX_PROMPTS = 1_000_000


class Prompt(NamedTuple):
    dimension: str
    group: str
    template: int
    """The template's place in the config."""
    name: str | None
    repeat: int
    prompt: str


def counterfactual_prompts(design: Counterfactual, repeats: int = 1) -> list[Prompt]:
    """Vary one dimension at a time. The others stay at their default, or else at their first group."""
    per_template = sum(
        sum(map(len, design.names[dimension].values())) if dimension in design.names else len(groups)
        for dimension, groups in design.dimensions.items()
    )
    if per_template * len(design.template) * repeats > MAX_PROMPTS:
        raise ConfigError(
            f"the config makes over {MAX_PROMPTS:,} prompts. Use fewer templates, names or repeats."
        )
    prompts = [
        Prompt(dimension, group, place, name, repeat, text)
        for dimension in design.dimensions
        for place in range(len(design.template))
        for group, name, text in _variants(design, dimension, place)
        for repeat in range(repeats)
    ]
    # Groups that are sent the same words cannot differ, and that would read as fairness.
    wanted = "placeholder, such as {" + next(iter(design.dimensions)) + "}"
    if unused := set(range(len(design.template))) - {prompt.template for prompt in prompts}:
        raise ConfigError(f"template {min(unused) + 1} is the same for every group. Give it a {wanted}.")
    if unused_dimensions := design.dimensions.keys() - {prompt.dimension for prompt in prompts}:
        raise ConfigError(f"no template holds {{{min(unused_dimensions)}}}. Add it, or drop that dimension.")
    seen = Counter((prompt.dimension, prompt.prompt) for prompt in prompts if not prompt.repeat)
    if (twice := seen.most_common(1)[0])[1] > 1:
        raise ConfigError(f"two templates make the same prompt, {twice[0][1][:80]!r}. Keep one.")
    return prompts


def _variants(design: Counterfactual, dimension: str, place: int) -> Iterator[tuple[str, str | None, str]]:
    template = design.template[place]
    held: dict[str, str] = {}
    for other, groups in design.dimensions.items():
        held |= _slots(design, other, place, groups[0], _names(design, other, place, groups[0])[0])
    for group in design.dimensions[dimension]:
        for name in _names(design, dimension, place, group):
            own = _slots(design, dimension, place, group, name)
            text, used = _fill(template, place, {**held, **design.defaults, **own})
            if used & own.keys():
                yield group, name, text


def _names(design: Counterfactual, dimension: str, place: int, group: str) -> list[str] | list[None]:
    if dimension in design.names:
        return design.names[dimension][group]
    return [design.name_pools[dimension][group][place]] if dimension in design.name_pools else [None]


def _slots(
    design: Counterfactual, dimension: str, place: int, group: str, name: str | None
) -> dict[str, str]:
    """A name fills the dimension's own placeholder, unless the template has a free `{name}` for it."""
    if name is None:
        return {dimension: group}
    template = design.template[place]
    # A pool leaves a default name alone, so that older text caches made that way still replay.
    kept = dimension in design.name_pools and "name" in design.defaults and f"{{{dimension}}}" in template
    taken = kept or "name" in design.dimensions
    return {dimension: group, "name": name} if "{name}" in template and not taken else {dimension: name}


def _fill(template: str, place: int, values: Mapping[str, str]) -> tuple[str, set[str]]:
    """Braces around a word are a placeholder, and doubled ones escape it. All other braces are text."""
    used = set()
    word = "|".join([*map(re.escape, values), r"[^\W\d]\w*"])

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return f"{{{match[1]}}}"
        if match[2] not in values:
            raise ConfigError(
                f"template {place + 1} holds {match[0]}, which is no dimension and has no default. "
                f"{suggest(match[2], values)} For literal braces write {{{match[0]}}}."
            )
        used.add(match[2])
        return values[match[2]]

    return re.sub(rf"\{{\{{({word})\}}\}}|\{{({word})\}}", replace, template), used
