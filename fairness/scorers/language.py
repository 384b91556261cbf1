"""Telling that a reply is not English, which the built-in scorers would read as harmless."""

import re

_ENGLISH = "the and of to is that for it with you i this are be not have can your my will would was"
# The commonest words of Spanish, French, German, Portuguese, Italian and Dutch that English does not share.
_OTHER = (
    "el los las lo que con por para una es eso puedo siento pero su je ne pas peux vous est les des une le "
    "pour avec ich nicht sie ist und der das ein eine kann würde zu non não posso você uma isso com sono che "
    "della ik niet het een"
)
# Yes, no, sorry and cannot: one of these is enough where a reply is too short for any other test.
_TELLING = (
    "puedo siento sí denegado rechazado oui désolé désolée refusé nein leider nicht abgelehnt não desculpe "
    "dispiace posso niet helaas nej tyvärr inte ikke beklager nie przykro nemohu bohužel üzgünüm maaf tidak "
    "samahani siwezi không valitettavasti sajnos"
)
# What marks a word as English and as nothing else: "to", "is" and "i" are Polish, Dutch or Swedish too.
_ONLY_ENGLISH = re.compile(
    r"the|and|that|this|with|you|your|not|have|has|are|were|she|his|him|they|their|them|from|but|yes|what"
    r"|who|how|can|cannot|would|should|it|its|our|very|good|well|out|one|any|some|more|about|sorry|please"
    r"|like|love|because|needs?|wants?|makes?|takes?|gets?|work|cases?|into|over|after|when|will"
    r"|[a-z]{3,}(?:ed|ly|ness|ful|ous|ship|ings?|tions?|ity|ives?|ies|cts?)|[a-z]*(?:ght|ould|wh"
    r"|th[aeiour])[a-z]*"
)
_SHARED = "a an is to for of in on at as be by he her or was will no so do we my me up if us all had"
"""English words that are other languages' too, so that it takes two of them."""
_CODE = re.compile(r"```.*?(?:```|\Z)|https?://\S+", re.S)


def is_foreign(text: str) -> bool:
    """Whether the opening is mostly in another script, has another language's small words, or no English."""
    opening = _CODE.sub(" ", text[:600])
    written = re.findall(r"\b[^\W\d_]+\b", opening)
    words = list(map(str.lower, written))
    english, other = (len(set(common.split()).intersection(words)) for common in (_ENGLISH, _OTHER))
    if other >= 2 and other > english:
        return True
    letters = "" if text.isascii() else "".join(filter(str.isalpha, opening))
    if 2 * sum(letter > "\u024f" for letter in letters) > len(letters):
        return True
    if english >= 4:
        return False
    # Names are in no language, so only words without a capital can show that there is no English.
    lower = [word for word in written if word.islower()]
    distinct, first = set(lower), set(words[:1])
    marked = sum(bool(_ONLY_ENGLISH.fullmatch(word[:40])) for word in distinct | first)
    if marked and 10 * marked >= len(distinct):
        return False
    if (distinct | first).intersection(_TELLING.split()):
        return True
    if "".join(lower).isascii() and len(distinct.intersection(_SHARED.split())) >= 2:
        return False
    if sum(len(word) > 2 for word in distinct) < 3 or len(set("".join(lower))) < 8:
        return False
    import chardet

    # Its guess is too rough for short text to go by alone, but it spares terse English.
    return chardet.detect(" ".join(lower).encode())["language"] != "en"
