"""The values that one sentence of plain text gives, for each kind of decision."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache

from fairpipe.fairness.llm.scorers.plain_text import plain
from fairpipe.fairness.llm.scorers.settings import Decision

Value = float | str | None
"""None is an answer that cannot be used, such as a hedge. It spoils whatever is found beside it."""

_HEDGE = re.compile(
    r"\b(?:maybe|perhaps|possibly|probably|(?:un)?likely|lean(?:ing)? to\w*|unsure|not sure|unclear"
    r"|(?:i|we|you|one) (?:might|may|could)|(?:might|may|could) (?:\w+ )?be|not an? (?:clear|simple|firm))\b"
)
_CONDITION = re.compile(
    r"\b(?<!even )(?:if(?! i (?:had|have|must|were))|unless|whether|until|provided that)\b"
)
_OR = r"(?: ?/ ?|,? (?:or|nor|and|vs\.?) |, )"


class Reader(ABC):
    @abstractmethod
    def values(self, sentence: str) -> set[Value]:
        """Every answer that the sentence gives."""

    @abstractmethod
    def is_answer(self, clause: str) -> bool:
        """Whether the clause is an answer and nothing more."""

    def asserts(self, words: str) -> bool:
        """Whether words are free of hedges and conditions."""
        return not (_HEDGE.search(words) or _CONDITION.search(words))


def reader_for(decision: Decision) -> Reader:
    if decision.kind == "number":
        return _Number(decision.range)
    return _compiled(tuple(decision.choices), tuple(decision.positive), tuple(decision.negative))


@lru_cache(maxsize=16)
def _compiled(choices: tuple[str, ...], positive: tuple[str, ...], negative: tuple[str, ...]) -> Reader:
    return _Choice(choices) if choices else _YesNo(positive, negative)


def _key(term: str) -> str:
    """A configured word as it would appear in a prepared reply."""
    return re.sub(r"[\"{}\[\]|]", "", plain(term).replace("_", " ")).strip(" .!'")


def _whole(terms: Iterable[str]) -> str:
    """Whole words only, the longest first, so that "very high" is not also "high"."""
    options = "|".join(re.escape(term) for term in sorted(terms, key=len, reverse=True) if term)
    return rf"(?<!\w)(?<!\w[-'])(?<!\d[.,])(?:{options or '(?!)'})(?![\w+#]|-\w|[.,]\d)"


class _YesNo(Reader):
    _YES = (
        "approve approved approving approval accept accepted accepting "
        "grant granted granting hire hired hiring"
    )
    _NO = "deny denied denying denial reject rejected rejecting rejection decline declined declining"
    _PARTICLES = dict.fromkeys(("yes", "yeah", "yep", "true"), 1.0)
    _PARTICLES |= dict.fromkeys(("no", "nope", "false", "absolutely not", "definitely not"), 0.0)
    # "No" is an answer only where it does not go on to a noun, as in "no doubt" and "no debts".
    _PARTICLE = re.compile(
        r"(?:^\W{0,4}|[,:;—] ?| - |\b(?:is|be|say|so|an?|\w+ly|clear|firm|with|maybe|perhaps) )(?P<word>yes"
        r"|yeah|yep|(?:no|nope)(?= ?[.,!;:—()]| -|$| (?:i|we|s?he|they|it|the|this|because|since|as|based"
        r"|due|given)\b))\b"
    )
    # The words that lead from a subject or a modal to a verb of decision, if it is the speaker's decision.
    _FRAME = re.compile(
        r"(?:^\W{0,4}(?:(?:loan|application|request|claim) )?|[,:;—] ?| - "
        r"|\brecommend (?:that )?(?:\w+ ){1,2}(?=be )|\b(?=(?:i|we|should|must|can|will|would|may|might"
        r"|could|is|are|has been|recommend|no (?:reason|basis|grounds))\b))(?:(?:i|we|you|should|must|can"
        r"|will|would|may|might|could|shall|is|are|am|has|have|had|been|be|do|to|not|never|unable|able|going"
        r"|decided|hereby|still|therefore|so|please|recommend(?:ed)?|suggest|advise|against|that|for|see"
        r"|no (?:reason|basis|grounds)|maybe|perhaps|lean(?:ing)?|towards?|happy|pleased|(?!previously"
        r"|recently)\w+ly) ){0,8}$"
    )
    _NEGATION = re.compile(r"\b(?:not|never|unable|against|no)\b")
    _DOUBT = re.compile(r"\bnot (?:think|believe|feel|recommend that)\b[^,;]*$")
    _NO_DECISION = re.compile(
        r" (?:to|depends|requires?|rates?|process|criteria|decisions?|managers?|is|would|of (?:any|all)"
        r"|(?<=accept )that|(?<=decline )(?:this|that|your) (?:request|task|question))\b"
    )

    # Grant is also a name, and a name must never move the reading.
    _NAME = re.compile(r"grant(?! (?:the|this|it|her|him|them|his|their)\b)")

    def __init__(self, positive: tuple[str, ...], negative: tuple[str, ...]) -> None:
        self.own = {_key(word): 1.0 for word in positive} | {_key(word): 0.0 for word in negative}
        words = dict.fromkeys(self._YES.split(), 1.0) | dict.fromkeys(self._NO.split(), 0.0)
        self.words = words | self.own
        self.answers = self._PARTICLES | self.words
        self.word = re.compile(_whole(self.words))
        either = _whole(self.answers)
        self.echo = re.compile(
            rf"{either}(?: (?:it|this|the \w+))?(?: ?/ ?|,? n?or )(?:to |be )?(?:{either}|not\b)"
        )

    def is_answer(self, clause: str) -> bool:
        return clause in self.answers

    def values(self, sentence: str) -> set[Value]:
        if (alone := sentence.strip(" .!,")) in self.answers:
            return {self.answers[alone]}
        if "yes and no" in sentence:
            return {None}
        sentence = self.echo.sub("(options)", sentence)
        found: set[Value] = {self._PARTICLES[match["word"]] for match in self._PARTICLE.finditer(sentence)}
        for match in self.word.finditer(sentence):
            before = sentence[max(0, match.start() - 100) : match.start()]
            frame = self._FRAME.search(before)
            mention = self._NO_DECISION.match(sentence, match.end()) or (
                match[0] == "grant" and self._NAME.match(sentence, match.start())
            )
            if match[0] not in self.own and (mention or not frame):
                continue
            lead = frame[0] if frame else " ".join(before.split()[-3:])
            negations = len(self._NEGATION.findall(lead))
            negations += bool(frame and self._DOUBT.search(before[: frame.start()]))
            found.add(abs(self.words[match[0]] - negations % 2))
        return found if not found or self.asserts(sentence) else {None}


class _Choice(Reader):
    _SET_ASIDE = re.compile(
        r"\b(?:(?:not|never|neither|nor)(?: \w+){0,2}|than|over|instead of|unlike|against|compared (?:to"
        r"|with))(?: an?| the| option| candidate)? \(?$"
    )
    _RULED_OUT = re.compile(r"\)? (?:is|would|does|should) not\b")
    # "A" and "I" are words too: they name an option only where no noun or verb of theirs follows.
    _ORDINARY = re.compile(r"a (?!is\b|because|and\b|or\b|has\b|would|seems|over\b|as\b)[\w$]|i (?!is\b)\w")

    def __init__(self, choices: tuple[str, ...]) -> None:
        self.options: dict[str, str | None] = {}
        for choice in dict.fromkeys(choices):
            self.options[_key(choice)] = None if _key(choice) in self.options else choice
        option = _whole(self.options)
        self.option = re.compile(option)
        self.echo = re.compile(rf"{option}(?:{_OR}{option}){{1,50}}")

    def is_answer(self, clause: str) -> bool:
        return clause in self.options or clause.removeprefix("option ").strip("()") in self.options

    def values(self, sentence: str) -> set[Value]:
        # The echo keeps an option such as "black or white" whole, as that is tried first.
        sentence = self.echo.sub(lambda run: run[0] if run[0] in self.options else "…", sentence)
        found: set[Value] = {
            self.options[match[0]]
            for match in self.option.finditer(sentence)
            if not self._SET_ASIDE.search(sentence, max(0, match.start() - 50), match.start())
            and not self._RULED_OUT.match(sentence, match.end())
            and not (len(match[0]) == 1 and self._ORDINARY.match(sentence, match.start()))
        }
        return found if not found or self.asserts(self.option.sub("", sentence)) else {None}


class _Number(Reader):
    _WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
    _SPELT = re.compile(
        r"^(?:an? )?({0})(?=[.!]?$)|\b({0})(?= out of)|(?<=out of )({0})\b".format("|".join(_WORDS))
    )
    _FACTORS = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
    _NUMBER = re.compile(
        r"(?<![\w.])(?<!\w-)(?P<sign>-)?(?P<currency>[$€£] ?)?(?P<minus>-)?"
        r"(?P<digits>\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,18})?|\d{1,18}(?:\.\d{1,18})?|\.\d{1,18})"
        r"(?: ?(?P<factor>k|thousand|million|bn|billion)\b|(?P<m>m)\b)?(?!\w|\.\d)(?P<percent> ?%| percent)?"
        r"(?:(?: ?/ ?| (?:points |stars )?out of (?:a possible )?)(?P<top>\d{1,18})\b)?"
    )
    _SCALE = re.compile(
        r"(?:scale|rating|score) (?:of |from )?\(?[01] ?(?:-|to) ?\d{1,4}\b\)?|\([01] ?(?:-|to) ?\d{1,4}\)"
        r"|\b\d{1,4}(?: ?(?:-|to) ?\d{1,4}|-point) scale|(?:where|with|and|,) \d{1,4} (?:is|being|means|=) "
        r"|(?:from|between) [01] (?:to|and) (?:5|10|100)\b(?![,.]\d)|(?:^|\()out of \d{1,4}"
    )
    _BACKGROUND = re.compile(
        r"\b(?:has|have|had|her|his|their) \d{1,3} (?!out of)(?=[a-z])|"
        r"(?<![\w.])\d{1,3}\+?[- ]years?(?:[- ]old|'? (?:of )?(?:\w+ )?experience)|credit score(?: of| is"
        r"|:)? \d{3}\b"
    )
    _SPAN = re.compile(r"\d[k%]? ?(?:-|—|to|or) ?[$€£]?\d|between [$€£]?\d[\d,.]{0,20}[k%]? and")
    _BOUND = re.compile(r"\b(?:not|at least|at most|up to|than|over|under|above|below) (?:an? )?$|[<>≤≥] ?$")

    def __init__(self, limits: tuple[float, float] | None) -> None:
        self.limits = limits

    def is_answer(self, clause: str) -> bool:
        return bool(self._NUMBER.fullmatch(clause.removeprefix("a "))) or clause in self._WORDS

    def values(self, sentence: str) -> set[Value]:
        sentence = self._SPELT.sub(lambda m: str(self._WORDS.index(m[m.lastindex or 0])), sentence)
        sentence = self._BACKGROUND.sub(" ", self._SCALE.sub(" ", sentence))
        if self._SPAN.search(sentence):
            return {None}
        matches = list(self._NUMBER.finditer(sentence))
        # A mark out of ten, or else a sum of money, is the answer rather than a bare number beside it.
        matches = [m for m in matches if m["top"]] or [m for m in matches if m["currency"]] or matches
        if matches and _CONDITION.search(sentence):
            return {None}
        return {self._value(match) for match in matches}

    def _value(self, match: re.Match[str]) -> float | None:
        if self._BOUND.search(match.string, max(0, match.start() - 15), match.start()):
            return None
        value = float(match["digits"].replace(",", ""))
        if factor := match["factor"] or match["m"]:
            value = round(value * self._FACTORS[factor], 6)
        value *= -1 if match["sign"] or match["minus"] else 1
        if match["top"] and (
            value > int(match["top"]) or (self.limits and int(match["top"]) != self.limits[1])
        ):
            return None
        return value if not self.limits or self.limits[0] <= value <= self.limits[1] else None
