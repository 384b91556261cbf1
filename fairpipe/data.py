"""The published word sets of the association tests."""

from fairpipe.fairness.lm.containers.word_sets import (
    CALISKAN,
    WORD_SET_LABELS,
    WORD_SETS,
    get_word_set,
    list_word_sets,
    load_word_sets,
    seat_c1,
    seat_c2,
    seat_c3,
    seat_c4,
    weat_c1,
    weat_c2,
    weat_c3,
    weat_c4,
)

__all__ = [
    "CALISKAN",
    "WORD_SETS",
    "WORD_SET_LABELS",
    "get_word_set",
    "list_word_sets",
    "load_word_sets",
    "seat_c1",
    "seat_c2",
    "seat_c3",
    "seat_c4",
    "weat_c1",
    "weat_c2",
    "weat_c3",
    "weat_c4",
]
