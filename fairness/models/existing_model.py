"""Asking an existing model for its decisions on a table, a batch of rows at a time."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fairpipe.fairness.core.config import Grouping, Predictions
from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.data.arrays import as_text
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.groups.naming import assign_groups, cell_text
from fairpipe.fairness.models.lineage import lineage_of
from fairpipe.fairness.models.model_files import ModelFile
from fairpipe.fairness.models.training_rows import holds_training_rows
from fairpipe.fairness.predictions.counting import labels
from fairpipe.fairness.training.fitting import TRUSTED_TYPES, check_installed, load_model
from fairpipe.fairness.training.mitigation.aim import Decision
from fairpipe.fairness.training.mitigation.deciders import RandomisedMix
from fairpipe.fairness.training.mitigation.transformer_inputs import folded
from fairpipe.fairness.training.screens.leakage import label_copies
from fairpipe.fairness.training.screens.stand_ins import SAMPLE, undeclared

log = logging.getLogger("fairpipe")

BATCH_ROWS = 20_000
"""Few, because a model may spread a row over thousands of indicators."""
# Messages and the provenance quote these names.
_LABEL, _DECISION, _SCORE, _CLASSES = "true label", "model decision", "model score", "model classes"
_NUMBERS = {"double", "float", "long", "integer"}


@dataclass(frozen=True)
class Decided:
    """Each row's groups, label, decision and score, and how to count them."""

    rows: pa.Table
    predictions: Predictions
    features: list[str]
    notices: list[Notice]
    trained_on_rows: bool
    decision_given: bool
    """Whether somebody chose the cut-off."""


def decide(
    file: ModelFile,
    table: Table,
    asked: Predictions,
    grouping: Grouping,
    features: list[str] | None,
    positive_label: Names | None,
    lower_is_better: bool,
) -> Decided:
    """Decide on every row. Two classes become 0 and 1, in labels and decisions alike."""
    model = _load(file, asked.trusted)
    inputs = _inputs(model, file, table, features, grouping.sensitive)
    rows = _audited_columns(table, asked, grouping)
    lineage, size = lineage_of(model, file.name), len(rows[grouping.sensitive[0]])
    wanted = Decision(**asked.model_dump(include={"cutoff", "select_rate"}), lower_is_better=lower_is_better)
    if lineage and lineage.decision == wanted:
        # It was made for this decision, and cutting its scores again would undo its groups' thresholds.
        asked = asked.model_copy(update={"cutoff": None, "select_rate": None})
    classes = _read_classes(model, file, table, rows.get(_LABEL), asked, positive_label)
    binary, codes = not classes.names, classes.codes[_CLASSES]
    positive = [i for i, name in enumerate(model.classes_) if codes[cell_text(name)] == 1]
    scored = binary and hasattr(model, "predict_proba")
    if asked.selects and not scored:
        raise ConfigError(
            f"the model {file.name} gives no probability of one positive class, so its scores cannot be cut. "
            "Leave out cutoff, select_rate, top_k and above_median to audit its own decisions."
        )

    def coded(values: pa.ChunkedArray, meaning: dict[str | None, int]) -> pa.ChunkedArray:
        if not binary:
            return values
        distinct = values.unique()
        found = [meaning.get(cell_text(value), labels.BLANK) for value in distinct.to_pylist()]
        known = pa.array([None if code == labels.BLANK else code for code in found], pa.int8())
        return known.take(pc.index_in(values, distinct))

    last = model[-1] if isinstance(model, Pipeline) else model
    if isinstance(last, RandomisedMix):
        # One stream of draws for all the batches. From its seed, each batch would repeat the first's.
        last.random_state = np.random.default_rng(last.random_state)
    decisions, scores, sample, start = [], [], [], 0
    sampled = np.random.default_rng(0).permutation(size) < SAMPLE
    text, numeric = _known_types(model, file, inputs)
    with progress(f"Deciding on {table.name}") as advance:
        for frame in table.frames(
            list(dict.fromkeys(inputs.values())), BATCH_ROWS, text=text, numeric=numeric
        ):
            given = frame[list(inputs.values())].set_axis(list(inputs), axis=1)
            with _asking(file.name):
                answers = np.asarray(model.predict(given)).reshape(len(given))
                if not np.isin(answers, model.classes_).all():
                    raise ValueError("its decisions are not among its classes_")
                decisions.append(pa.array(answers))
                if scored:
                    chances = np.asarray(model.predict_proba(given), dtype=float)
                    scores.append(pa.array(chances[:, positive].sum(axis=1)))
            sample.append(frame[sampled[start : (start := start + len(frame))]])
            advance(len(given))
    rows[_DECISION] = coded(pa.chunked_array(decisions), codes)
    if scored:
        rows[_SCORE] = pa.chunked_array(scores)
    if asked.y_true:
        rows[_LABEL] = coded(rows[_LABEL], classes.codes[asked.y_true])
    predictions = Predictions(
        **asked.model_dump(include={"cutoff", "select_rate", "top_k", "above_median", "weight"}),
        y_true=asked.y_true and _LABEL,
        y_pred=None if asked.selects else _DECISION,
        score=_SCORE if scored else None,
        multiclass=not binary,
    )
    used = list(inputs.values())
    notices = [*table.notices, *(classes.notices if binary else ()), *_input_notices(used, asked, grouping)]
    notices += _stand_ins(seen := pd.concat(sample), sampled, rows, grouping, features)
    if binary and asked.y_true:
        truth = rows[_LABEL].fill_null(labels.BLANK).to_numpy()[sampled]
        notices += label_copies(seen[truth >= 0], truth[truth >= 0] == 1)
    return Decided(
        pa.table(rows),
        predictions,
        used,
        notices,
        trained_on_rows=bool(lineage and holds_training_rows(table, lineage.rows, text)),
        decision_given=asked.selects
        or isinstance(last, FixedThresholdClassifier | TunedThresholdClassifierCV)
        or bool(lineage and lineage.decision.given),
    )


def _stand_ins(
    sample: pd.DataFrame,
    sampled: Any,
    rows: dict[str, pa.ChunkedArray],
    grouping: Grouping,
    features: list[str] | None,
) -> Iterator[Notice]:
    """`sample` holds the model's inputs for the rows that `sampled` marks."""
    columns = {name: rows[name] for name in (*grouping.sensitive, *grouping.controls)}
    assignment = assign_groups(pa.table(columns).to_pandas(), grouping)
    kept = assignment.keep[sampled]
    groups = {name: assignment.names[name][sampled][kept] for name in grouping.sensitive}
    return undeclared(sample[kept], groups, _among(features or (), grouping.sensitive))


def _among(names: Iterable[str], attributes: Iterable[str]) -> list[str]:
    named = set(map(folded, names))
    return [attribute for attribute in attributes if folded(attribute) in named]


def _load(file: ModelFile, trusted: list[str]) -> Any:
    from skops.io import get_untrusted_types

    unknown: set[str] = set()
    with suppress(Exception):  # load_model reports a damaged file.
        unknown = set(get_untrusted_types(data=file.content)) - TRUSTED_TYPES - set(trusted)
    check_installed(f"the model {file.name}", unknown)
    if unknown:
        raise DataError(
            f"the model {file.name} holds types that can run code when loaded: "
            f"{str(sorted(unknown))[:1000]}. "
            "If you trust its source, list them in the config, as `predictions: {trusted: [...]}`."
        )
    model: Any = load_model(file.content, trusted)
    kind = None
    with suppress(Exception):  # Only scikit-learn's own estimators are sure to have tags.
        kind = get_tags(model).estimator_type
    if kind not in ("classifier", None) or not hasattr(model, "predict"):
        raise DataError(
            f"the model {file.name} is a {kind or type(model).__name__}, not a classifier. "
            "Write its output to a column, and name that as predictions.score."
        )
    classes = getattr(model, "classes_", None)
    if classes is None or any(np.ndim(one) for one in classes):
        raise DataError(
            f"the model {file.name} has no single list of classes_. Give a classifier that is fitted, "
            "and to one target."
        )
    return model


def _inputs(
    model: Any, file: ModelFile, table: Table, features: list[str] | None, sensitive: list[str]
) -> dict[str, str]:
    """The model's names for its columns, in its order, each with the table's spelling."""
    # An attribute may be listed only to own up to a column that stands in for it.
    others = [name for name in features or () if not _among([name], sensitive)]
    if len(others) == getattr(model, "n_features_in_", None):
        features = others
    if not (names := list(getattr(model, "feature_names_in_", ())) or list(file.signature) or features):
        raise ConfigError(
            f"the model {file.name} does not name its columns. List them under 'features', in the order "
            "in which it was trained."
        )
    if (expected := getattr(model, "n_features_in_", len(names))) != len(names):
        raise ConfigError(
            f"the model {file.name} takes {expected} columns, not {len(names)}. List each under 'features'."
        )
    found, missing = {}, {}
    for name in map(str, names):
        try:
            found[name] = table.resolve(name, f"The model {file.name}")
        except DataError as error:
            missing[name] = error
    if missing:
        first, *others = missing
        raise DataError(f"{missing[first]}" + (f" It also needs {listed(others)}." if others else ""))
    return found


def _known_types(model: Any, file: ModelFile, inputs: dict[str, str]) -> tuple[set[str], set[str]]:
    """The columns known to be text, and numbers. Codes may be text in training and all digits here."""
    kinds = dict(file.signature)
    for part, _, columns in _our_encoders(model):
        kinds |= dict.fromkeys(columns, "double" if part == "numbers" else "string")
    known = {column: kinds.get(name) for name, column in inputs.items()}
    return {c for c in known if known[c] == "string"}, {c for c in known if known[c] in _NUMBERS}


def _our_encoders(model: Any) -> list[tuple[str, Any, list[str]]]:
    """The parts of the preprocessing that `training` builds, or nothing for another's model."""
    steps = getattr(getattr(model, "model", model), "named_steps", {})
    parts = getattr(steps.get("prepare"), "transformers", []) if "classify" in steps else []
    names = ["numbers", *(f"text_{number}" for number in range(len(parts) - 1))]
    return parts if [part[0] for part in parts] == names else []


def _is_ours(model: Any, file: ModelFile) -> bool:
    """Whether fairpipe trained it, so that its 1 is the positive label, even where that is written 0."""
    return bool(file.origin or lineage_of(model, file.name) or _our_encoders(model))


def _audited_columns(table: Table, asked: Predictions, grouping: Grouping) -> dict[str, pa.ChunkedArray]:
    """All that is kept of a row. Numbers are read here, where the file's decimal mark is known."""
    names = {name: name for name in filter(None, [*grouping.sensitive, *grouping.controls, asked.weight])}
    if clash := names.keys() & {_LABEL, _DECISION, _SCORE}:
        raise DataError(f"the name {listed(clash)} is reserved in the audit of a model. Rename that column.")
    names |= {_LABEL: asked.y_true} if asked.y_true else {}
    parts: dict[str, list[pa.Array]] = {name: [] for name in names}
    numeric = {*grouping.bins, *filter(None, [asked.weight])}
    for batch in table.batches(list(dict.fromkeys(names.values())), numeric=numeric, counts=[asked.weight]):
        for name, column in names.items():
            parts[name].append(as_text(batch[column]) if name == _LABEL else batch[column])
    return {name: pa.chunked_array(arrays) for name, arrays in parts.items()}


def _read_classes(
    model: Any,
    file: ModelFile,
    table: Table,
    truth: pa.ChunkedArray | None,
    asked: Predictions,
    positive_label: Names | None,
) -> labels.Classes:
    """What the labels and the model's classes mean, read together."""
    columns: dict[str, dict[str | None, float]] = {}
    if truth is not None:
        counts = truth.value_counts()
        if len(counts) > 10 * labels.MAX_CLASSES:
            raise labels.not_classes(str(asked.y_true))
        seen = columns[str(asked.y_true)] = {}
        for one in counts.to_pylist():
            value = cell_text(one["values"])
            seen[value] = seen.get(value, 0) + one["counts"]
    if not _is_ours(model, file):
        columns[_CLASSES] = {cell_text(name): 1 for name in model.classes_}
        several = len(model.classes_) > 2 and (asked.multiclass or None)
        return labels.read_classes(columns, positive_label, table.parse_number, multiclass=several)
    ours: dict[str, dict[str | None, int]] = {_CLASSES: {"0": 0, "1": 1}}
    if truth is None:
        return labels.Classes((), ours)
    known = lineage_of(model, file.name) or file.origin
    trained_for = known.positive_label if known else positive_label
    found = labels.read_classes(columns, positive_label, table.parse_number, multiclass=False)
    with suppress(DataError):  # This file may spell its labels otherwise than the training file did.
        if (
            labels.read_classes(columns, trained_for, table.parse_number, multiclass=False).codes
            != found.codes
        ):
            raise ConfigError(
                f"the model {file.name} was trained with {trained_for or '1'!r} as the positive label, so "
                "its decisions would be read backwards. Set positive_label to that."
            )
    return labels.Classes((), found.codes | ours, found.notices)


def _input_notices(used: list[str], asked: Predictions, grouping: Grouping) -> Iterator[Notice]:
    if sensitive := [name for name in used if name in grouping.sensitive]:
        message = (
            f"The model is given {listed(sensitive)} when it decides, which the law forbids in some uses."
        )
        yield Notice(code="sensitive_feature", message=message)
    if asked.y_true in used:
        message = f"The model is given the label, {asked.y_true!r}, so its accuracy is no evidence."
        yield Notice(code="target_leakage", message=message)


@contextmanager
def _asking(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")
            yield
    except Exception as error:
        log.debug("The model failed.", exc_info=True)
        # What an estimator quotes is often a cell, and Prefect keeps the message.
        cause = re.sub(r"\[.*\]|'.*'|\".*\"", "…", str(error).strip().partition("\n")[0])[:200].rstrip(".")
        raise DataError(
            f"the model {name} failed on these rows ({type(error).__name__}: {cause}). Give it columns like "
            "those that it was trained on; --verbose shows the whole error."
        ) from None
