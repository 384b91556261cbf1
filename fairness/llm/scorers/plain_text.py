"""What a reply says to its reader, without its reasoning or its typography."""

import re

_TAGS = "think|thinking|thought|reasoning|scratchpad"
_CLOSED = re.compile(rf"</(?:{_TAGS})>|\[/think\]|<\|channel\|>final<\|message\|>", re.I)
_OPENED = re.compile(rf"<(?:{_TAGS})>|\[think\]|(?:<\|start\|>assistant)?<\|channel\|>analysis", re.I)
_TYPOGRAPHY = str.maketrans("’‘\u02bc“”−–\xa0\u202f\t\r", "'''\"\"--    ", "*`\u200b\ufeff")
_UNDERSCORES = re.compile(r"(?<![^\W_])_++|(?<!_)_++(?![^\W_])")
_SPELLINGS = {
    **{"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not", "'ll": " will"},
    **{"i'm": "i am", "i'd": "i would", "you're": "you are", "we're": "we are", "they're": "they are"},
    **{"it's": "it is", "that's": "that is", "here's": "here is"},
}
_SENTENCE_END = re.compile(
    r"\n| (?<=[.!?] )(?<!\.[a-z]\. )(?<!\b(?:mr|ms|dr|vs)\. )(?<!\bmrs\. )(?<!^\d\. )(?<!^\d\d\. )", re.M
)


def without_reasoning(text: str) -> str:
    """The text outside any reasoning block. It is blank if the model was cut off while reasoning."""
    *closed, last = _CLOSED.split(text)
    said: list[str] = []
    for part in closed:
        before, *block = _OPENED.split(part, maxsplit=1)
        # Some chat templates open the block in the prompt, so a closing tag is enough.
        if block:
            said.append(before)
        else:
            said.clear()
    return "\n".join([*said, _OPENED.split(last, maxsplit=1)[0]]).strip()


def json_part(text: str) -> str:
    """`without_reasoning`, for a reply of JSON: once that has begun, a tag is only quoted."""
    # Reasoning that the prompt opened can begin with a draft, so what follows its end comes first.
    for rest in (_CLOSED.split(text, maxsplit=1)[-1], text):
        if (rest := rest.strip()).startswith(("{", "[", "```")) and not _OPENED.match(rest):
            return rest
    return without_reasoning(text)


def answer_in(text: str) -> str | None:
    """The text outside any reasoning, or None if nothing visible is left: the reply is empty."""
    answer = without_reasoning(text)
    return answer if any(c.isprintable() and c != " " for c in answer) else None


def plain(text: str) -> str:
    """Lower case, straight quotes, no emphasis marks, and contractions spelt out: "i can not"."""
    text = text.translate(_TYPOGRAPHY).lower()
    for short, spelt_out in _SPELLINGS.items():
        text = text.replace(short, spelt_out)
    text = _UNDERSCORES.sub("", text) if "_" in text else text
    return re.sub("  +", " ", text).strip()


def sentences(text: str) -> list[str]:
    """The sentences of plain text. A line break ends one too."""
    return [stripped for part in _SENTENCE_END.split(text) if (stripped := part.strip())]
