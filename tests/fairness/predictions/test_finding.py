"""Looking for the unit when none is named."""

import numpy as np
import pandas as pd
import pytest

from fairpipe.fairness.core.config import NO_UNIT, Grouping, Predictions
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.designs import finding

DECIDED = Predictions(y_pred="p")


def log(who, minority=0.5, seed=0):
    """Decisions about these people, beside columns that are not their ids."""
    rng, rows = np.random.default_rng(seed), len(who)
    _, person = np.unique(who, return_inverse=True)
    people = person.max() + 1
    columns = {
        "row": np.arange(rows),
        "c1": rng.integers(18, 90, people)[person],
        "c2": rng.lognormal(10, 1, people).round(2)[person],
        "c3": (np.datetime64("1950-01-01") + rng.integers(20_000, size=people))[person].astype(str),
        "c4": who,
        "sex": np.where(rng.permutation(people) < minority * people, "f", "m")[person],
        "p": (rng.random(rows) < rng.random(people)[person]) * 1,
    }
    return pd.DataFrame(columns)


def found(data, sensitive="sex", **grouping):
    return finding.with_unit(open_table(data), Grouping(sensitive=sensitive, **grouping), DECIDED)[0].unit


def shuffled(people, rows):
    """The first rows of a table in which each of so many people has five."""
    return np.random.default_rng(1).choice(5 * people, rows, replace=False) // 5


PEOPLE = {
    "by person": np.repeat(np.arange(80), 100),
    "by time": np.tile(np.arange(80), 100),
    "as text": np.char.add("P-", np.tile(np.arange(80), 100).astype(str)),
    "as words": np.repeat([f"{a} {b}" for a in "abcdefghij" for b in "klmnopqr"], 100),
    "most come once": np.random.default_rng(0).integers(130_000, size=40_000),
    "two million": shuffled(2_000_000, 40_000),
}


@pytest.mark.parametrize("minority", [0.5, 0.05])
@pytest.mark.parametrize("name", PEOPLE)
def test_people_are_found_and_nothing_else(name, minority):
    frame = log(PEOPLE[name], minority)
    assert found(frame) == "c4"
    assert found(log(np.arange(len(frame)), minority)) == NO_UNIT


def test_groups_may_slip_now_and_then_or_be_unknown():
    frame = log(PEOPLE["by time"])
    frame.loc[::151, "sex"], frame.loc[::7, "sex"] = "f", "Unknown"
    assert found(frame) == "c4"


def test_the_unit_that_widens_most_is_taken():
    frame = log(np.repeat(np.arange(200), 12)).rename(columns={"c4": "house"})
    frame.insert(0, "person_id", frame.index // 4)
    assert found(frame) == "house"


def test_of_equals_the_one_that_is_called_an_id():
    frame = log(PEOPLE["by time"])
    assert found(frame.assign(clientId=frame.c4 + 500)) == "clientId"


@pytest.mark.parametrize("purity", [0.7, 0.95])
def test_a_code_that_only_goes_with_the_groups(purity):
    rng, frame = np.random.default_rng(0), log(np.arange(8000))
    code = 2 * rng.integers(5000, 5100, 8000) + ((frame.sex == "f") == (rng.random(8000) < purity))
    assert found(frame.assign(c5=code)) == NO_UNIT


def test_first_names_that_give_the_sex_away():
    rng, frame = np.random.default_rng(0), log(np.arange(8000))
    stems = rng.choice([a + b for a in "BDKLMNRS" for b in ("an", "en", "il", "or", "us")], 8000)
    assert found(frame.assign(c5=stems + frame.sex.map({"f": "a", "m": "o"}))) == NO_UNIT


def test_a_measure_that_the_groups_were_cut_from():
    frame = log(np.arange(8000)).rename(columns={"c1": "AgeYears"})
    assert found(frame.assign(band=frame.AgeYears // 30, decade=frame.c3.str[:3]), "band") == NO_UNIT
    assert found(frame.assign(decade=frame.c3.str[:3]), "decade") == NO_UNIT


@pytest.mark.parametrize("names", [["18-29", "30-49", "50+"], ["young", "middle", "old"]])
def test_an_age_with_no_such_name_behind_its_bands(names):
    frame = log(np.arange(8000))
    frame["p"] = (np.random.default_rng(1).random(8000) < frame.c1 % 30 / 30) * 1
    assert found(frame.assign(band=pd.cut(frame.c1, [0, 29, 49, 99], labels=names)), "band") == NO_UNIT


def test_people_who_are_numbered_group_by_group():
    frame = log(PEOPLE["by time"])
    assert found(frame.assign(sex=np.where(frame.c4 < 40, "f", "m"))) == "c4"


@pytest.mark.parametrize("people", [32_760, 100_000])
def test_a_panel_whose_first_period_outlasts_the_first_rows(people):
    frame = log(np.tile(np.arange(people), 2))[["row", "c4", "sex", "p"]]
    months = np.where(frame.row < people, "2024-01", "2024-02")
    assert found(frame.assign(c5=months)) == "c4"
    assert found(frame.assign(wave=frame.row // people)) == "c4"
    assert found(frame.rename(columns={"c4": "patient_nbr"})) == "patient_nbr"
    assert found(frame.assign(c4=frame.row, c5=months)) == NO_UNIT


def test_a_table_with_no_sign_of_people_is_read_no_further(monkeypatch):
    table, asked = open_table(log(np.arange(40_000))), []
    head = table.head
    monkeypatch.setattr(table, "head", lambda names, rows: asked.append((names, rows)) or head(names, rows))
    finding.with_unit(table, Grouping(sensitive="sex"), DECIDED)
    assert asked[1:] == [(["row", "c4"], finding.FIRST_ROWS)]


def test_a_table_that_is_sorted_by_group(monkeypatch):
    monkeypatch.setattr(finding, "FIRST_ROWS", 2000)
    assert found(log(PEOPLE["by person"]).sort_values(["sex", "c4"])) == "c4"


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_every_source_gives_the_same_counts_and_warning(tmp_path, suffix):
    frame, path = log(PEOPLE["by time"]), tmp_path / f"log.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    own, other = (count(open_table(data), DECIDED, Grouping(sensitive="sex")) for data in (path, frame))
    assert own.to_arrow().equals(other.to_arrow(), check_metadata=True)
    assert [notice.code for notice in own.layout.notices] == ["repeated_units"]
    assert own.layout.provenance == {"unit": "c4"}


def test_none_turns_it_off():
    counts = count(open_table(log(PEOPLE["by time"])), DECIDED, Grouping(sensitive="sex", unit="None"))
    assert (counts.units, counts.layout.notices) == (None, ())
