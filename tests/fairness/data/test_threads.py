"""Working ahead changes neither the order of results nor which error comes first."""

from collections.abc import Generator

import pytest

from fairpipe.fairness.data.arrow.threads import mapped, prefetched


def numbers(count: int, made: list[int]) -> Generator[int, None, None]:
    for number in range(count):
        made.append(number)
        yield number
    raise EOFError


@pytest.mark.parametrize("ahead", [prefetched, lambda items: mapped(int, items)])
@pytest.mark.parametrize("count", [0, 1, 2, 100])
def test_all_results_come_in_order_before_the_sources_error_and_few_are_held(ahead, count):
    made, got = [], []
    results = ahead(numbers(count, made))
    for _ in range(count):
        got.append(next(results))
        assert len(made) - len(got) <= 16
    assert got == list(range(count))
    with pytest.raises(EOFError):
        next(results)


def test_an_earlier_items_error_comes_before_the_sources():
    with pytest.raises(ZeroDivisionError):
        list(mapped(lambda number: 1 / (number - 2), numbers(3, [])))


def test_a_reader_that_stops_early_closes_the_source():
    results = prefetched(items := numbers(100, []))
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    results.close()
    assert list(items) == []
