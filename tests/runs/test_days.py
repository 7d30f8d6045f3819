import json
import os
import time
from datetime import date

import numpy as np
import pytest

from nearkin.formats.columns.ratings import RatingsFile
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.settings import RecommendSettings
from nearkin.results.result import Result
from nearkin.runs.days import awaited
from nearkin.storage import locate
from tests.items.reference import both_tables, brute_force, write_rows


def rows_of_day(day):
    return [tuple(row) for row in np.random.default_rng(day).integers(1, [12, 15, 6], size=(25, 3)).tolist()]


def rows_of_days(*days):
    return [row for day in days for row in rows_of_day(day)]


def write_days(folder, days, pattern="dt=%Y-%m-%d", success=True):
    for day in days:
        part = write_rows(folder / date(2026, 3, day).strftime(pattern) / "part-0.csv", rows_of_day(day))
        if success:
            (part.parent / "_SUCCESS").touch()
    return folder


def manifest(output, day):
    return json.loads((output / f"_manifests/dt=2026-03-{day:02}.json").read_text())


@pytest.mark.parametrize("pattern", ["dt=%Y-%m-%d", "ds=%Y%m%d", "year=%Y/month=%m/day=%d", "%d.%m.%Y"])
def test_a_day_reads_every_day_up_to_it(nearkin, tmp_path, pattern):
    source = write_days(tmp_path / "in", [1, 2, 4, 5], pattern)
    nearkin("recommend", source, "--output", tmp_path / "out", "--day", "2026-03-04", "--day-pattern", pattern)
    assert both_tables(tmp_path / "out", "2026-03-04") == brute_force(rows_of_days(1, 2, 4))
    assert manifest(tmp_path / "out", 4)["absent_days"] == ["2026-03-03"]


@pytest.mark.parametrize("partitions", [1, 4])
def test_what_a_user_had_before_the_window_is_never_recommended(nearkin, tmp_path, partitions):
    source, options = write_days(tmp_path / "in", [1, 2, 3, 4]), ["--window-days", 2, "--partitions", partitions]
    nearkin("recommend", source, "--output", tmp_path / "out", "--day", "2026-03-04", *options)
    expected = brute_force(rows_of_days(3, 4), earlier=rows_of_days(1, 2))
    assert both_tables(tmp_path / "out", "2026-03-04") == expected != brute_force(rows_of_days(3, 4))


def test_each_day_is_parsed_once_until_it_changes(nearkin, tmp_path):
    source, output = write_days(tmp_path / "in", [1, 2, 3]), tmp_path / "out"

    def parsed_and_reused(day):
        nearkin("recommend", source, "--output", output, "--day", f"2026-03-0{day}", "--window-days", 2)
        counters = manifest(output, day)["stages"]["read_ratings"]["engine_counters"]
        return counters.get("PIECES_MADE", 0), counters.get("PIECES_REUSED", 0)

    assert parsed_and_reused(2) == (2, 0)
    assert parsed_and_reused(3) == (1, 2)
    write_rows(source / "dt=2026-03-02/part-1.csv", [(1, 99, 5)])
    assert parsed_and_reused(3) == (1, 2)
    late = [*rows_of_day(2), (1, 99, 5), *rows_of_day(3)]
    assert both_tables(output, "2026-03-03") == brute_force(late, earlier=rows_of_day(1))


def test_a_backfill_does_not_move_latest(nearkin, tmp_path):
    source, output = write_days(tmp_path / "in", [1, 2, 3]), tmp_path / "out"
    for day in (2, 3, 1):
        nearkin("recommend", source, "--output", output, "--day", f"2026-03-0{day}")
    assert (output / "_LATEST").read_text() == "2026-03-03\n"
    shown = {day: nearkin("show", output, "--day", f"2026-03-0{day}").out for day in (1, 3)}
    assert nearkin("show", output).out == shown[3] != shown[1]
    assert "run from 2026-03-01 to 2026-03-03" in nearkin.refuses("show", output, "--day", "2026-03-09")
    assert "Give --day" in nearkin.refuses("recommend", source, "--output", output)


def test_results_go_only_when_asked(nearkin, tmp_path):
    source, output = write_days(tmp_path / "in", [1, 2, 3, 4]), tmp_path / "out"
    for day in (1, 2, 3):
        nearkin("recommend", source, "--output", output, "--day", f"2026-03-0{day}", "--keep-work-hours", 0)
    assert len(list((output / "recommendations").iterdir())) == 3
    nearkin("recommend", source, "--output", output, "--day", "2026-03-04", "--keep-results-days", 2)
    assert sorted(path.name for path in (output / "similar_items").iterdir()) == ["dt=2026-03-03", "dt=2026-03-04"]


def test_an_incomplete_or_absent_day_is_refused(nearkin, tmp_path):
    source = write_days(write_days(tmp_path / "in", [1, 3]), [2], success=False)
    run = ["recommend", source, "--output", tmp_path / "out", "--day"]
    assert "dt=2026-03-02 is incomplete" in nearkin.refuses(*run, "2026-03-03")
    assert "dt=2026-03-04 doesn't exist" in nearkin.refuses(*run, "2026-03-04")
    nearkin(*run, "2026-03-01")
    nearkin(*run, "2026-03-03", "--ready", "exists")
    assert both_tables(tmp_path / "out", "2026-03-03") == brute_force(rows_of_days(1, 2, 3))


def test_hidden_and_stray_names_are_not_data(nearkin, tmp_path):
    source = write_days(tmp_path / "in", [1])
    for name in ("dt=__HIVE_DEFAULT_PARTITION__/x.csv", "dt=2026-03-01/_temporary/x.csv", "dt=2026-03-01/.x.crc"):
        write_rows(source / name, [("not", "data")])
    run = nearkin("recommend", source, "--output", tmp_path / "out", "--day", "2026-03-01")
    assert f"Left out {source}/dt=__HIVE_DEFAULT_PARTITION__" in run.err
    assert both_tables(tmp_path / "out", "2026-03-01") == brute_force(rows_of_day(1))


def test_undated_input_is_cut_by_its_times_in_the_time_zone(nearkin, tmp_path):
    rows = [
        (1, 1, 1, "2026-03-28T22:59:59Z"),
        (1, 2, 1, "2026-03-29 00:00:00"),
        (2, 1, 1, "2026-03-28T23:00:00Z"),
        (2, 2, 1, "2026-03-29 12:00:00"),
        # The clocks change that night, so the day ends at 22:00 UTC.
        (2, 3, 1, "2026-03-29T21:59:59Z"),
        (2, 4, 1, "2026-03-29T22:00:00Z"),
    ]
    options = ["--day", "2026-03-29", "--window-days", 1, "--timezone", "Europe/Berlin"]
    nearkin("recommend", write_rows(tmp_path / "in.csv", rows), "--output", tmp_path / "out", *options)
    assert nearkin("show", tmp_path / "out").out == "1\t[3:1.0]\n"


def test_a_day_may_not_change_the_type_of_ids(nearkin, tmp_path):
    source, output = write_days(tmp_path / "in", [1, 2]), tmp_path / "out"
    write_rows(source / "dt=2026-03-02/part-1.csv", [(1, "007", 1)])
    nearkin("recommend", source, "--output", output, "--day", "2026-03-01")
    assert "--id-type" in nearkin.refuses("recommend", source, "--output", output, "--day", "2026-03-02")
    assert (output / "_LATEST").read_text() == "2026-03-01\n"


def test_dropped_users_are_in_no_result_and_no_new_work(nearkin, tmp_path):
    rows = [("ann", 1, 1), ("ann", 2, 1), ("forget-me", 1, 1), ("forget-me", 3, 1), ("bo", 1, 2)]
    dropped = write_rows(tmp_path / "drop.txt", [["forget-me"], ["stranger"]])
    nearkin("recommend", write_rows(tmp_path / "in.csv", rows), "--output", tmp_path / "out", "--drop-users", dropped)
    assert both_tables(tmp_path / "out") == brute_force([row for row in rows if row[0] != "forget-me"])
    assert not [file for file in (tmp_path / "out").rglob("*") if file.is_file() and b"forget-me" in file.read_bytes()]


def test_what_a_run_waits_for(tmp_path):
    source = write_days(write_days(tmp_path / "in", [1]), [2], success=False)

    def missing(day, **settings):
        chosen = RecommendSettings(**{"input": str(source), "output": "out", "day": day} | settings)
        return [str(place).removeprefix(f"{tmp_path}/") for place in awaited(chosen, locate)]

    assert missing("2026-03-01") == missing(None) == missing("2026-03-02", ready="exists") == []
    assert missing("2026-03-02") == ["in/dt=2026-03-02/_SUCCESS"]
    assert missing("2026-03-09", input=str(source / "dt=2026-03-01")) == []
    assert missing("2026-03-01", input=str(tmp_path / "new")) == ["new/dt=2026-03-01/_SUCCESS"]
    assert missing("2026-03-01", drop_users=f"{tmp_path}/gone-{{day}}.txt") == ["gone-2026-03-01.txt"]


def test_absent_days_are_said(nearkin, tmp_path):
    run = "recommend", write_days(tmp_path / "in", [1, 2, 5, 7]), "--output", tmp_path / "out", "--day", "2026-03-07"
    said = nearkin(*run, "--window-days", 6).err
    assert "lacks 3 of the 6 days up to 2026-03-07: 2026-03-03, 2026-03-04, 2026-03-06." in said
    assert "lacks" not in nearkin(*run, "--window-days", 1).err


@pytest.mark.parametrize("command", [["recommend"], ["friends", "--interests"], ["distances"]])
def test_input_with_neither_days_nor_times(nearkin, tmp_path, command):
    file = write_rows(tmp_path / "in.csv", [(1, 2, 3), (2, 2, 1), (3, 4, 1)])
    run = *command, file, "--output", tmp_path / "out", "--day", "2026-03-07"
    assert "--window-days can't be applied" in nearkin.refuses(*run, "--window-days", 7)
    assert "Nothing was cut at 2026-03-07" in nearkin(*run).err


def test_days_before_the_window_may_have_had_other_columns(nearkin, tmp_path):
    source, output = write_days(tmp_path / "in", [2, 3, 4]), tmp_path / "out"
    write_rows(source / "dt=2026-03-01/part-0.csv", [row[:2] for row in rows_of_day(1)])
    run = "recommend", source, "--output", output, "--day", "2026-03-04", "--ready", "exists", "--window-days"
    nearkin(*run, 2)
    assert both_tables(output, "2026-03-04") == brute_force(rows_of_days(3, 4), earlier=rows_of_days(1, 2))
    assert "disagree" in nearkin.refuses(*run, 4)


def test_an_edit_of_the_dropped_users_parses_only_the_days_of_those_who_come_back(nearkin, tmp_path, monkeypatch):
    source, output, parsed = tmp_path / "in", tmp_path / "out", []
    extra = {1: ["leaver-a", "leaver-b"], 2: ["leaver-b"], 3: []}
    days = {day: [(f"u{user}", *rest) for user, *rest in rows_of_day(day)] for day in extra}
    for day, users in extra.items():
        days[day] += [(user, item, 5) for user in users for item in (day, 9)]
        write_rows(source / f"dt=2026-03-0{day}/part-0.csv", days[day])
    read = RatingsFile.read_sorted
    monkeypatch.setattr(
        RatingsFile,
        "read_sorted",
        lambda file, *how: parsed.append(int(file.table.file.parent.name[-1])) or read(file, *how),
    )

    def days_parsed(*dropped):
        parsed.clear()
        before = {(file.name, file.stat().st_mtime_ns) for file in output.rglob("*")}
        file = write_rows(tmp_path / "drop.txt", [[user] for user in dropped])
        options = "--day", "2026-03-03", "--ready", "exists", "--drop-users", file
        nearkin("recommend", source, "--output", output, *options)
        kept = [row for rows in days.values() for row in rows if row[0] not in dropped]
        assert both_tables(output, "2026-03-03") == brute_force(kept)
        work = Result.open(locate(str(output))).inspection(["read_ratings"]).works["read_ratings"]
        new = {file for file in output.rglob("*") if (file.name, file.stat().st_mtime_ns) not in before}
        in_use = new | {stored.file.path for stored in Parsed.of(work).blocks}
        content = b"".join(file.read_bytes() for file in in_use if file.is_file())
        assert [user for user in extra[1] if user.encode() not in content] == [u for u in extra[1] if u in dropped]
        return sorted(parsed)

    assert days_parsed("leaver-a") == [1, 2, 3]
    assert days_parsed("leaver-a", "stranger") == []
    assert days_parsed("leaver-a", "leaver-b") == []
    assert days_parsed("leaver-b") == [1]


def test_sparks_one_mark_at_the_root_completes_the_days_written_before_it(nearkin, tmp_path):
    source = write_days(tmp_path / "in", [1, 2], success=False)
    (source / "_SUCCESS").touch()
    run = "recommend", source, "--output", tmp_path / "out", "--day", "2026-03-02"
    settings = RecommendSettings(input=str(source), output="out", day="2026-03-02")
    nearkin(*run)
    assert both_tables(tmp_path / "out", "2026-03-02") == brute_force(rows_of_days(1, 2))
    assert awaited(settings, locate) == []
    os.utime(source / "_SUCCESS", (0, time.time() - 3600))
    assert "is incomplete" in nearkin.refuses(*run)
    assert awaited(settings, locate) != []
    (source / "_delta_log").mkdir()
    assert "Delta table" in nearkin.refuses(*run)
