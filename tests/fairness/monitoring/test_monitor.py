"""A monitor's windows and warnings, against pandas and by hand."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fairpipe import ConfigError, DataError, load_config, monitor
from tests.fairness.monitoring.running import CONFIG, by_day, even, feed, run, sizes, warned


def watch(rows, **keys):
    return monitor(CONFIG | keys, rows)


def gaps(rows, by):
    rates = rows.groupby([by, "sex"]).p.mean().unstack()
    return (rates.f - rates.m).abs().tolist()


@pytest.mark.parametrize(
    ("window", "code"), [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q"), ("year", "Y")]
)
def test_windows_are_those_of_the_calendar(window, code):
    rows = feed(12, start="1969-12-25")
    starts = rows["at"].dt.to_period(code).dt.start_time
    report = watch(rows, window=window)
    assert sizes(report) == by_day(starts)
    assert [one.metrics[0].value for one in report.windows] == pytest.approx(gaps(rows, starts))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Asia/Kathmandu"])
@pytest.mark.parametrize("written", ["zoned", "text", "epoch", "naive"])
def test_a_day_ends_at_local_midnight_across_daylight_saving(zone, written):
    rows = feed(22, 100)
    utc = rows["at"].dt.tz_localize("UTC")
    local = utc.dt.tz_convert(zone)
    rows["at"] = {
        "zoned": utc.dt.tz_convert("Asia/Tokyo"),
        "text": utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "epoch": (utc - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1s"),
        "naive": local.dt.tz_localize(None),
    }[written]
    assert sizes(watch(rows, timezone=zone)) == by_day(local)


def test_day_and_month_that_cannot_be_told_apart_ask_for_the_format():
    rows = feed(5, start="2024-03-04")
    written = rows.assign(at=rows["at"].dt.strftime("%d/%m/%Y"))
    with pytest.raises(DataError, match="date_format"):
        watch(written)
    assert sizes(watch(written, date_format="%d/%m/%Y")) == by_day(rows["at"])


@pytest.mark.parametrize(
    "stray", ["1900-01-01", "1970-01-01", "2019-05-05", "2124-03-20", "9999-12-31", None]
)
def test_a_stray_or_blank_time_is_told_and_makes_no_window(stray):
    rows = even().astype({"at": str})
    rows.loc[:3, "at"] = stray
    report = watch(rows)
    assert (len(report.windows), sum(sizes(report).values())) == (20, 7996)
    assert warned(report)["undated_rows"].startswith("Of 8,000 rows, 4 have")
    assert report.gate.status == "pass"


@pytest.mark.parametrize("lost", [even(3), even(1).assign(p=lambda rows: (rows.sex == "m") * 1)[:120]])
def test_undated_rows_that_are_many_or_unfair_stop_a_pass(lost):
    [rule] = watch(pd.concat([even(), lost.assign(at=pd.NaT)])).gate.rules
    assert (rule.status, rule.reason) == ("inconclusive", "undated_rows")


def test_a_table_with_no_time_is_refused():
    with pytest.raises(DataError, match="no row has a usable 'time'"):
        watch(even(1).assign(at=None))


def days_ago(n):
    return datetime.now(UTC).date() - timedelta(n)


@pytest.mark.parametrize(
    ("last", "codes"), [(0, set()), (2, set()), (4, {"feed_stopped"}), (-3, {"future_rows"})]
)
def test_a_feed_that_stopped_or_runs_ahead_is_told(last, codes):
    report = watch(even(10, days_ago(last + 9)))
    assert (warned(report).keys(), len(report.windows), report.gate.status) == (codes, 10, "pass")


def test_a_row_of_next_year_does_not_hide_a_stopped_feed():
    report = watch(pd.concat([even(10, days_ago(40)), even(1, days_ago(-300))[:4]]))
    assert (warned(report).keys(), len(report.windows)) == ({"feed_stopped", "undated_rows"}, 10)


def test_empty_windows_are_kept_and_named():
    rows = even()
    report = watch(rows[~rows["at"].dt.day.isin([23, 24, 30])])
    assert [one.n for one in report.windows[2:6]] == [400, 0, 0, 400]
    assert "3 of the 20 days: 2024-03-23 to 2024-03-24, 2024-03-30." in warned(report)["empty_windows"]


def test_a_vanished_group_and_a_shifted_mix_are_warnings():
    rows = pd.concat([even(), even(12).assign(sex="x")[::3]])
    report = watch(rows)
    assert "no row of 'x' since 2024-04-01" in warned(report)["vanished_group"]
    assert "since 2024-04-01: 'x' went from 25.0% of the rows to 0.0%" in warned(report)["mix_shift"]
    assert report.alarms == ()
    assert warned(watch(feed(200, 60))).keys() == {"feed_stopped"}


def test_late_labels_show_by_window_and_group():
    rows = feed(4)
    outcomes = rows[(rows["at"] < "2024-03-23") | ((rows.sex == "m") & (rows.id % 2 == 0))][["id", "y"]]
    report = monitor(CONFIG | {"key": "id"}, rows.drop(columns="y"), join=outcomes)
    last = rows[600:]
    assert [one.labelled for one in report.windows] == [200, 200, 200, len(outcomes) - 600]
    share = (last[last.sex == "m"].id % 2 == 0).mean()
    assert report.windows[-1].labelled_share == {"sex": {"f": 0, "m": pytest.approx(share)}}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_selection_is_watched_before_the_first_label_has_come(tmp_path, kind):
    rows, outcomes = feed(8, shift_on=0), tmp_path / f"outcomes.{kind}"
    rows.drop(columns="y").to_csv(tmp_path / "rows.csv", index=False)
    getattr(rows[["id", "y"]][:0], f"to_{kind}")(outcomes, index=False)
    report = run(tmp_path / "rows.csv", tmp_path / "cache", join=[{"data": str(outcomes), "key": "id"}])
    assert (report.gate.status, [one.labelled for one in report.windows]) == ("fail", [0] * 8)
    assert "1,600 have no match" in warned(report)["unmatched_rows"]


@pytest.mark.parametrize("rule", [{"top_k": 50}, {"select_rate": 0.25}, {"above_median": True}])
def test_a_moving_cutoff_is_drawn_in_each_window(rule):
    rows = feed(6)
    day = rows["at"].dt.date
    rows["score"] = np.random.default_rng(0).random(len(rows)) + rows["at"].dt.day
    rows["p"] = rows.groupby(day).score.rank(ascending=False) <= (100 if "above_median" in rule else 50)
    report = watch(rows, predictions={"score": "score", **rule})
    assert [one.metrics[0].value for one in report.windows] == pytest.approx(gaps(rows, day))
    assert report.about.selected.endswith("of each day")


def test_survey_weights_and_units_reach_the_windows():
    rows = feed(3).assign(
        w=lambda rows: 1 + 3 * rows.y, who=lambda rows: rows.sex + (rows.id % 70).astype(str)
    )
    report = watch(rows, survey_weight="w", unit="who")
    sums = rows.assign(p=rows.p * rows.w).groupby([rows["at"].dt.date, "sex"])[["p", "w"]].sum()
    rates = (sums.p / sums.w).unstack()
    assert [one.metrics[0].value for one in report.windows] == pytest.approx(abs(rates.f - rates.m).tolist())
    assert "140 units" in warned(report)["sampling_design"]


def test_postgres_groups_by_the_local_day_itself(database, tmp_path, monkeypatch):
    database.run(
        "create table log as select timestamptz '2024-03-28 00:00Z' + n * interval '97 seconds' as at, "
        "case when n % 2 = 0 then 'f' else 'm' end as sex, n % 3 % 2 as p, 1 as y "
        "from generate_series(0, 4999) n"
    )
    monkeypatch.setattr("fairpipe.fairness.data.databases.postgres.Postgres.rows", None)
    monkeypatch.setenv("LOG", database.url)
    report = run("$LOG", tmp_path / "cache", query="log", timezone="Europe/Berlin", where="sex <> 'x'")
    times = pd.Series(pd.date_range("2024-03-28", periods=5000, freq="97s", tz="UTC"))
    assert sizes(report) == by_day(times.dt.tz_convert("Europe/Berlin"))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"window": "fortnight"}, "'day', 'week'"),
        ({"timezone": "Europe/Berlinn"}, "Did you mean 'Europe/Berlin'"),
        ({"alarm_rate": 5}, "alarm_rate"),
        ({"time": None, "window": "day"}, "Name the column of times"),
        ({"predictions": None, "training": {"target_column": "y"}}, "trains nothing"),
    ],
)
def test_a_wrong_key_is_named(keys, said):
    with pytest.raises(ConfigError, match=said):
        load_config(obj=CONFIG | keys)


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)
    feed(20, shift_on=12).to_csv(tmp_path / "log.csv", index=False)
    (path := tmp_path / "watch.yml").write_text(yaml.safe_dump(CONFIG | {"data": "log.csv"}))
    return path


@pytest.mark.parametrize("command", ["monitor", "audit"])
def test_the_command_fails_while_an_alarm_stands(cli, config, command):
    done = cli(command, "--config", config, "--no-server", "--format", "json")
    report = json.loads(done.out)
    [alarm] = report["alarms"]
    assert (done.code, alarm["attribute"], alarm["ended"], len(report["windows"])) == (1, "sex", None, 20)
    assert "2024-03-31" <= alarm["since"] <= alarm["window"] <= "2024-04-04"


def test_verify_recomputes_the_windows_and_recounts_the_rows(cli, config, tmp_path):
    cli("monitor", "--config", config, "--no-server", "--output-dir", folder := tmp_path / "out")
    data = tmp_path / "log.csv"
    assert cli("verify", folder, "--data", data).code == 0
    rows = pd.read_csv(data, parse_dates=["at"])
    rows.assign(at=rows["at"] + pd.Timedelta("1D")).to_csv(data, index=False)
    assert cli("verify", folder, "--data", data).code == 6


def test_a_thousand_windows_read_as_shortly_as_twenty():
    few, many = (watch(feed(days, 100, shift_on=days // 2, start=date(2020, 1, 1))) for days in (20, 1000))
    assert len(many.to_markdown()) < 1.3 * len(few.to_markdown())
    lead = many.to_markdown().split("\n\n")[2]
    assert all(part in lead for part in ("“f”", "“m”", f"since {many.alarms[0].since}"))
    assert "1,000 days" in many.to_html()


@pytest.mark.slow
def test_an_existing_model_is_followed_by_its_own_decisions():
    samples = Path(__file__).parents[2] / "contract/samples/models-1"
    rows, model = pd.read_csv(samples / "applicants.csv"), {"model": str(samples / "thresholds.skops")}
    rows["at"] = np.resize(["03/02/2024", "13/02/2024"], len(rows))
    report = watch(rows, sensitive="gender", predictions=model)
    assert sizes(report) == by_day(pd.to_datetime(rows["at"], dayfirst=True))
    first = watch(rows[::2], sensitive="gender", predictions=model, date_format="dmy")
    assert report.windows[0].metrics[0].value == pytest.approx(first.metrics[0].value)
