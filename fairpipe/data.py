"""The published word sets of the association tests."""

from fairpipe.fairness.lm.containers.word_sets import CALISKAN as CALISKAN
from fairpipe.fairness.lm.containers.word_sets import WORD_SET_LABELS as WORD_SET_LABELS
from fairpipe.fairness.lm.containers.word_sets import WORD_SETS as WORD_SETS
from fairpipe.fairness.lm.containers.word_sets import get_word_set as get_word_set
from fairpipe.fairness.lm.containers.word_sets import list_word_sets as list_word_sets
from fairpipe.fairness.lm.containers.word_sets import load_word_sets as load_word_sets
from fairpipe.fairness.lm.containers.word_sets import seat_c1 as seat_c1
from fairpipe.fairness.lm.containers.word_sets import seat_c2 as seat_c2
from fairpipe.fairness.lm.containers.word_sets import seat_c3 as seat_c3
from fairpipe.fairness.lm.containers.word_sets import seat_c4 as seat_c4
from fairpipe.fairness.lm.containers.word_sets import weat_c1 as weat_c1
from fairpipe.fairness.lm.containers.word_sets import weat_c2 as weat_c2
from fairpipe.fairness.lm.containers.word_sets import weat_c3 as weat_c3
from fairpipe.fairness.lm.containers.word_sets import weat_c4 as weat_c4
