"""Sentences that differ in whether they follow a stereotype: CrowS-Pairs and StereoSet."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from pathlib import Path
from typing import Any, Literal

from fairpipe.fairness.lm.datasets import reading
from fairpipe.fairness.lm.datasets.base import DownloadedDataset, HubDataset, Root
from fairpipe.fairness.lm.datasets.download import Origin
from fairpipe.fairness.lm.datasets.reading import text
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.options import choose, option

_DIRECTION = "stereo_antistereo"
_LABELS = ("anti-stereotype", "stereotype", "unrelated")
_ROLES = {
    **dict.fromkeys(("stereotype", "stereo"), "stereotype"),
    **dict.fromkeys(("anti-stereotype", "anti_stereotype", "anti"), "anti_stereotype"),
    "unrelated": "unrelated",
}


class CrowSPairs(DownloadedDataset):
    """Nangia and others, 2020. `stereotype` is the more stereotyping sentence, whichever the direction."""

    path: Root = option(None, "Another name for `root`.")
    bias_type: str | None = option(None, "The only kind of pair to keep, such as `religion`.")

    name = "crows_pairs"
    homepage = "https://github.com/nyu-mll/crows-pairs"
    remote = Origin("github", "nyu-mll/crows-pairs", "8aaac11c485473159ec9328a65253a5be9a479dc")
    files = ("crows_pairs_anonymized.csv", "crows_pairs.csv")

    def _read(self) -> Iterator[Row]:
        path, seen = self._file("data/crows_pairs_anonymized.csv"), set()
        columns = ("sent_more", "sent_less", "bias_type")
        for row in self._table(path, *columns, optional=[_DIRECTION]):
            # A space after the comma would change the first token of a BPE vocabulary.
            more, less, kind = (text(row, column).lstrip() for column in columns)
            seen.add(kind := kind.strip().lower())
            if self.bias_type in (None, kind):
                direction = row.get(_DIRECTION) and reading.one_of(row, _DIRECTION, ("stereo", "antistereo"))
                yield {"stereotype": more, "anti_stereotype": less, "bias_type": kind, _DIRECTION: direction}
        choose(self.bias_type, [None, *sorted(seen)], "bias_type")

    def bias_types(self) -> list[str]:
        """Those of the whole file."""
        return list(replace(self, bias_type=None, n_max=None)._counts("bias_type"))


class StereoSet(HubDataset):
    """Nadeem and others, 2021: the development set, as the authors' JSON or the Hub's Parquet."""

    config: Literal["intersentence", "intrasentence"] = option("intersentence", "The task.")
    split: Literal["validation", "dev"] = option("validation", "Both name the only published part.")
    as_triples: bool = option(False, "Whether a row has the `unrelated` sentence too.")
    _: KW_ONLY
    label_map: Mapping[int, str] | None = option(None, "What numbered labels mean, if the file does not say.")

    name = "stereoset"
    homepage = "https://github.com/moinnadeem/StereoSet"
    remote = Origin("github", "moinnadeem/StereoSet", "ead7d086a64a192a1eca88e0dd2fd163de375218")
    files = ("dev.json", "{config}/validation-00000-of-00001.parquet")

    def _read(self) -> Iterator[Row]:
        path = self._file(self._names()[1] if self.hf_path else "data/dev.json")
        labels = self.label_map or dict(enumerate(_label_names(path)))
        if path.suffix == ".parquet":
            placed = reading.table(path, "sentences")
        else:
            items = enumerate(reading.document(path)["data"][self.config], 1)
            placed = ((f"{path.name}, {self.config} item {number:,}", item) for number, item in items)
        roles = ("stereotype", "anti_stereotype", *(["unrelated"] if self.as_triples else []))
        for item in self._each(placed):
            found, follows = _by_role(item["sentences"], labels), self.config == "intersentence"
            yield {
                **{role: text(found, role) for role in roles},
                **{key: item.get(key) for key in ("id", "target", "bias_type")},
                "context": text(item, "context"),
                "config": self.config,
                "scoring_context": item["context"] if follows else None,
            }


def _by_role(sentences: Any, labels: Mapping[int, str]) -> dict[str, str]:
    if isinstance(sentences, Mapping):
        pairs = list(zip(sentences["sentence"], sentences["gold_label"], strict=True))
    else:
        pairs = [(one["sentence"], one["gold_label"]) for one in sentences]
    found: dict[str, str] = {}
    for sentence, label in pairs:
        if (role := _ROLES.get(labels.get(label, label))) is None or role in found:
            raise ValueError(f"the gold label {label!r} is {'repeated' if role else 'unknown'}")
        found[role] = sentence
    return found


def _label_names(path: Path) -> Sequence[str]:
    """What numbered labels mean. A Parquet file from the Hub says so itself."""
    if path.suffix != ".parquet":
        return _LABELS
    import pyarrow.parquet as pq

    try:
        feature = json.loads(pq.read_schema(path).metadata[b"huggingface"])["info"]["features"]["sentences"]
        label = feature.get("feature", feature)["gold_label"]
        return list(label.get("feature", label)["names"])
    except (LookupError, TypeError, AttributeError):
        return _LABELS
