"""Groups' names in evidence that is a list and no table: spellings merge, and unknowns are no group."""

from collections.abc import Collection, Iterator, Mapping

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import first_few, listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.groups.naming import MISSING, group_key, name_groups


def spelled(rows: Mapping[str, int], declared: Collection[str] = ()) -> dict[str, str]:
    """Each label's group: the declared one that it spells, else its commonest spelling, or `MISSING`."""
    values = list(rows)
    # A label with no row, which a table of counts can have, is a group all the same.
    found = name_groups("", values, [rows[value] + 1 for value in values], Grouping(sensitive=["group"]))
    names, known = [*found.names, MISSING], {group_key(name): name for name in declared}
    return {
        value: value if value in declared else known.get(group_key(value), names[code])
        for value, code in zip(values, found.codes, strict=True)
    }


def respelled(column: str, names: Mapping[str, str]) -> Iterator[Notice]:
    """What the reader must know of `spelled`."""
    changed = {value: name for value, name in sorted(names.items()) if value != name}
    if merged := [f"{listed([value])} as {name!r}" for value, name in changed.items() if name != MISSING]:
        message = f"In {column!r}, spellings were counted as one: {first_few(merged, 10, '; ')}."
        yield Notice(code="merged_spellings", message=message)
    if words := [value for value, name in changed.items() if name == MISSING]:
        message = (
            f"In {column!r}, {listed(words)} counted as not known, as blanks do. To compare one as a group, "
            "declare it with the others."
        )
        yield Notice(code="unknown_words", message=message)
