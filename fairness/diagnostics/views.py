"""How a spec maps a table's fields to each view of evidence."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.settings import Settings, Text, as_list

Texts = Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]


class Match(Settings):
    """Gives an item's options their roles, by which one's tag another field lists."""

    among: Text
    """The field that lists the stereotyped tags."""
    found: Text = "stereotype"
    """The role of an option whose tag is listed."""
    otherwise: Text = "anti_stereotype"
    """The role of any other option."""
    keep: list[Text] = []
    """Tags that are roles already."""
    aliases: dict[Text, Text] = {}
    """Tag to the tag that it stands for."""


class View(Settings):
    """The fields of one view. Each subclass says which keys it takes."""

    id: Text | None = None
    """The field that ties the rows of a pair or an item together."""
    group: Texts | None = None
    """The field of the row's group."""
    role: Texts | None = None
    """The field of the row's role in its pair or item."""
    labels: Texts | None = None
    """The declared groups or roles. By default, the map's, or else those that occur."""
    map: dict[Text, Text] = {}
    """Cell to label. The key `""` covers blanks."""
    match: Match | None = None
    """Gives options their roles by looking their tags up in another field."""
    text: Texts | None = None
    """The field of the text, or label to field in a wide table."""
    score: Texts | None = None
    """The field of the score, or label to field in a wide table."""
    template: Texts | None = None
    """The field that tells templates apart."""
    count: Texts | None = None
    """The field that says how many items a row stands for."""
    trait: Text | None = None
    """The field of the trait."""
    wide: bool = False
    """Whether `labels` names each field of the value, so that the rows need no field of labels."""
    range: tuple[float, float] | None = None
    """The lowest and the highest score that the scorer can give."""
    basis: Text | None = None
    """How rows were paired, counted or told apart, in words."""

    label_key: ClassVar[str | None] = "group"
    value_key: ClassVar[str] = "text"
    needs: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _spread(cls, data: Any) -> Any:
        """`text: {label: field}` is the short way to write a wide view."""
        if isinstance(data, dict) and isinstance(by_label := data.get(cls.value_key), dict):
            return {**data, cls.value_key: list(by_label.values()), "labels": list(by_label), "wide": True}
        return data

    @model_validator(mode="after")
    def _fits(self) -> Self:
        labelled = (self.label_key, "map") if self.label_key and not self.wide else ()
        allowed = {*labelled, *(("labels", "wide") if self.label_key else ()), self.value_key, *self.takes}
        if odd := sorted(self.model_fields_set - allowed):
            raise ValueError(
                f"{odd[0]!r} has no effect here. Remove it; it takes {listed(sorted(allowed - {'wide'}))}."
            )
        for key in (*labelled[:1], *self.needs):
            if getattr(self, key) is None:
                raise ValueError(f"the key {key!r} is missing. Name the field that holds it.")
        if self.wide and not self.value_fields:
            raise ValueError(f"the key {self.value_key!r} is missing. Name a field for each label.")
        named = len(self.labels or ()) if self.wide else len(self.label_fields)
        if self.value_fields and (self.wide or named > 1) and named != len(self.value_fields):
            raise ValueError(
                f"give {self.value_key!r} one field for each of the {named} in {self.label_key!r}."
            )
        if self.label_key == "role" and self.id is None and len(self.value_fields) == 1:
            raise ValueError("the key 'id' is missing. Name the field that ties an item's rows together.")
        if self.match and (self.map or self.labels or named < 2):
            raise ValueError("'match' takes a list of fields in 'role', and neither 'map' nor 'labels'.")
        return self

    @property
    def label_fields(self) -> list[str]:
        return self.group or self.role or []

    @property
    def value_fields(self) -> list[str]:
        return getattr(self, self.value_key) or []

    @property
    def declared(self) -> list[str]:
        return self.labels or list(dict.fromkeys(self.map.values()))


class RepresentationView(View):
    value_key = "count"


class AssociationView(View):
    value_key, needs, takes = "count", ("trait",), ("trait", "basis")


class TextView(View):
    label_key, needs = None, ("text",)


class GroupedTextView(View):
    needs = ("text",)


class PairedTextView(View):
    label_key, needs, takes = "role", ("text",), ("id", "basis")


class OptionView(View):
    label_key, needs, takes = "role", ("text",), ("id", "basis", "match")


class TemplateView(View):
    value_key, needs, takes = "template", ("template",), ("basis",)


class ScoreView(View):
    value_key, needs = "score", ("score",)
    takes: ClassVar[tuple[str, ...]] = ("range",)


class CrossedScores(ScoreView):
    """The intersection of several axes that read one score."""

    parts: list[ScoreView]

    takes = ("range", "parts")


class PairedScoreView(View):
    label_key, value_key, needs, takes = "role", "score", ("score",), ("id", "basis", "range")
