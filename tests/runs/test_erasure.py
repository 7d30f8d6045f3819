from functools import partial
from itertools import groupby

import numpy as np
import pytest

from nearkin.app.running import run_pipeline
from nearkin.contract.block import Block
from nearkin.contract.progress import Progress, Watcher
from nearkin.engines.local.budget import make_budget
from nearkin.engines.local.engine import LocalEngine
from nearkin.errors import InputError
from nearkin.formats.matching import text_array
from nearkin.items.contents import CONTENTS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.items.settings import RecommendSettings
from nearkin.results.output import Output
from nearkin.runs import stage as stage_module
from nearkin.runs.erasure import erase
from nearkin.runs.plan import Plan
from nearkin.runs.rollback import roll_back, undo_rollback
from nearkin.runs.scrubbing import _Ranks
from nearkin.runs.stage import run_stage
from nearkin.runs.work.in_folder import FolderCommits
from nearkin.storage import locate
from nearkin.storage.buckets.client import Bucket
from nearkin.storage.local import LocalLocation
from tests.items.reference import table_rows, write_rows
from tests.runs.outputs import (
    DAYS,
    anywhere,
    at,
    chain,
    disasters,
    each_disaster,
    files_naming,
    manifest_of,
    printed,
    snapshot,
)

pytest_plugins = ["tests.buckets"]

USER = "user-003"


@pytest.fixture
def listed(tmp_path):
    return lambda *users: write_rows(tmp_path / "erase.txt", [[user] for user in users])


@pytest.fixture
def run(tmp_path, output):
    return ["recommend", write_rows(tmp_path / "in.csv", chain(12), ("user", "item")), "--output", output]


def without(shown, user=USER):
    return "".join(line for line in shown.splitlines(keepends=True) if user not in line)


@anywhere
def test_they_go_from_every_day_from_what_is_kept_and_from_later_runs(nearkin, run, output, listed, tmp_path):
    history = []
    for day, top in [(DAYS[0], 2), (DAYS[1], 1), (DAYS[1], 2), (DAYS[2], 1)]:
        nearkin(*run, "--day", day, "--top", top)
        history.append(nearkin("show", output).out)
    nearkin("rollback", output)
    said = nearkin("erase", output, "--users", listed(USER, "nobody")).err
    assert "removed 6 rows of recommendations" in said
    assert "changed 2 published results, and 2 kept for rollback" in said
    assert "Found 1 of the 2 ids" in said
    assert not files_naming(output, USER)
    nearkin("rollback", output, "--undo")
    for shown in history[:0:-1]:
        assert USER in shown
        assert nearkin("show", output).out == without(shown)
        nearkin("rollback", output)
    assert "score" in nearkin("explain", output, "--user", "user-004").out

    nearkin(*run, "--day", DAYS[3], "--drop-users", listed("user-005"))
    assert not files_naming(output, USER)
    others = write_rows(tmp_path / "others.csv", [row for row in chain(12) if row[0] not in (USER, "user-005")])
    nearkin("recommend", others, "--output", tmp_path / "others")
    assert nearkin("show", output).out == nearkin("show", tmp_path / "others").out


def test_they_go_from_other_peoples_lists_and_from_groups_plots_and_reports(nearkin, output, listed, tmp_path):
    people = [f"user-{number:03}" for number in range(12)]
    profiles = write_rows(tmp_path / "in.csv", [(u, n, n % 2 * 50) for n, u in enumerate(people)], ("id", "a", "user"))
    run = ["friends", "--profiles", profiles, "--output", output, "--top", 4, "--groups", 2, "--id", "id"]
    nearkin(*run)
    user = manifest_of(output)["stages"]["friend_lists"]["reported"]["most_suggested_user"]
    before = {table: table_rows(output / table) for table in ("friends", "groups", "vectors")}
    assert "removed plots" in nearkin("erase", output, "--users", listed(user)).err
    assert not files_naming(output, user)
    assert not list(output.rglob("*.png"))
    lists = groupby((row for row in before["friends"] if user not in row), lambda row: row[0])
    closed_up = [(owner, rank, *row[2:]) for owner, rows in lists for rank, row in enumerate(rows, 1)]
    assert table_rows(output / "friends") == closed_up != [row for row in before["friends"] if user not in row]
    for table in ("groups", "vectors"):
        assert table_rows(output / table) == [row for row in before[table] if row[0] != user]
    nearkin(*run)
    assert not files_naming(output, user)
    assert list(output.glob("plots/*.png"))


def test_ranks_close_up_across_row_groups():
    ranks = _Ranks()
    assert ranks.closed_up(np.array([1, 2, 1, 2]), np.array([True, False, True, False]))[[1, 3]].tolist() == [1, 1]
    assert ranks.closed_up(np.array([3, 4, 1]), np.array([True, False, False]))[1:].tolist() == [2, 1]


def test_they_go_from_pairs_by_any_spelling_and_pairs_are_still_looked_up(nearkin, output, listed, tmp_path):
    profiles = write_rows(tmp_path / "in.csv", [(number, number**2) for number in range(9)], ("id", "a"))
    nearkin("distances", profiles, "--output", output)
    pairs = [pair for pair in table_rows(output / "distances") if 3 not in pair[1:]]
    nearkin("erase", output, "--users", listed("3.0"))
    assert table_rows(output / "distances") == pairs
    assert len(nearkin("show", output, "--user", 4).out.splitlines()) == 7


def test_they_go_from_set_aside_rows_for_good(nearkin, output, listed, tmp_path):
    rows = [(1, 1, 1), (1, 2, 1), (2, 1, 1), (USER, 1, 1), ("other", 1, 1)]
    run = ["recommend", write_rows(tmp_path / "in.csv", rows), "--output", output, "--id-type", "int"]
    run += ["--max-bad-rows", 2, "--header", "no"]
    nearkin(*run)
    assert USER in (output / "bad_rows/rows.csv").read_text()
    assert "removed 1 row of bad_rows" in nearkin("erase", output, "--users", listed(USER, 64)).err
    assert not files_naming(output, USER)
    assert "'other' is not a plain 64-bit" in (output / "bad_rows/rows.csv").read_text()
    nearkin(*run)
    assert not files_naming(output / "bad_rows", USER)
    assert "'other' is not a plain 64-bit" in (output / "bad_rows/rows.csv").read_text()


@pytest.mark.parametrize("value", [f"{USER};7", f"id={USER}", f"7\t{USER}", f"o'{USER}\\", f"7\xa0{USER}x"])
def test_they_go_from_a_set_aside_value_that_holds_other_text_too(nearkin, output, listed, tmp_path, value):
    rows = [*((*row, 1) for row in chain(12)), ("b", 2, value), ("c", 2, f"{USER}4;7")]
    run = ["recommend", write_rows(tmp_path / "in.csv", rows, ("user", "item", "rating")), "--output", output]
    run += ["--max-bad-rows", 2]
    nearkin(*run)
    nearkin("erase", output, "--users", listed(USER))
    assert (output / "bad_rows/rows.csv").read_text().count(USER) == 1
    assert "Set 2 bad rows aside" in nearkin(*run).err
    _, withheld, other = (output / "bad_rows/rows.csv").read_text().splitlines()
    assert USER not in withheld
    assert "..." in withheld
    assert f"'{USER}4;7'" in other


def test_ids_that_were_missed_are_named_with_their_near_matches(nearkin, output, listed, tmp_path):
    rows = [*chain(12), ("0042", 1)]
    nearkin("recommend", write_rows(tmp_path / "in.csv", rows, ("user", "item")), "--output", output)
    said = nearkin.refuses("erase", output, "--users", listed(USER, "User-004", "42", "nobody"))
    assert "in no result:\n  'User-004'\n  '42'\n  'nobody'\n" in said
    assert said.endswith("too:\n  '0042', like '42'\n  'user-004', like 'User-004'\n")
    assert not files_naming(output, USER)
    assert files_naming(output, "user-004")
    assert "Found 2 of the 4" in nearkin("erase", output, "--users", listed("User-004", "user-004", "0042", 42)).err


@anywhere
def test_a_folder_alone_leads_to_its_experiments(nearkin, run, output, listed, tmp_path):
    for folder in ("results/shop", "experiments/shop/top", "results/other", "experiments/other/top"):
        nearkin(*run[:-1], output / folder)
    assert "not erased" not in nearkin("erase", output / "results/shop", "--users", listed(USER)).err
    assert {"/".join(path.split("/")[:2]) for path in files_naming(output, USER)} == {
        "results/other",
        "experiments/other",
    }


def test_the_experiments_of_an_output_elsewhere_are_named_or_found_by_the_configuration(nearkin, run, listed, tmp_path):
    config = tmp_path / "nearkin.toml"
    config.write_text('root = "."\n[pipelines.shop]\nkind = "item_recommendations"\nsettings.output = "a/b"')
    own, experiment = tmp_path / "a/b", tmp_path / "experiments/shop/top"
    for folder in (own, experiment):
        nearkin(*run[:-1], folder)
    assert f"--pipeline:\n  {experiment}\n" in nearkin("erase", own, "--users", listed(USER)).err
    assert files_naming(experiment, USER)
    assert "not erased" not in nearkin("erase", own, "--users", listed(USER), "--config", config).err
    assert not files_naming(experiment, USER)


@pytest.mark.parametrize("stage", ["read_ratings", "user_vectors", "partial_multiply"])
@anywhere
def test_a_run_that_is_under_way_neither_publishes_nor_keeps_them(nearkin, run, output, tmp_path, stage):
    class Erasing(Watcher):
        def finished(self, work):
            if work.manifest.task == stage:
                erase(Output(locate(str(output))), CONTENTS, text_array([USER]))

    settings = RecommendSettings(input=str(tmp_path / "in.csv"), output=str(output))
    with pytest.raises(InputError, match="erased while this run was under way"):
        run_pipeline(ITEM_RECOMMENDATIONS, settings, watcher=Erasing())
    assert not files_naming(output, USER)
    assert "no result yet" in nearkin.refuses("show", output)


@anywhere
@pytest.mark.parametrize("when", ["before it reads", "while it writes", "as it stores", "before it commits"])
def test_a_run_that_is_overtaken_and_then_killed_leaves_nothing_of_them(run, output, tmp_path, monkeypatch, when):
    """``run_stage`` alone stands for it, since that clears up after no erasure."""
    settings = RecommendSettings(input=str(tmp_path / "in.csv"), output=str(output), threads=1)
    plan = Plan.make(ITEM_RECOMMENDATIONS, settings, make_budget(settings), locate)
    owner, name = {
        "before it reads": (LocalEngine, "run"),
        "while it writes": (Block, "write"),
        "as it stores": (Bucket, "put_if") if plan.output.index() else (LocalLocation, "replace"),
        "before it commits": (stage_module, "commit_work"),
    }[when]
    real = getattr(owner, name)

    def overtaken(*arguments):
        monkeypatch.setattr(owner, name, real)
        erase(plan.output, CONTENTS, text_array([USER]))
        return real(*arguments)

    monkeypatch.setattr(owner, name, overtaken)
    monkeypatch.setattr(FolderCommits, "abandon", lambda *_: None)
    with pytest.raises((InputError, FileNotFoundError)):
        run_stage(plan, ITEM_RECOMMENDATIONS.stage("read_ratings"), LocalEngine(plan.budget), Progress())
    assert not any(data for path, data in snapshot(output).items() if path.startswith("_work"))


def test_a_pipelines_experiments_and_exports(nearkin, run, listed, tmp_path):
    (tmp_path / "nearkin.toml").write_text(
        'root = "."\n[pipelines.shop]\nkind = "item_recommendations"\nsettings.input = "in.csv"\n'
        'export = {connection = "website", into = "lists"}'
    )
    shop = ["--config", tmp_path / "nearkin.toml", "--pipeline", "shop"]
    nearkin("recommend", *shop)
    nearkin("recommend", *shop, "--top", 1, "--output", tmp_path / "experiments/shop/top")
    nearkin("export", *shop, "--to", tmp_path / "lists.csv")
    shown = nearkin("show", *shop).out
    assert "score" in nearkin("explain", *shop, "--user", USER).out
    said = nearkin("erase", *shop, "--users", listed(USER)).err
    assert f"{tmp_path}/lists.csv" in said
    assert "the table lists in the connection website" in said
    assert nearkin("show", *shop).out == without(shown)
    nearkin("recommend", *shop, "--output", tmp_path / "experiments/shop/later")
    assert not files_naming(tmp_path / "experiments", USER) + files_naming(tmp_path / "results", USER)
    assert "no result before" in nearkin.refuses("rollback", *shop)


def test_erasing_most_users_trips_no_guard(nearkin, output, listed, tmp_path):
    run = ["recommend", write_rows(tmp_path / "in.csv", chain(400), ("user", "item")), "--output", output, "--day"]
    nearkin(*run, DAYS[0])
    nearkin("erase", output, "--users", listed(*{user for user, _ in chain(300)}))
    assert "users 100 to 100" in nearkin(*run, DAYS[1]).err


def test_a_damaged_table_goes_whole_and_a_users_file_stays(nearkin, run, output, listed):
    for day in DAYS[:2]:
        nearkin(*run, "--day", day)
    part = next(output.glob(f"recommendations/dt={DAYS[0]}/*"))
    part.write_bytes(part.read_bytes()[:-8] + bytes(8))
    notes = write_rows(output / f"recommendations/dt={DAYS[1]}/notes.txt", [["mine"]])
    assert "which was damaged" in nearkin("erase", output, "--users", listed(USER)).err
    assert not files_naming(output, USER)
    assert notes.read_text() == "mine\n"


def test_slips_erase_nothing(nearkin, run, output, listed, tmp_path):
    nearkin(*run)
    assert "has no ids" in nearkin.refuses("erase", output, "--users", listed())
    assert "doesn't exist" in nearkin.refuses("erase", output, "--users", USER)
    assert "one id a line" in nearkin.refuses("erase", output, "--users", tmp_path / "in.csv")
    assert "isn't a folder that Nearkin wrote" in nearkin.refuses("erase", tmp_path, "--users", listed(USER))
    assert "--pipeline" in nearkin.refuses("erase", "--users", listed(USER))
    assert not (output / "_erased").exists()


@disasters
def test_a_disaster_at_any_step(nearkin, run, output, tmp_path, interrupted):
    history = []
    for day, top in [(DAYS[0], 2), (DAYS[1], 1), (DAYS[1], 2)]:
        nearkin(*run, "--day", day, "--top", top)
        history.append(nearkin("show", output).out)
    for work in at(output / "_work").entries():
        if work.name != "user_vectors":
            at(output / "_work" / work.name).remove()
    place = Output(locate(str(output)))
    command = partial(erase, place, CONTENTS, text_array([USER]))
    outcomes = []
    for _ in each_disaster(interrupted, output, command):
        for day, shown in ((DAYS[0], history[0]), (DAYS[1], history[2])):
            assert printed(output, day) in (shown, without(shown))
        outcomes.append(is_begun := (output / "_erased").exists())
        # The next writer completes it, with no list of ids.
        roll_back(place, CONTENTS)
        assert printed(output) == (without(history[1]) if is_begun else history[1])
        assert bool(files_naming(output, USER)) != is_begun
        undo_rollback(place, CONTENTS)
        assert printed(output) == (without(history[2]) if is_begun else history[2])
    assert outcomes == sorted(outcomes)
    assert {*outcomes} == {False, True}
