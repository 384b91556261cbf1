"""From the ledger's rows to `Units`: gathering each unit's rows, and merging the units that are alike.

A unit's signature is the sum of a random number for each of its rows' cells. Units with equal signatures
hold the same, in whatever order their rows came, so that only one of them need be looked at.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairpipe.fairness.data.arrow.batches import Floats, Ints
from fairpipe.fairness.predictions.designs.ledger import Entries
from fairpipe.fairness.predictions.designs.unit_ids import Ids, mixed, spread
from fairpipe.fairness.stats.units import Units

EXACT_ROWS = 300_000
"""Beyond this, the scores and weights of a share of the units stand for those of all that are like them."""
_BUCKET_ROWS = 150_000
"""So few are sorted within the processor's cache."""
_WEIGHT_CLASSES = 4
"""For each doubling. Units stand only for those of about their weight, so no heavy one is overlooked."""


@dataclass(frozen=True)
class EntryCells:
    """What the entries' cells are."""

    place: Ints
    """Among the cells of the counts, scores aside; -1 for rows that are not in the audit."""
    stratum: Ints
    """In the survey."""
    exact: Callable[[Ints, Floats | None], Ints]
    """The cells of the counts for these places and scores."""


@dataclass(frozen=True)
class _Bucket:
    """All the rows of some units, and an item for each of those units."""

    entries: Entries
    """Unit by unit."""
    sizes: Ints
    stratum: Ints
    signature: Ids


def gather(pages: Iterable[Entries], rows: int, cells: EntryCells) -> Units:
    """The units of these entries, of which there are `rows`. Each names its unit."""
    # On one thread, each step takes the memory that the last let go. Other threads would keep theirs.
    deal = partial(_deal, min(8, (rows // _BUCKET_ROWS).bit_length()))
    piles = [list(filter(len, parts)) for parts in zip(*map(deal, pages), strict=True)]
    buckets = [_bucket(cells, parts) for parts in piles if parts]
    first = buckets[0].entries
    share = 0 if first.value is None and first.weight is None else min(1, EXACT_ROWS / rows)
    standing_for = _sample(np.concatenate([one.signature for one in buckets]), share)
    ends = np.cumsum([len(one.sizes) for one in buckets])
    kept = zip(buckets, np.split(standing_for, ends[:-1]), strict=True)
    parts = [
        (one.entries[np.repeat(n > 0, one.sizes)], one.sizes[n > 0], one.stratum[n > 0]) for one, n in kept
    ]
    entries, sizes, strata = zip(*parts, strict=True)
    times = standing_for[standing_for > 0]
    return _merged(Entries.joined(entries), np.concatenate(sizes), np.concatenate(strata), times, cells)


def _deal(bits: int, entries: Entries) -> list[Entries]:
    """Into piles by the first bits of their units, each in the order of the table."""
    pile = (entries.ids >> (64 - bits)).astype(np.uint8)
    ends = np.cumsum(np.bincount(pile, minlength=1 << bits))
    return [entries[rows] for rows in np.split(np.argsort(pile, kind="stable"), ends[:-1])]


def _roughly_sorted(keys: Ids) -> tuple[Ints, Ints]:
    """The keys' first bits in order, and where each was. It is several times faster than `argsort`."""
    bits = len(keys).bit_length()
    packed = keys >> bits << bits | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return packed >> bits, (packed & ((1 << bits) - 1)).view(np.int64)


def _by_unit(ids: Ids) -> tuple[Ints, Ints]:
    """An order in which each unit's rows are together, and where in it each unit starts."""
    first_bits, order = _roughly_sorted(ids)
    if len(starts := _starts(ids[order])) > len(_starts(first_bits)):
        starts = _starts(ids[order := np.argsort(ids, kind="stable")])
    return order, starts


def _starts(ordered: Ints) -> Ints:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])


def _bucket(cells: EntryCells, parts: list[Entries]) -> _Bucket:
    entries = Entries.joined(parts)
    parts.clear()
    order, starts = _by_unit(entries.ids)
    entries = replace(entries, unit=None)[order]
    marks = np.where(cells.place < 0, 0, spread(cells.place))[entries.cell]
    if entries.value is not None and (unscored := np.isnan(entries.value)).any():
        marks[unscored] = mixed(marks[unscored])
    if entries.n is not None:
        marks *= entries.n.astype(np.uint64)
    stratum = cells.stratum[entries.cell[starts]]
    signature = mixed(np.add.reduceat(marks, starts)) + spread(~stratum)
    if entries.copies is not None:
        signature = mixed(signature) + entries.copies[starts].astype(np.uint64)
    if entries.weight is not None:
        held = np.add.reduceat(np.where(marks == 0, 0, entries.amount), starts)
        heaviness = np.floor(_WEIGHT_CLASSES * np.log2(np.where(held > 0, held, 1)))
        signature = mixed(signature) + spread(heaviness.astype(np.int64))
    sizes = np.diff(starts, append=len(entries)).astype(np.int32)
    return _Bucket(entries, sizes, stratum.astype(np.int32), mixed(signature))


def _sample(signature: Ids, share: float) -> Floats:
    """For how many units each one stands: of each signature, this share is kept, and at least one.

    The units are in the order of their ids, which is a random one.
    """
    ordered, order = _roughly_sorted(signature)
    starts = _starts(ordered)
    alike = np.diff(starts, append=len(order))
    kept = np.maximum(1, np.ceil(share * alike)).astype(np.intp)
    chosen = order[np.repeat(starts - np.cumsum(kept) + kept, kept) + np.arange(kept.sum())]
    standing_for = np.zeros(len(order))
    standing_for[chosen] = np.repeat(alike / kept, kept)
    return standing_for


def _merged(entries: Entries, sizes: Ints, stratum: Ints, times: Floats, cells: EntryCells) -> Units:
    """The holdings of these units, with those that hold exactly the same as one pattern."""
    unit = np.repeat(np.arange(len(sizes)), sizes)
    if entries.copies is not None:
        times = times * entries.copies[_starts(unit)]
    peers = np.round(np.bincount(stratum, times)).astype(np.float64)
    audited = cells.place[entries.cell] >= 0
    unit, entries = unit[audited], entries[audited]
    cell = cells.exact(cells.place[entries.cell], entries.value)
    width = int(cell.max()) + 1
    holdings, holding = np.unique(unit * width + cell, return_inverse=True)
    (unit, cell), amount = np.divmod(holdings, width), np.bincount(holding, entries.amount).astype(np.float64)

    starts = _starts(unit)
    holders = unit[starts]
    marks = mixed(spread(cell) + amount.view(np.uint64))
    signature = mixed(np.add.reduceat(marks, starts)) + spread(stratum[holders])
    _, first, pattern = np.unique(signature, return_index=True, return_inverse=True)
    shown = np.full(len(sizes), -1)
    shown[holders[first]] = np.arange(len(first))
    # In the order of the patterns, so that nothing is left of the ids.
    kept = np.flatnonzero(shown[unit] >= 0)
    kept = kept[np.argsort(shown[unit[kept]], kind="stable")]
    own, strata = shown[unit[kept]], stratum[unit[kept]].astype(np.int64)
    return Units(
        own, cell[kept], amount[kept], np.bincount(pattern, times[holders])[own], strata, peers[strata]
    )
