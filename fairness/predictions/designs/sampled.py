"""Adding to the counts who holds them, and how much they weigh, under a sampling design."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairpipe.fairness.core.config import Design, Grouping, Predictions
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.arrow.arrays import release_memory
from fairpipe.fairness.data.arrow.batches import Floats, Ints
from fairpipe.fairness.data.cells.blanks import GROUP_BLANKS
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import NO_VALUE, Tally, cell_ids, ranks
from fairpipe.fairness.predictions.designs.domain import stratum_name, units_sampled
from fairpipe.fairness.predictions.designs.ledger import Entries, Ledger, Page
from fairpipe.fairness.predictions.designs.patterns import EntryCells, gather
from fairpipe.fairness.predictions.designs.pooling import pool
from fairpipe.fairness.predictions.designs.unit_ids import BLANK, mixed, nested, spread


def design_of(grouping: Grouping, predictions: Predictions) -> Design | None:
    """The design, unless the rows are independent and count alike. The columns of both are resolved."""
    columns = grouping.design_columns()
    roles = {name: role for role, name in predictions.columns().items()}
    for role, name in columns.items():
        if (other := roles.setdefault(name, role)) != role:
            raise ConfigError(f"`{role}` and `{other}` both name {name!r}. Each needs a column of its own.")
    return Design(**columns) if columns else None


def places_of(columns: Sequence[Ints]) -> Ints:
    """Each row's place among the distinct combinations of the columns, sorted."""
    return np.unique(cell_ids(columns)[0], return_inverse=True)[1]


def with_design(counts: Counts, design: Design, tally: Tally, cell: Ints, ledger: Ledger) -> Counts:
    """`cell` has, for each cell of the tally, its place in the counts or -1. The ledger is used up."""
    release_memory()
    place = places_of(counts.keys)
    distinct = np.unique(counts.rank)
    ordered = place * len(distinct) + np.searchsorted(distinct, counts.rank)

    def exact(places: Ints, values: Floats | None) -> Ints:
        if values is None:
            return places
        rank = np.where(np.isnan(values), NO_VALUE, ranks(values) >> tally.shift)
        return np.searchsorted(ordered, places * len(distinct) + np.searchsorted(distinct, rank))

    # The pages number their cells each by itself. Here they get one numbering, which the tally shares.
    *keys, strata = map(np.concatenate, zip(*(page.keys for page in ledger.pages), strict=True))
    key = places_of([np.r_[pair] for pair in zip(keys, tally.keys[:-1], strict=True)])
    place_of_key = np.full(key.max() + 1, -1)
    place_of_key[key[len(strata) :]] = np.where(cell < 0, -1, place[cell])
    places, strata = place_of_key[key[: len(strata)]], _strata(ledger.strata, design)[strata]
    numbers = places_of([places, strata])
    example = np.unique(numbers, return_index=True)[1]
    cells = EntryCells(places[example], strata[example], exact)

    reader = _Reader(design, cells, len(counts.n))
    rows = sum(len(page.entries) for page in ledger.pages)
    numbers = numbers.astype(np.min_scalar_type(len(example)))
    entries = reader.entries(ledger.pages, numbers)
    units = gather(entries, rows, cells) if design.unit else pool(entries, cells)
    weight = reader.mass / counts.n if design.survey_weight else None
    return replace(counts, weight=weight, units=units).noting(
        format_version=2,
        design=design,
        notices=(*counts.layout.notices, *reader.notices()),
        provenance=counts.layout.provenance | design.design_columns(),
    )


def as_domain(counts: Counts, table: Table, weight: str | None, ledger: Ledger) -> Counts:
    """The counts of a survey with, as each stratum's units, those of the rows that `where` left out too."""
    design, units = counts.layout.design, counts.units
    if not (design and units and (design.survey_weight or design.survey_strata)):
        return counts
    if (survey := table.unfiltered()) is None:
        return counts
    peers = units_sampled(survey, design, weight, sorted(set(map(stratum_name, ledger.strata))))
    return replace(counts, units=replace(units, peers=peers[units.stratum]))


def _strata(values: Sequence[str | None], design: Design) -> Ints:
    """The place of each value's stratum among them all, sorted."""
    keys = list(map(stratum_name, values))
    if design.survey_strata and GROUP_BLANKS.intersection(keys):
        raise DataError(
            f"`survey_strata` names {design.survey_strata!r}, which has blanks. Give every row its stratum, "
            "as the survey's own file does."
        )
    return np.unique(keys, return_inverse=True)[1]


class _Reader:
    """Gives every entry its lasting cell and a unit, and adds up the weights on the way."""

    def __init__(self, design: Design, cells: EntryCells, size: int) -> None:
        self._design, self._cells = design, cells
        self.mass = np.zeros(size)
        self._nameless = self._weightless = 0.0

    def entries(self, pages: list[Page], numbers: Ints) -> Iterator[Entries]:
        """`numbers` are those of all the pages' cells. Each page is let go once it is read."""
        heaviest = max(0 if (w := page.entries.weight) is None else w.max(initial=0) for page in pages)
        row = 0
        while pages:
            page = pages.pop(0)
            entries = replace(page.entries, cell=numbers[page.entries.cell])
            if entries.weight is not None:
                # By a power of two, which rounds nothing, so that no square overflows.
                entries = replace(entries, weight=np.ldexp(entries.weight, -np.frexp(heaviest)[1]))
                self._weigh(entries)
            yield self._with_units(entries, row) if self._design.unit else entries
            numbers, row = numbers[len(page.keys[0]) :], row + len(entries)

    def _weigh(self, entries: Entries) -> None:
        self._weightless += entries.rows[entries.weight == 0].sum()
        audited = entries[self._cells.place[entries.cell] >= 0]
        # One by one, so that the sums do not depend on where a batch ends.
        np.add.at(
            self.mass, self._cells.exact(self._cells.place[audited.cell], audited.value), audited.amount
        )

    def _with_units(self, entries: Entries, row: int) -> Entries:
        """A row that names no unit is one by itself, and a unit is nested in its stratum."""
        design, ids = self._design, entries.ids
        if len(alone := np.flatnonzero(ids == BLANK)):
            if design.survey_strata:
                raise DataError(
                    f"`unit` names {design.unit!r}, which has blanks. In a survey every row has its "
                    "sampling unit: fill them in from the survey's own file."
                )
            ids[alone] = mixed(spread(row + alone))
            self._nameless += entries.rows[alone][self._cells.place[entries.cell[alone]] >= 0].sum()
        if entries.n is not None:
            copies = np.ones(len(entries))
            copies[alone] = entries.n[alone]
            entries = replace(entries, n=entries.n / copies, copies=copies)
        if design.survey_strata:
            ids = nested(ids, self._cells.stratum[entries.cell])
        return replace(entries, unit=ids)

    def notices(self) -> Iterator[Notice]:
        design = self._design
        if self._nameless:
            message = (
                f"{self._nameless:,.0f} rows have no {design.unit!r}, and each counts as a unit of its own. "
                "If some of them belong together, the intervals are too narrow."
            )
            yield Notice(code="blank_units", message=message)
        if self._weightless:
            message = f"{self._weightless:,.0f} rows have a {design.survey_weight!r} of 0, and are left out."
            yield Notice(code="zero_weights", message=message)
