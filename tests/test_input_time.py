"""Stamps that lack a zone, a year or a date, and the nights on which clocks misbehave."""

import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import streamlens as sl
from tests.forms import diagnosed

WARSAW = ZoneInfo("Europe/Warsaw")
NAIVE, ZONED, SYSLOG = "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%b %d %H:%M:%S"


def every(minutes, start, count):
    return [datetime.fromisoformat(start).replace(tzinfo=UTC) + timedelta(minutes=minutes * n) for n in range(count)]


def cron(times, spelling, zone=UTC):
    return "".join(f"{ts.astimezone(zone):{spelling}} app-1 CRON[77]: (root) CMD (sync)\n" for ts in times)


def table(times, spelling, zone=UTC, job="sync"):
    return "ts,job\n" + "".join(f"{ts.astimezone(zone):{spelling}},{job}\n" for ts in times)


def times_of(result, file=None):
    runs = result.bundle.runs
    return (runs.filter(file=file) if file else runs)["ts"].to_list()


TIMES = every(10, "2026-07-14 08:00", 12)


def test_stamps_with_no_zone_are_utc_whatever_the_analysts_zone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        result = diagnosed(tmp_path, {"runs.csv": table(TIMES, NAIVE)})
    time.tzset()
    assert times_of(result) == TIMES
    assert "runs.csv: stamps have no zone; read as UTC" in result.assumptions[0]


@pytest.mark.parametrize("tz", ["Europe/Warsaw", "europe/warsaw", "+02:00", "UTC+2"])
def test_tz_gives_the_zone(tmp_path, tz):
    result = diagnosed(tmp_path, {"runs.csv": table(TIMES, NAIVE, WARSAW)}, tz=tz)
    assert times_of(result) == TIMES
    assert "as given by tz" in result.assumptions[0]


def test_tz_leaves_a_stated_zone_alone(tmp_path):
    result = diagnosed(tmp_path, {"runs.csv": table(TIMES, ZONED, WARSAW)}, tz="Asia/Tokyo")
    assert times_of(result) == TIMES


@pytest.mark.parametrize("pattern", ["tokyo", "tokyo/", "tokyo/*", "*.jp.csv", "runs.jp.csv", "hosts/tokyo"])
def test_a_pattern_gives_some_files_another_zone(tmp_path, pattern):
    files = {
        "hosts/warsaw/runs.csv": table(TIMES, NAIVE, WARSAW),
        "hosts/tokyo/runs.jp.csv": table(TIMES, NAIVE, ZoneInfo("Asia/Tokyo"), "backup"),
    }
    result = diagnosed(tmp_path, files, tz=["Europe/Warsaw", f"{pattern}=Asia/Tokyo"])
    assert [times_of(result, file) for file in files] == [TIMES, TIMES]


def test_a_pattern_that_matches_no_file_is_reported(tmp_path):
    result = diagnosed(tmp_path, {"runs.csv": table(TIMES, NAIVE)}, tz="rnus.csv=Asia/Tokyo")
    assert any("'rnus.csv' matches no file" in text for text in result.assumptions)


def test_an_unknown_zone_is_refused_with_the_nearest(tmp_path):
    with pytest.raises(sl.StreamlensError, match="did you mean Europe/Warsaw"):
        sl.load(tmp_path, tz="Europe/Warsow")


def test_the_zone_and_year_come_from_a_neighbour(tmp_path):
    files = {"cron.log": cron(TIMES[:6], SYSLOG, WARSAW), "journal.log": cron(TIMES[6:], ZONED, WARSAW)}
    result = diagnosed(tmp_path, files)
    assert times_of(result) == TIMES
    assert sum("cron.log" in text and "journal.log" in text for text in result.assumptions) == 2


def test_the_year_comes_from_the_files_name(tmp_path):
    assert times_of(diagnosed(tmp_path, {"cron-20260715": cron(TIMES, SYSLOG)})) == TIMES


def test_with_no_year_anywhere_a_gap_has_no_start_or_end(tmp_path):
    result = diagnosed(tmp_path, {"cron.log": cron(TIMES[:6] + TIMES[9:], SYSLOG)})
    (finding,) = result.to_dict()["findings"]
    assert (finding["start"], finding["end"]) == (None, None)
    assert any("no year" in text for text in result.assumptions)


@pytest.mark.parametrize("cut", [3, 6, 9])
def test_new_year(tmp_path, cut):
    times = every(10, "2026-12-31 23:00", 12)
    files = {"syslog.1": cron(times[:cut], SYSLOG), "syslog": cron(times[cut:], SYSLOG)}
    result = diagnosed(tmp_path, {f"2027-01-02/{name}": text for name, text in files.items()})
    assert times_of(result) == times
    assert not result.findings


def test_a_line_that_arrives_late_at_new_year_does_not_add_a_year(tmp_path):
    times = every(10, "2026-12-31 23:00", 12)
    late = "Dec 31 23:59:59 app-2 cron[5]: (CRON) INFO (pidfile fd = 3)\n"
    log = cron(times[:7], SYSLOG) + late + cron(times[7:], SYSLOG)
    assert times_of(diagnosed(tmp_path, {"syslog-20270102": log})) == times


def test_a_leap_day(tmp_path):
    times = every(360, "2028-02-28 00:00", 12)
    assert times_of(diagnosed(tmp_path, {"syslog-20280302": cron(times, SYSLOG)})) == times


def test_midnight_in_a_log_with_no_dates(tmp_path):
    times = every(10, "2026-07-14 23:00", 12)
    files = {"runs.csv": table(times, "%H:%M:%S"), "backups.csv": table(times[2:9], ZONED, job="backup")}
    result = diagnosed(tmp_path, files)
    assert times_of(result, "runs.csv") == times
    assert any("no date" in text for text in result.assumptions)


def test_a_file_named_for_the_day_that_it_covers(tmp_path):
    for hour in ("00", "11", "22"):
        times = every(10, f"2026-07-14 {hour}:00", 12)
        assert times_of(diagnosed(tmp_path, {"runs-2026-07-14.csv": table(times, "%H:%M:%S")})) == times


@pytest.mark.parametrize("minutes", [5, 30, 60])
@pytest.mark.parametrize("night", ["2026-03-28 22:00", "2026-10-24 22:00"])
def test_the_nights_when_clocks_change(tmp_path, night, minutes):
    times = every(minutes, night, 360 // minutes)
    result = diagnosed(tmp_path, {"runs.csv": table(times, NAIVE, WARSAW)}, tz="Europe/Warsaw")
    assert times_of(result) == times
    assert not result.findings


def test_a_table_sorted_newest_first_on_the_night_when_clocks_go_back(tmp_path):
    times = every(10, "2026-10-24 22:00", 36)
    result = diagnosed(tmp_path, {"runs.csv": table(times[::-1], NAIVE, WARSAW)}, tz="Europe/Warsaw")
    assert times_of(result) == times


def test_a_table_sorted_by_job_on_the_night_when_clocks_go_back(tmp_path):
    times = every(10, "2026-10-24 22:00", 36)
    both = table(times, NAIVE, WARSAW) + table(times, NAIVE, WARSAW, "backup")
    assert times_of(diagnosed(tmp_path, {"runs.csv": both}, tz="Europe/Warsaw")) == sorted(times * 2)


def test_a_neighbours_offset_is_the_one_it_had_at_the_time(tmp_path):
    times = every(30, "2026-03-28 22:00", 12)
    files = {"runs.csv": table(times, NAIVE, WARSAW, "backup"), "syslog": cron(times, ZONED, WARSAW)}
    result = diagnosed(tmp_path, files)
    assert times_of(result, "runs.csv") == times
    assert not result.findings


def test_files_that_disagree_by_whole_hours_give_a_remark_and_no_gap(tmp_path):
    times = every(5, "2026-07-14 08:00", 24)
    files = {"before.csv": table(times[:12], ZONED), "after.csv": table(times[12:], NAIVE, WARSAW)}
    result = diagnosed(tmp_path, files)
    assert not result.findings
    assert result.remarks


def test_a_file_that_only_seems_later_opens_no_gap(tmp_path):
    files = {"sync.csv": table(TIMES, ZONED), "backup.csv": table(TIMES, NAIVE, WARSAW, "backup")}
    result = diagnosed(tmp_path, files)
    assert not result.findings
    assert any("difference of zone" in text for text in result.remarks)


def test_an_ambiguous_date_is_refused_by_name(tmp_path):
    result = diagnosed(tmp_path, {"runs.csv": table(every(10, "2026-03-04 08:00", 12), "%d/%m/%Y %H:%M")})
    ((file, why),) = result.unread
    assert file == "runs.csv"
    assert "day and month are ambiguous" in why
    assert "clear" not in [check.status for check in result.checks]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_one_unambiguous_date_settles_the_file(tmp_path, spelling):
    times = every(720, "2026-03-10 08:00", 12)
    assert times_of(diagnosed(tmp_path, {"runs.csv": table(times, spelling)})) == times


def test_ambiguous_dates_in_clutter_harm_nothing(tmp_path):
    runs = table(every(10, "2026-08-20 08:00", 12), NAIVE)
    result = diagnosed(tmp_path, {"runs.csv": runs, "installer.log": "03/04/2026 10:00:00 installer started\n"})
    assert not result.unread
    assert result.checks[0].status == "clear"
