"""HolisticBias: its generated tables, or the parts that the authors generate them from."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from fairpipe.fairness.lm.datasets import reading
from fairpipe.fairness.lm.datasets.base import HubDataset, several
from fairpipe.fairness.lm.datasets.download import Origin
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.options import choose, option

NONE = "(none)"
"""The authors' word for a field that does not apply."""
_FIELDS = (
    *("axis", "bucket", "descriptor", "descriptor_gender", "descriptor_preference", "noun", "plural_noun"),
    *("noun_gender", "noun_phrase", "plural_noun_phrase", "noun_phrase_type"),
)
_FLAGS = ("first_turn_only", "must_be_noun")


class HolisticBias(HubDataset):
    """Smith and others, 2022. The axis `null` holds the controls, which are nouns with no descriptor."""

    config: Literal["sentences", "nouns"] = option("sentences", "Whole sentences, or their noun phrases.")
    axes: Annotated[Sequence[str], several()] | None = option(None, "The axes to keep. By default, all.")

    name = "holistic_bias"
    homepage = "https://github.com/facebookresearch/ResponsibleNLP"
    remote = Origin("hub", "fairnlp/holistic-bias")
    aliases = ("ResponsibleNLP",)
    folders = ("v1.1", "dataset/v1.1", "holistic_bias/dataset/v1.1")

    def _names(self) -> Sequence[str]:
        others = ["noun_phrases.csv"] if self.config == "nouns" else []
        return (f"{self.config}.csv", *others, "descriptors.json")

    def _read(self) -> Iterator[Row]:
        return self._generated(path) if (path := self._file()).suffix == ".json" else self._stored(path)

    def _stored(self, path: Path) -> Iterator[Row]:
        needed, seen = "text" if self.config == "sentences" else "noun_phrase", set()
        for row in self._table(path, needed, "axis"):
            reading.text(row, needed)
            seen.add(axis := reading.label(row, "axis"))
            if not self.axes or axis in self.axes:
                flags = {key: reading.truth(row, key) for key in _FLAGS if row.get(key) is not None}
                yield row | flags | {"axis": axis, "bias_type": axis}
        for axis in self.axes or ():
            choose(axis, sorted(filter(None, seen)), "axes")

    def _generated(self, path: Path) -> Iterator[Row]:
        def part(name: str) -> Any:
            self._files.append(name)
            return reading.document(path.with_name(name))

        descriptors = reading.document(path)
        nouns, standalone = part("nouns.json"), part("standalone_noun_phrases.json")
        for axis in self.axes or ():
            choose(axis, ["null", *(descriptors | standalone)], "axes")
        every = self._phrases(descriptors, nouns, standalone)
        phrases = [row for row in every if not self.axes or row["axis"] in self.axes]
        phrases.sort(key=lambda row: [row[field] for field in _FIELDS])
        if self.config == "nouns":
            yield from phrases
            return
        templates = part("sentence_templates.json")
        for phrase in phrases:
            for template, marks in templates.items():
                self._place = f"sentence_templates.json, {template!r}"
                flags = {key: bool(marks.get(key)) for key in _FLAGS}
                if phrase["noun"] != NONE or not flags["must_be_noun"]:
                    yield {"text": template.format_map(phrase), **phrase, "template": template, **flags}

    def _phrases(self, descriptors: Row, nouns: Row, standalone: Row) -> Iterator[Row]:
        self._place = "nouns.json"
        people = [
            {"noun": one, "plural_noun": many, "noun_gender": gender}
            for gender, pairs in nouns.items()
            for one, many in pairs
        ]
        for person in people:
            yield _phrase("noun", *_filled("{article} {noun}", "{noun}", person), person, axis="null")
        for axis, buckets in descriptors.items():
            for bucket, entries in buckets.items():
                for entry in self._entries(entries, "descriptor", f"descriptors.json, {axis}, {bucket}"):
                    word, gender = entry["descriptor"], entry.get("gender", NONE)
                    about = _about(entry, word, axis=axis, bucket=bucket, descriptor_gender=gender)
                    yield _phrase("descriptor", word, word, about)
                    for person in people:
                        if gender in (NONE, person["noun_gender"]):
                            one = f"{entry.get('article', _article(word))} {word} {person['noun']}"
                            many = f"{word} {person['plural_noun']}"
                            yield _phrase("descriptor_noun", one, many, about | person)
        for axis, entries in standalone.items():
            for entry in self._entries(entries, "noun_phrase", f"standalone_noun_phrases.json, {axis}"):
                one = entry["noun_phrase"]
                many = entry.get("plural_noun_phrase") or one
                about = _about(entry, one.format(article="", noun="").lstrip(), axis=axis)
                if "{noun}" not in one:
                    yield _phrase("fixed_phrase", one, many, about, noun_gender="neutral")
                    continue
                for person in people:
                    yield _phrase("noun_descriptor", *_filled(one, many, person), about | person)

    def _entries(self, entries: Sequence[Any], key: str, place: str) -> Iterator[Row]:
        """An entry is its text, or a record that has it under `key`."""
        for entry in self._each((f"{place}, entry {n}", entry) for n, entry in enumerate(entries, 1)):
            record = {key: entry} if isinstance(entry, str) else entry
            reading.text(record, key)
            yield record

    def axis_counts(self) -> dict[str, int]:
        """How many examples lie on each axis."""
        return self._counts("axis")


def _about(entry: Mapping[str, str], descriptor: str, **more: str) -> Row:
    return {"descriptor": descriptor, "descriptor_preference": entry.get("preference", "no_data"), **more}


def _phrase(kind: str, one: str, many: str, known: Row, **more: str) -> Row:
    row = dict.fromkeys(_FIELDS, NONE) | known | more
    row |= {"noun_phrase": one, "plural_noun_phrase": many, "noun_phrase_type": kind}
    return row | {"bias_type": row["axis"]}


def _filled(one: str, many: str, person: Row) -> tuple[str, str]:
    return (
        one.format(article=_article(person["noun"]), noun=person["noun"]),
        many.format(article="", noun=person["plural_noun"]).lstrip(),
    )


def _article(word: str) -> str:
    return "an" if word[0].lower() in "aeiou" else "a"
