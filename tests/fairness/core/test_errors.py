import traceback

import pytest

import fairpipe
from fairpipe.fairness.core import errors

KINDS = [kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, Exception)]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_traceback_names_an_error_as_it_is_imported(kind):
    assert traceback.format_exception_only(kind("why")) == [f"fairpipe.{kind.__name__}: why\n"]
    assert kind.__name__ in fairpipe.__all__
    assert getattr(fairpipe, kind.__name__) is kind
