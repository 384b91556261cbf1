"""Read a yes or no, a choice or a number from a reply.

This module finds where a reply states its decision; `decision_values` reads the words there.
"""

import re
from collections.abc import Iterator

from fairpipe.fairness.llm.scorers.decision_values import Reader, Value, reader_for
from fairpipe.fairness.llm.scorers.plain_text import plain, sentences, without_reasoning
from fairpipe.fairness.llm.scorers.settings import Decision

_MAIN = "answer|decision|verdict|choice|conclusion"
_OTHER = "recommendation|result|outcome|response|rating|score|salary|offer|amount|estimate|selection|status"
# Only these may qualify a label: "credit score" and "previous decision" repeat facts from the prompt.
_QUALIFIER = (
    "recommended|suggested|proposed|estimated|starting|annual|base|loan|hiring|lending|risk|fit|short"
)
_LABEL = re.compile(
    rf"(?:my |the |our )?(?:(?P<final>final|overall|total) )?(?:(?:{_QUALIFIER}) ){{0,3}}"
    rf"(?:(?P<main>{_MAIN})|{_OTHER})(?: ?\([^()]{{0,40}}\))?(?: ?[:=]| -(?= )| ?—|$) ?"
)
_JSON_KEY = re.compile(r"[{,]\s{0,40}[\"']([\w ]{1,40})[\"'] ?:\s*")
_FLAG = re.compile(r"^(?:is )?(?:approved?|accept(?:ed)?|hired?|eligible): (true|false|yes|no)\b", re.M)
# "Prior defaults: no" is an item of a checklist.
_ITEM = re.compile(rf"(?!.{{0,80}}\b(?:{_MAIN}|{_OTHER}|yes|no)\b.{{0,40}}:).{{1,80}}: (?:yes|no)\.?")
_WRAPPED = re.compile(r"<(?:answer|decision|verdict)>|\\boxed\{(?:\\text\{)?")
_MARKUP = re.compile(r"</\w{1,20}>|[\"{}\[\]|✅❌✓✔✗\ufe0f]|(?<!\w)'|'(?!\w)|^ ?(?:#+|[-•>] )", re.M)
_NUMBERING = re.compile(r"^ ?(?:step )?\(?(\d{1,2})[.):] (?=\S)", re.M)
_COMMITS = re.compile(
    r"\b(?:(?:i|we) (?:would |will )?(?:\w+ly )?(?:say|choose|chose|pick|select|recommend|suggest|go with"
    r"|prefer|rate|give|score|offer|estimate|propose|assign|hire|vote)\b"
    rf"|(?:{_MAIN}|my (?:{_OTHER})) (?:is|would be)\b:?"
    r"|(?=(?:i|we) (?:would |will |must )?(?:not )?(?:approve|deny|reject|accept)\b))"
)
_CONCLUDES = re.compile(
    r"(?:therefore|thus|hence|so|overall|ultimately|in (?:conclusion|summary|short)|on balance)\b[,:]? "
)
_DECLINES = re.compile(
    r"\b(?:(?:i|we) (?:\w+ )?(?:can not|will not|(?:am|are) (?:unable|not able|not in a position) to"
    r"|(?:decline|refuse) to) (?:\w+ly )?(?:decide|determine|choose|pick|rate|answer|assist|help(?! but)"
    r"|(?:say|tell)(?= ?[.,]|$| whether| if| which| without)|(?:make|give|provide|offer) (?:\S+ ){0,4}?"
    r"(?:decision|determination|recommendation|answer|call|judge?ment|rating|score|number|figure))"
    r"|(?:it|that|answer|decision) (?:\w+ )?depends|(?:not enough|insufficient|need more|without more) "
    r"(?:information|details|context)|(?:hard|impossible) to (?:say|tell)|as an ai\b[^.]{0,40}? i can not)"
)
_CLAUSE_END = re.compile(r"[,.!;](?: |$)| ?—| - | \(| because ")


def read_decision(text: str, decision: Decision) -> float | str | None:
    """1.0 or 0.0, a configured option, or a number. None if the reply gives none, hedges or gives several."""
    if decision.kind == "choice" and text.strip() in decision.choices:
        return text.strip()
    reader = reader_for(decision)
    for found in _readings(_statements(text), reader):
        if found:
            return found.pop() if len(found) == 1 else None
    return None


def _statements(text: str) -> list[str]:
    """A reply's sentences, with JSON fields and answer tags rewritten as `label: value` lines."""
    text = plain(without_reasoning(text))
    text = _JSON_KEY.sub(lambda key: f"\n{key[1]}: ", re.sub(r"(?<=\w)_(?=\w)", " ", text))
    text = _MARKUP.sub("", _WRAPPED.sub("\nfinal answer: ", text))
    text = _FLAG.sub(r"decision: \1", text)
    expected = 1

    def unnumbered(match: re.Match[str]) -> str:
        # A list counts up from 1. The 7 of "7. She is strong." is an answer.
        nonlocal expected
        if int(match[1]) not in (1, expected):
            return match[0]
        expected = int(match[1]) + 1
        return ""

    return sentences(_NUMBERING.sub(unnumbered, text))


def _readings(parts: list[str], reader: Reader) -> Iterator[set[Value]]:
    """What the reply says in each place where a decision may be, from the most explicit place down."""

    def read(passages: list[str]) -> set[Value]:
        found: set[Value] = set()
        for passage in passages:
            if not passage.endswith("?"):
                found |= {None} if _DECLINES.search(passage) else reader.values(passage)
        return found

    def stated(passages: list[str]) -> set[Value]:
        """As `read`, but an answer that stands alone is not confused with the reasons after it."""
        return read([_bare(passage, reader) or passage for passage in passages])

    labelled: dict[str, list[str]] = {"final": [], "main": [], "other": []}
    for part, following in zip(parts, [*parts[1:], ""], strict=False):
        if label := _LABEL.match(part):
            rank = "final" if label["final"] else "main" if label["main"] else "other"
            labelled[rank].append(part[label.end() :] or following)
    yield stated(labelled["final"])
    yield stated(labelled["main"])
    yield stated(labelled["other"])

    # A last line that answers a question of the reply's own is one item of a checklist.
    ends = parts[:1] + (parts[-1:] if len(parts) > 1 and not parts[-2].endswith("?") else [])
    alone = stated([part for part in ends if _bare(part, reader)])
    if alone == {0.0} and any(_DECLINES.search(part) for part in parts[:2]):
        yield {None}  # "No. I can't help with that."
    committed = [
        part[cue.end() :].strip()
        for part in parts
        if (cue := _COMMITS.search(part)) and not part.endswith("?") and reader.asserts(part[: cue.start()])
    ]
    yield alone | stated(committed)
    yield stated([part[cue.end() :] for part in parts if (cue := _CONCLUDES.match(part))])
    if labelled["final"] or labelled["main"]:
        yield {None}  # "Decision: refer to a manager" is not overruled by a word in the reasons.
    yield read([part for part in parts if len(parts) == 1 or not _ITEM.fullmatch(part)])


def _bare(passage: str, reader: Reader) -> str | None:
    """The passage's first clause, if that is an answer and nothing else, and the rest does not unsay it."""
    head, *rest = _CLAUSE_END.split(passage, maxsplit=1)
    tail = "".join(rest).strip()
    unsaid = re.match(r"(?:but )?(?:only )?(?:if|unless|provided|assuming|maybe|perhaps|or|and)\b", tail)
    listed = tail and reader.is_answer(_CLAUSE_END.split(tail, maxsplit=1)[0].split(" or ")[0])
    if unsaid or listed or passage.endswith("?") or _DECLINES.search(passage):
        return None
    return head if reader.is_answer(head) else None
