"""An audit's options as Prefect's form shows them, and errors in that form's words."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import GetJsonSchemaHandler

FIRST = ("config", "data", "threshold", "metric", "policy", "decide", "min_group_size")
"""What people change, in the order of the form. The other options follow."""
_TABS = {"string": "Text", "number": "Number", "integer": "Number", "boolean": "Switch", "array": "List"}


def position(name: str) -> int:
    return FIRST.index(name) if name in FIRST else len(FIRST)


@dataclass(frozen=True)
class FormField:
    """Annotates a flow's parameter. The form has a tab for each type of a union, and opens on the first.

    Given a tab for None it would open on that, with nothing to type in, and a nested model would unfold into
    all its keys. One last tab, of any JSON, stands for both. The audit checks what is written there.
    """

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        field = handler(schema)
        if "anyOf" not in field:
            return field
        typed = [one for one in field.pop("anyOf") if one.get("type") in _TABS]
        typed.sort(key=lambda one: list(_TABS).index(one["type"]))
        tabs: dict[str, dict[str, Any]] = {}
        for one in typed:
            title = "Choice" if "enum" in one else _TABS[one["type"]]
            items = {"items": {"type": "string"}} if one["type"] == "array" else {}
            tabs.setdefault(title, one | items | {"title": title})
        return field | {"anyOf": [*tabs.values(), {"title": "JSON"}]}


def in_its_words(message: str) -> str:
    """The form labels a field with its parameter's name, and knows no flags. Quoted commands stay whole.

    >>> in_its_words("Give `data`, or lower --min-group-size, or run `fairpipe record --refresh`.")
    "Give 'data', or lower 'min_group_size', or run `fairpipe record --refresh`."
    """

    def label(found: re.Match[str]) -> str:
        name = found["parameter"] or found["flag"]
        return repr(name.replace("-", "_")) if name else found[0]

    commands = r"`[^`]*`|fairpipe [a-z][^.,]* --.*"
    flag = r"(?<!\S)--(?!verbose)(?P<flag>[a-z]+(-[a-z]+)*)"
    return re.sub(rf"`(?P<parameter>\w+)`|{commands}|{flag}", label, message)
