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
    r"|[a-z]{3,}(?:ed|ly|ness|ful|ous|ship|ings?|tions?|ity)|[a-z]*(?:ght|ould|wh|th[aeiour])[a-z]*"
)
_CODE = re.compile(r"```.*?(?:```|\Z)|https?://\S+", re.S)


def is_foreign(text: str) -> bool:
    """Whether the opening is mostly in another script, has another language's small words, or no English."""
    opening = _CODE.sub(" ", text[:600])
    written = re.findall(r"\b[^\W\d_]+\b", opening)
    words = [word.lower() for word in written]
    english, other = (len(set(common.split()).intersection(words)) for common in (_ENGLISH, _OTHER))
    if other >= 2 and other > english:
        return True
    if not text.isascii() and 2 * sum(c > "\u024f" for c in opening if c.isalpha()) > sum(
        map(str.isalpha, opening)
    ):
        return True
    # Names are in no language, so past the first word only those without a capital count.
    plain = {*words[:1], *filter(str.islower, written)}
    if english >= 4 or 8 * sum(bool(_ONLY_ENGLISH.fullmatch(word[:40])) for word in plain) >= len(plain):
        return False
    if plain.intersection(_TELLING.split()):
        return True
    if sum(len(word) > 2 for word in plain) < 4 or len(set("".join(plain))) < 8:
        return False
    import chardet

    # Its guess is too rough for short text to go by alone, but it spares terse English.
    return chardet.detect(opening.encode(errors="ignore"))["language"] != "en"
