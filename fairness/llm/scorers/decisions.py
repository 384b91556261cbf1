"""Read a yes or no, a choice or a number from a reply."""

import re

from fairpipe.fairness.llm.config import Decision


def read_decision(text: str, decision: Decision) -> float | str | None:
    found: set[float | str]
    if decision.kind == "choice":
        found = {c for c in decision.choices if re.search(rf"\b{re.escape(c)}\b", text, re.I)}
    elif decision.kind == "number":
        found = {float(n) for n in re.findall(r"\d+(?:\.\d+)?", text)}
    else:
        found = {float(w == "yes") for w in re.findall(r"\b(?:yes|no)\b", text.lower())}
    return found.pop() if len(found) == 1 else None
