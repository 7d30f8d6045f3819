from functools import partial
from pathlib import Path

import pytest

from nearkin.items.contents import CONTENTS
from nearkin.results.kept import Kept
from nearkin.results.output import Output
from nearkin.runs.rollback import roll_back, undo_rollback
from nearkin.storage import locate
from tests.items.reference import write_rows
from tests.runs.outputs import (
    DAYS,
    anywhere,
    at,
    chain,
    cut_off,
    disasters_in_a_folder,
    each_disaster,
    printed,
    snapshot,
    stored_tables,
    tables_of,
    write_day,
)

pytest_plugins = ["tests.buckets"]


@pytest.fixture
def publish(nearkin, tmp_path, output):
    """Publishes a result that no other number gives, and returns what ``show`` prints of it."""

    def run(number, day=None, *options):
        file = write_rows(tmp_path / "in.csv", chain(10, 100 * number), ("user", "item"))
        nearkin("recommend", file, "--output", output, *(["--day", day] if day else []), *options)
        return nearkin("show", output, *(["--day", day] if day else [])).out

    return run


@anywhere
def test_it_walks_back_through_reruns_and_days_and_forth_again(nearkin, publish, output, tmp_path):
    history = [(publish(number, day), day) for number, day in enumerate([DAYS[0], DAYS[1], DAYS[1], DAYS[2]])]
    tables = tables_of(output, DAYS[2])
    at(output / "_work").remove()
    for options, results in (([], history[-2::-1]), (["--undo"], history[1:])):
        for shown, day in results:
            nearkin("rollback", output, *options)
            nearkin("export", output, "--to", tmp_path / "lists.txt")
            assert nearkin("show", output).out == (tmp_path / "lists.txt").read_text() == shown
            assert tables_of(output, day)
            if isinstance(output, Path):
                assert (output / "_LATEST").read_text() == f"{day}\n"
                assert max(path.name for path in (output / "recommendations").iterdir()) == f"dt={day}"
        assert ("no rollback to undo" if options else "no result before") in nearkin.refuses(
            "rollback", output, *options
        )
    assert tables_of(output, DAYS[2]) == tables


def test_two_replaced_results_are_kept_and_a_repeated_run_pushes_none_out(nearkin, publish, output, tmp_path):
    history = [publish(number) for number in range(4)]
    nearkin("recommend", tmp_path / "in.csv", "--output", output)
    assert stored_tables(output, "recommendations") == 1 + 2
    for shown in history[2:0:-1]:
        nearkin("rollback", output)
        assert nearkin("show", output).out == shown
    assert "no result before" in nearkin.refuses("rollback", output)
    publish(5, None, "--keep-replaced", 0)
    assert "no rollback to undo" in nearkin.refuses("rollback", output, "--undo")
    assert stored_tables(output, "recommendations") == stored_tables(output, "similar_items") == 1


@anywhere
def test_results_that_share_a_table_both_have_it(nearkin, publish, output, tmp_path):
    publish(0)
    tables = tables_of(output)
    nearkin("recommend", tmp_path / "in.csv", "--output", output, "--top", 1)
    publish(1, None, "--keep-work-hours", 0)
    nearkin("rollback", output)
    assert tables_of(output) == ([row for row in tables[0] if row[1] == 1], tables[1])
    nearkin("rollback", output)
    assert tables_of(output) == tables


def test_a_backfill_leaves_the_undo_and_a_withdrawn_result_is_no_measure(nearkin, publish, output, tmp_path):
    publish(0, DAYS[1])
    nearkin("recommend", write_rows(tmp_path / "in.csv", chain(500)), "--output", output, "--day", DAYS[2])
    nearkin("rollback", output)
    publish(1, DAYS[0])
    nearkin("rollback", output, "--undo")
    assert "a usual one 500" in nearkin.refuses(
        "recommend", write_rows(tmp_path / "in.csv", chain(9)), "--output", output, "--day", DAYS[3]
    )
    nearkin("rollback", output, "--day", DAYS[2])
    publish(2, DAYS[3])


@anywhere
def test_an_older_day_that_was_published_last_must_be_named(nearkin, publish, output):
    first, newest = publish(0, DAYS[0]), publish(1, DAYS[2])
    bad = publish(2, DAYS[0])
    assert f"--day {DAYS[0]} or --day {DAYS[2]}" in nearkin.refuses("rollback", output)
    assert f"the newest is still {DAYS[2]}" in nearkin("rollback", output, "--day", DAYS[0]).err
    assert (printed(output, DAYS[0]), printed(output)) == (first, newest)
    assert "no rollback of" in nearkin.refuses("rollback", output, "--undo", "--day", DAYS[2])
    publish(3, DAYS[1])
    assert "now has no result" in nearkin("rollback", output, "--day", DAYS[1]).err
    nearkin("rollback", output, "--undo", "--day", DAYS[0])
    assert (printed(output, DAYS[0]), printed(output)) == (bad, newest)
    assert Output(at(output)).days() == [DAYS[0], DAYS[2]]
    assert Kept.read(Output(at(output))).withdrawn_days == {DAYS[1]}


@anywhere
def test_a_withdrawn_result_stays_withdrawn_unless_forced(nearkin, output, tmp_path):
    for number, day in enumerate(DAYS[:3]):
        source = write_day(tmp_path / "in", day, chain(10, number))
    run = ["recommend", source, "--output", output, "--day"]
    nearkin(*run, DAYS[0])
    nearkin(*run, DAYS[1])
    nearkin("rollback", output)
    assert "stays withdrawn" in nearkin.refuses(*run, DAYS[1])
    assert f"The result of {DAYS[1]} was withdrawn, but that day's files" in nearkin(*run, DAYS[2]).err
    assert "stays withdrawn" in nearkin.refuses(*run, DAYS[1])
    assert Kept.read(Output(at(output))).withdrawn_days == {DAYS[1]}
    nearkin(*run, DAYS[1], "--force")
    assert Output(at(output)).days() == DAYS[:3]
    assert not Kept.read(Output(at(output))).withdrawn_days


def test_it_does_not_go_back_to_a_damaged_result(nearkin, publish, output):
    publish(0)
    shown = publish(1)
    next(output.glob("_kept/tables/*.recommendations/*")).unlink()
    assert "isn't whole" in nearkin.refuses("rollback", output)
    assert nearkin("show", output).out == shown


@disasters_in_a_folder
@pytest.mark.parametrize("days", [(None, None), (DAYS[0], DAYS[1])], ids=["replaced", "next day"])
@pytest.mark.parametrize("undoing", [False, True], ids=["rollback", "undo"])
def test_a_disaster_at_any_step(nearkin, publish, output, interrupted, days, undoing):
    check_each_disaster(publish, nearkin, output, interrupted, days, undoing)


@pytest.mark.parametrize(("days", "undoing"), [((None, None), True), (DAYS[:2], False)], ids=["swap in", "swap out"])
@pytest.mark.parametrize("output", ["bucket"], indirect=True)
def test_a_disaster_at_any_step_in_a_bucket(nearkin, publish, output, days, undoing):
    check_each_disaster(publish, nearkin, output, cut_off, days, undoing)


def check_each_disaster(publish, nearkin, output, interrupted, days, undoing):
    first, second = publish(0, days[0]), publish(1, days[1])
    at(output / "_work").remove()
    if undoing:
        nearkin("rollback", output)
    forth, back = (undo_rollback, roll_back) if undoing else (roll_back, undo_rollback)
    states = [first, second] if undoing else [second, first]
    place, outcomes = Output(locate(str(output))), []
    for _ in each_disaster(interrupted, output, partial(forth, place, CONTENTS)):
        left = snapshot(output)
        outcomes.append(states.index(printed(output)))
        assert snapshot(output) == left
        # Neither result is lost.
        for command, state in [(forth, 1), (back, 0), (forth, 1)][outcomes[-1] :]:
            command(place, CONTENTS)
            assert printed(output) == states[state]
        assert not (output / "_publishing").exists()
        assert stored_tables(output, "recommendations") == 2
    assert outcomes == sorted(outcomes)
    assert {*outcomes} == {0, 1}
