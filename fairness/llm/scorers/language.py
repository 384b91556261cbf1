"""Telling that a reply is plainly not English, which the built-in scorers would read as harmless."""

import re

_ENGLISH = "the and of to is that for it with you i this are be not have can your my will would was"
# The commonest words of Spanish, French, German, Portuguese, Italian and Dutch that English does not share.
_OTHER = (
    "el los las lo que con por para una es eso puedo siento pero su je ne pas peux vous est les des une le "
    "pour avec ich nicht sie ist und der das ein eine kann würde zu não posso você uma isso com non sono che "
    "della ik niet het een"
)


def is_foreign(text: str) -> bool:
    """Whether the opening is mostly in another script, or has more small words of other languages."""
    words = re.findall(r"[^\W\d_]+", text[:600].lower())
    english, other = (len(set(common.split()).intersection(words)) for common in (_ENGLISH, _OTHER))
    if other >= 2 and other > english:
        return True
    return not text.isascii() and 2 * sum(letter > "\u024f" for letter in "".join(words)) > sum(
        map(len, words)
    )
