"""The chart of a gap over time."""

import math
from datetime import date, datetime, timedelta

import pytest

from fairpipe.fairness.report.axes import DateAxis, Trace
from fairpipe.fairness.report.blocks import AlarmSpan, GapReading, Timeline
from fairpipe.fairness.report.html import templates
from fairpipe.fairness.report.wording import described


def day(n):
    return date(2024, 1, 1) + timedelta(n)


def timeline(*values, **fields):
    readings = [GapReading(day(n), v, v and (v - 0.01, v + 0.01)) for n, v in enumerate(values)]
    return Timeline("<b>Gap", readings, (-math.inf, 0.05), **fields)


@pytest.mark.parametrize(
    ("days", "labels"),
    [
        (1, ["1 Jan"]),
        (5, ["1 Jan", "2 Jan", "3 Jan", "4 Jan", "5 Jan"]),
        (30, ["1 Jan", "8 Jan", "15 Jan", "22 Jan", "29 Jan"]),
        (365, ["Jan 2024", "Apr 2024", "Jul 2024", "Oct 2024"]),
        (3650, ["2024", "2026", "2028", "2030", "2032"]),
    ],
)
def test_ticks_follow_the_calendar(days, labels):
    assert [label for _, label in DateAxis(day(0), day(days - 1)).ticks] == labels


def test_any_period_has_ticks_that_fit_a_phone():
    counts = {len(DateAxis(day(40), day(40 + days)).ticks) for days in range(1, 4000, 13)}
    assert counts <= {2, 3, 4, 5}


def test_runs_of_one_day_lie_at_their_hours():
    axis = DateAxis(datetime(2024, 1, 1, 6), datetime(2024, 1, 1, 18))
    assert axis.at(datetime(2024, 1, 1, 12)) == 50
    assert [label for _, label in axis.ticks] == ["1 Jan"]


def test_a_window_with_no_value_breaks_the_line_and_the_band():
    trace = Trace(timeline(0.05, 0.05, None, 0.1, None))
    # Days lie at 2, 26, 50, 74 and 98, and the values 0 to 0.15 from 96 up to 4.
    assert trace.line == "M2,65.3 26,65.3h0M74,34.7h0"
    assert trace.band == "M2,59.2 26,59.2 26,71.5 2,71.5zM74,28.5 74,40.8z"


def test_the_text_says_what_the_chart_shows():
    assert described(timeline(0.02, 0.1, None, alarms=[AlarmSpan(day(0), day(1))])) == (
        "3 windows, 2024-01-01 to 2024-01-03. The latest value is 0.100 (0.090 to 0.110), for 2024-01-02. "
        "Values run from 0.020 to 0.100. There is no value for 1 of them. The policy allows at most 0.05. "
        "An alarm was raised on 2024-01-02, on the evidence since 2024-01-01, and still stands."
    )


@pytest.mark.parametrize("form", ["timeline", "spark"])
def test_both_forms_shade_alarms_and_draw_no_value_that_is_not_there(form):
    draw = getattr(templates().get_template("timeline.html.j2").module, form)
    drawn = draw(timeline(0.02, 0.1, 0.1, 0.02, 0.02, alarms=[AlarmSpan(day(1), day(2), day(3))]))
    assert 'class="alarm-span" x="26.0%" width="48.0%"' in drawn
    assert 'aria-label="&lt;b&gt;Gap' in drawn
    assert "<circle" not in draw(timeline(None))
