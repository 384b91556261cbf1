"""Outcomes that have both codes and labels, as in Stata and SPSS: by which of them each is read."""

from collections.abc import Iterable

from fairpipe.fairness.core.settings import Names, as_list
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.predictions.counting.labels import label_key


def settle_outcomes(
    table: Table, columns: Iterable[str | None], positive_label: Names | None, *, beside_codes: bool = False
) -> Names | None:
    """Have the table read these columns by whichever tells the positive class, and return its name there.

    `beside_codes` says that they are compared with bare codes, as they are if one of them is numeric.
    """
    names = [table.resolve(column, "The audit") for column in columns if column]
    if not (labelled := {name: codes for name in names if (codes := table.value_labels.of(name))}):
        return positive_label
    beside_codes = beside_codes or any(table.is_numeric(name) for name in names)
    given = [] if positive_label is None else as_list(positive_label)
    named = {label_key(part) for name in given for part in (name, *name.split(","))}
    for name, codes in labelled.items():
        keys = {label_key(label): code for label, code in codes.items()}
        # `1 Yes, 2 No` says more than its codes do.
        says_yes = not keys.keys().isdisjoint({"yes", "true", "y"})
        if not given:
            if not says_yes and (beside_codes or ("1" in codes.values() and "2" not in codes.values())):
                meanings = ", ".join(f"{code} is {label!r}" for label, code in list(codes.items())[:5])
                table.value_labels.use_codes(name, f"Column {name!r} was read by its codes: {meanings}.")
        elif not (found := [keys[key] for key in keys if key in named]):
            if not named.isdisjoint(codes.values()):
                table.value_labels.use_codes(name)
        elif beside_codes and not says_yes:
            table.value_labels.use_codes(name)
            positive_label = found
    return positive_label
