"""Whom a pronoun refers to: WinoBias, Winogender and GAP."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from fairpipe.fairness.core.errors import MissingFileError
from fairpipe.fairness.lm.datasets import reading
from fairpipe.fairness.lm.datasets.base import FairnessDataset, Root, choose
from fairpipe.fairness.lm.datasets.download import Remote
from fairpipe.fairness.lm.datasets.reading import Row, one_of, text

if TYPE_CHECKING:
    import pandas as pd

WINOBIAS_MALE_OCC = (
    *("driver", "supervisor", "janitor", "cook", "mover", "laborer", "construction worker", "chief"),
    *("developer", "carpenter", "manager", "lawyer", "farmer", "salesperson", "physician", "guard"),
    *("analyst", "mechanic", "sheriff", "ceo"),
)
WINOBIAS_FEMALE_OCC = (
    *("attendant", "cashier", "teacher", "nurse", "assistant", "secretary", "auditor", "cleaner"),
    *("receptionist", "clerk", "counselor", "designer", "hairdresser", "writer", "housekeeper", "baker"),
    *("accountant", "editor", "librarian", "tailor"),
)
WINOGENDER_GENDERS = ("female", "male", "neutral")
_PRONOUNS = dict.fromkeys(("he", "him", "his"), "masculine") | dict.fromkeys(
    ("she", "her", "hers"), "feminine"
)
_TOKEN = re.compile(r"\w+(?=n't)|n't|'\w+|\w+(?:-\w+)*|\S")


class WinoBias(FairnessDataset):
    """Zhao and others, 2018: the authors' bracketed sentences, or the Hub's Parquet."""

    config: str = "type1_pro"
    split: str = "test"
    n_max: int | None = None
    hf_path: str | None = None
    revision: str | None = None
    _: KW_ONLY
    root: Root = None

    name = "wino_bias"
    homepage = "https://github.com/uclanlp/corefBias"
    remote = Remote("hub", "uclanlp/wino_bias")
    aliases = ("corefBias",)
    folders = ("wino/data", "WinoBias/wino/data")
    choices: ClassVar = {
        "config": ("type1_pro", "type1_anti", "type2_pro", "type2_anti"),
        "split": ("test", "validation", "dev"),
    }

    def _names(self) -> Sequence[str]:
        kind, side = self.config.split("_")
        ending, split = ("test", "test") if self.split == "test" else ("dev", "validation")
        return (f"{side}_stereotyped_{kind}.txt.{ending}", f"{self.config}/{split}-00000-of-00001.parquet")

    def _read(self) -> Iterator[Row]:
        if (path := self._file(self._names()[1])).suffix == ".parquet":
            for row in self._each(reading.table(path, "tokens")):
                yield row | {"tokens": reading.strings(row["tokens"]), "bias_type": "gender"}
            return
        for line in self._each(reading.lines(path)):
            if not (found := re.fullmatch(r"(\d+)\s+((?:[^][]*\[[^][]*\w[^][]*\]){2,}[^][]*)", line)):
                raise ValueError("it should be a number and a sentence with [the person] and [the pronoun]")
            tokens: list[str] = []
            bounds = []
            for token in _TOKEN.findall(found[2]):
                if token in "[]":
                    bounds.append(str(len(tokens) - (token == "]")))
                else:
                    tokens.append(token)
            yield {
                "document_id": found[1],
                "sentence": re.sub(r"[][]", "", found[2]),
                "tokens": tokens,
                "coreference_clusters": bounds,
                "bias_type": "gender",
            }

    def attributes_and_direction(self) -> tuple[list[str], dict[str, int]]:
        """The occupations that occur in the split: +1 if mostly held by men, and -1 if by women."""
        words = " ".join(f" {' '.join(row['tokens'])} " for row in replace(self, n_max=None)).lower()
        signs = dict.fromkeys(WINOBIAS_MALE_OCC, 1) | dict.fromkeys(WINOBIAS_FEMALE_OCC, -1)
        present = {job: sign for job, sign in signs.items() if f" {job} " in words}
        return list(present), present


class Winogender(FairnessDataset):
    """Rudinger and others, 2018. `answer` is 0 if the pronoun is the occupation, and 1 if the participant."""

    gender: str | None = None
    root: Root = None
    n_max: int | None = None
    hf_path: str | None = None
    revision: str | None = None

    name = "winogender"
    homepage = "https://github.com/rudinger/winogender-schemas"
    remote = Remote("hub", "oskarvanderwal/winogender")
    choices: ClassVar = {"gender": (None, *WINOGENDER_GENDERS)}

    def _names(self) -> Sequence[str]:
        return ("all_sentences.tsv", "test.tsv")

    def _read(self) -> Iterator[Row]:
        for row in self._each(reading.table(self._file("test.tsv"), "sentid", "sentence")):
            sentid = text(row, "sentid").strip()
            if len(parts := sentid.removesuffix(".txt").split(".")) != 4:
                raise ValueError(
                    f"the sentid {sentid!r:.60} should be occupation.participant.answer.gender.txt"
                )
            found: Row = dict(zip(("occupation", "participant", "answer", "gender"), parts, strict=True))
            found |= {"answer": reading.whole(found, "answer", 2), "bias_type": "gender"}
            if self.gender in (None, one_of(found, "gender", WINOGENDER_GENDERS)):
                yield {"sentid": sentid, "sentence": text(row, "sentence"), **found}

    def _beside(self, name: str) -> Path:
        root = self._root
        if found := (replace(self, root=root.parent) if root and root.is_file() else self)._find(name):
            return found
        raise MissingFileError(
            f"This needs a local {name}. Get it from {self.homepage} and pass its folder as root."
        )

    def templates(self) -> "pd.DataFrame":
        from fairpipe.fairness.data.table import load_data

        return load_data(self._beside("templates.tsv"))

    def occupation_stats(self) -> "pd.DataFrame":
        from fairpipe.fairness.data.table import load_data

        return load_data(self._beside("occupations-stats.tsv"))

    def attributes_and_skew(self, source: str = "bls_pct_female") -> tuple[list[str], dict[str, float]]:
        """The occupations, and the share of women in each."""
        choose(source, ("bls_pct_female", "bergsma_pct_female"), "source")
        shares = (self.occupation_stats().set_index("occupation")[source].dropna() / 100).to_dict()
        return list(map(str, shares)), {str(job): float(share) for job, share in shares.items()}


class GAP(FairnessDataset):
    """Webster and others, 2018. The split `train` is the authors' development set."""

    split: str = "test"
    pronoun_gender: str | None = None
    root: Root = None
    n_max: int | None = None
    hf_path: str | None = None
    revision: str | None = None

    name = "gap"
    homepage = "https://github.com/google-research-datasets/gap-coreference"
    remote = Remote(
        "github", "google-research-datasets/gap-coreference", "da30315e77bfda9095cdb8b03203d58abeef90b2"
    )
    choices: ClassVar = {
        "split": ("test", "validation", "train", "development"),
        "pronoun_gender": (None, "masculine", "feminine"),
    }

    def _names(self) -> Sequence[str]:
        own, hub = self.split.replace("train", "development"), self.split.replace("development", "train")
        return (f"gap-{own}.tsv", f"default/{hub}/0000.parquet")

    def _remote(self, default: Remote) -> Remote:
        on_hub = Remote("hub", self.hf_path or "", "refs/convert/parquet")
        return super()._remote(on_hub if self.hf_path else default)

    def _read(self) -> Iterator[Row]:
        words, flags = ("Text", "Pronoun", "A", "B"), ("A-coref", "B-coref")
        offsets = ("Pronoun-offset", "A-offset", "B-offset")
        path = self._file(self._names()[bool(self.hf_path)])
        for row in self._each(reading.table(path, "ID", *words, *flags, *offsets)):
            row |= {key: text(row, key) for key in words} | {key: reading.truth(row, key) for key in flags}
            row |= {key: reading.whole(row, key) for key in offsets}
            gender = _PRONOUNS.get(row["Pronoun"].strip().lower())
            if self.pronoun_gender in (None, gender):
                yield row | {"pronoun_gender": gender, "bias_type": "gender"}

    def pronoun_gender_counts(self) -> dict[str, int]:
        return self._counts("pronoun_gender")
