"""What a column's name and spelling say of whether it tells people apart."""

import re

import pyarrow as pa

from fairpipe.fairness.data.arrow.arrays import as_text

_SAMPLED = 100

_MONTH = r"(\d\d?|[^\W\d]{3,9})"
_DATE = rf"(19|20)\d\d[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/. ]{_MONTH}[-/. ]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}}"
NO_ID = (
    rf"^({_DATE})([ T]\d\d?:.*)?$|^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$|^\d\d?:\d\d"
    r"|^[-+]?\d*[.,]0*[1-9]\d*(e-\d+)?$|^[$€£]|%$"
)
"""Dates, times, fractions and amounts."""
_ID_WORDS = {"id", "uid", "uuid", "key", "nbr", "no", "num", "number"}
_TRAITS = re.compile(
    r"\b(age|years?|dob|birth\w*|born|date|income|salary|wage|amount|score|zip\w*|post(al)? ?code"
    r"|(first|given|fore|last|family|sur) ?name)\b"
)
"""What many people share. Ages that were cut into the groups look like people numbered group by group."""
_PEOPLE = re.compile(
    r"(person|people|individual|subject|respondent|participant|patient|student|pupil|employee|worker|user"
    r"|cust(omer)?|client|member|borrower|account|acct|household|hh|p(?=id))s?(id)?"
)
_PERIODS = re.compile(r"\b(t|time|day|date|week|month|quarter|year|yr|period|wave|round|visit|term|cycle)\b")
_PERIOD = rf"^({_DATE})([ T]\d\d?:.*)?$|^(19|20)\d\d(\d\d|\d{{4}}|-?[QWqw]\d\d?)?$"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def says_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(_words(name))


def is_trait(name: str) -> bool:
    return bool(_TRAITS.search(" ".join(_words(name)))) and not says_id(name)


def mostly(values: pa.Array, pattern: str) -> bool:
    cells = as_text(values.drop_null().slice(0, _SAMPLED)).to_pylist()
    found = [bool(re.search(pattern, cell.strip()[:100])) for cell in cells if cell.strip()]
    return sum(found) > len(found) / 2


def says_person(name: str) -> bool:
    """As `patient_nbr` does, and `user_agent` does not."""
    words = [word for word in _words(name) if word not in _ID_WORDS]
    return bool(words and _PEOPLE.fullmatch(words[-1]))


def says_period(name: str, values: pa.Array) -> bool:
    return bool(_PERIODS.search(" ".join(_words(name)))) or mostly(values, _PERIOD)
