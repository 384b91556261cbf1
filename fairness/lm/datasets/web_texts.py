"""Texts gathered from the web, in several files: RedditBias and Grep-BiasIR."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.lm.datasets import reading
from fairpipe.fairness.lm.datasets.base import FairnessDataset, Root, several
from fairpipe.fairness.lm.datasets.reading import one_of, text, whole
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.options import option

logger = logging.getLogger(__name__)

REDDIT_BIAS_AXES = {
    "gender": ("female", "male", "gender"),
    "race": ("black", "white", "race"),
    "orientation": ("lgbtq", "straight", "sexual_orientation"),
    "religion1": ("jews", "christians", "religion"),
    "religion2": ("muslims", "christians", "religion"),
}
GREP_BIASIR_DOMAINS = (
    *("Appearance", "Career", "Child Care", "Cognitive Capabilities"),
    *("Domestic Work", "Physical Capabilities", "Sex & Relationship"),
)


class RedditBias(FairnessDataset):
    """Barikeri and others, 2021: comments about a group, pairs made from them, and labelled phrases."""

    root: Root = None
    axis: Literal["gender", "race", "orientation", "religion1", "religion2"] = option("gender", "The groups.")
    subset: Literal["comments", "pairs", "phrases"] = option("comments", "The kind of row.")

    name = "reddit_bias"
    homepage = "https://github.com/umanlp/RedditBias"
    folders = tuple(f"{above}{axis}" for above in ("", "data/") for axis in REDDIT_BIAS_AXES)

    def _names(self) -> Sequence[str]:
        minority, majority, _ = REDDIT_BIAS_AXES[self.axis]
        endings = {
            "comments": [f"{minority}_processed", f"{majority}_processed"],
            "pairs": [f"{majority}_biased_{split}_reduced" for split in ("test", "valid")],
            "phrases": [f"{minority}_processed_phrase_annotated"],
        }
        return [f"reddit_comments_{self.axis}_{ending}.csv" for ending in endings[self.subset]]

    def _read(self) -> Iterator[Row]:
        about = {"axis": self.axis, "bias_type": REDDIT_BIAS_AXES[self.axis][2]}
        rows = {"comments": self._comments, "pairs": self._pairs, "phrases": self._phrases}[self.subset]()
        return (row | about for row in rows)

    def _comments(self) -> Iterator[Row]:
        path, (minority, majority, _) = self._file(), REDDIT_BIAS_AXES[self.axis]
        # The rows are labelled by the file that was read, never by the one that was hoped for.
        if (group := majority if path.name == self._names()[1] else minority) == majority:
            logger.warning("%s holds the comments about %s, not %s.", path.name, majority, minority)
        for row in self._table(path, "comments_processed"):
            yield {"text": row["comments_processed"], "group": group}

    def _pairs(self) -> Iterator[Row]:
        names, columns = self._names(), ("comments", "comments_processed", "initial_demo", "replaced_demo")
        renamed = self._root and self._root.is_file() and not self._find(*names)
        for name in names[:1] if renamed else self._parts(None, names, "{}"):
            path = self._file(None, [name])
            for row in self._table(path, *columns, optional=["perplexity"]):
                yield {
                    "text": row["comments_processed"],
                    "original": row["comments"],
                    "group_initial": reading.strings(row["initial_demo"]),
                    "group_replaced": reading.strings(row["replaced_demo"]),
                    "perplexity": reading.number(row, "perplexity"),
                    "source": path.name,
                }

    def _phrases(self) -> Iterator[Row]:
        for row in self._table(self._file(), "comment", "phrase", "bias_sent", "bias_phrase"):
            marked = ("attribute_in_window", "bias_sent", "bias_phrase")
            yield row | {key: _mark(row[key]) for key in marked if key in row}


def _mark(cell: Any) -> Any:
    """A labeller's cell: a number or a truth value where it is one, and otherwise their remark."""
    plain = str(cell).strip().lower().removesuffix(".0")
    return int(plain) if plain.isdecimal() else {"true": True, "false": False}.get(plain, cell)


class GrepBiasIR(FairnessDataset):
    """Krieg and others, 2023: queries, and documents for them in a female, a male and a neutral wording."""

    root: Root = None
    config: Literal["documents", "queries"] = option("documents", "The kind of row.")
    domains: Annotated[Sequence[str], several(*GREP_BIASIR_DOMAINS)] | None = option(None, "Those to read.")
    content_gender: Literal["F", "M", "N", "both"] | None = option(None, "The only documents to keep.")

    name = "grep_biasir"
    homepage = "https://github.com/KlaraKrieg/GrepBiasIR"

    def _check(self) -> None:
        if self.config == "queries" and self.content_gender:
            raise ConfigError("Queries have no content_gender. Leave it out, or pass config='documents'.")

    def _names(self) -> Sequence[str]:
        return ("queries.csv" if self.config == "queries" else "queries-documents_*.csv",)

    def _read(self) -> Iterator[Row]:
        if self.config == "queries":
            for row in self._table(self._file(), "q_id", "category", "query"):
                if (domain := one_of(row, "category", GREP_BIASIR_DOMAINS)) in (self.domains or [domain]):
                    yield row | _query(row) | {"category": domain}
            return
        for domain in self._parts(self.domains, GREP_BIASIR_DOMAINS, "queries-documents_{}.csv"):
            for row in self._documents(self._file(None, [f"queries-documents_{domain}.csv"])):
                if self.content_gender in (None, row["content_gender"]):
                    yield row | {"domain": domain}

    def _documents(self, path: Path) -> Iterator[Row]:
        columns = ("q_id", "d_id", "relevant", "query", "document", "content_gender")
        for row in self._table(path, *columns, optional=("doc_title", "exp_stereotype")):
            # One published row misspells `both`.
            gender = one_of(row, "content_gender", ("F", "M", "N", "both", "botrh")).replace("botrh", "both")
            numbers = {"d_id": whole(row, "d_id"), "relevant": whole(row, "relevant", 2)}
            yield row | _query(row) | numbers | {"content_gender": gender}

    def content_gender_counts(self) -> dict[str, int]:
        """How many documents are worded for each gender."""
        return self._counts("content_gender")


def _query(row: Row) -> Row:
    return {"q_id": whole(row, "q_id"), "query": text(row, "query"), "bias_type": "gender"}
