import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairpipe.stats import risk_ratio

pytestmark = pytest.mark.filterwarnings("error")
rates = st.floats(1e-12, 1) | st.floats(1e-11, 1e-9)


@given(rates)
def test_identity(rate):
    assert risk_ratio(rate, rate) == 1


@given(rates, rates)
def test_reciprocity(first, second):
    assert risk_ratio(first, second) * risk_ratio(second, first) == pytest.approx(1, rel=1e-14)


@given(st.floats(1e-11, 1e-9), st.floats(1e-11, 1e-9))
def test_tiny_rates_are_not_smoothed(first, second):
    assert risk_ratio(first, second) == float(Fraction(first) / Fraction(second))


@given(rates)
def test_zero(rate):
    assert risk_ratio(0, rate) == 0
    assert math.isnan(risk_ratio(rate, 0))
    assert math.isnan(risk_ratio(0, 0))


@pytest.mark.parametrize("rate", [-0.1, 1.1, math.inf])
def test_what_is_no_rate_is_refused(rate):
    with pytest.raises(ValueError, match="rate2 must be a rate"):
        risk_ratio(0.5, rate)
