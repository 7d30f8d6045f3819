import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from nearkin.app.running import run_pipeline
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.items.settings import RecommendSettings
from nearkin.runs.guards import GuardError
from tests.items.reference import write_rows
from tests.runs.outputs import DAYS, chain, manifest_of, write_day


@pytest.fixture
def night(tmp_path):
    """The arguments that compute a day from these rows alone."""

    def arguments(number, rows, *options):
        source = write_day(tmp_path / "in", DAYS[number], rows)
        return "recommend", source, "--output", tmp_path / "out", "--day", DAYS[number], "--window-days", 1, *options

    return arguments


def fresh(number, users):
    return chain(users, first_item=100 * number)


def test_an_empty_stock_file_empties_neither_the_result_nor_its_export(nearkin, tmp_path):
    run = ["recommend", write_rows(tmp_path / "in.csv", chain(10), ("user", "item")), "--output", tmp_path / "out"]
    nearkin(*run)
    export = ["export", tmp_path / "out", "--to", tmp_path / "lists.csv"]
    nearkin(*export)
    exported = (tmp_path / "lists.csv").read_text()
    run += ["--items", write_rows(tmp_path / "stock.txt", [])]
    assert "has no rows, and the last one has 20" in nearkin.refuses(*run)
    nearkin(*export)
    assert (tmp_path / "lists.csv").read_text() == exported
    nearkin(*run, "--force")
    assert nearkin("show", tmp_path / "out").out == ""


def test_half_passes_and_less_is_refused_until_one_night_is_forced(nearkin, night, tmp_path):
    nearkin(*night(0, fresh(0, 400)))
    nearkin(*night(1, fresh(1, 400)))
    nearkin(*night(2, fresh(2, 200)))
    said = nearkin.refuses(*night(3, fresh(3, 199)))
    assert "serves 199 users, and a usual one 400" in said
    assert "398 rows of input, and a usual one from 800" in said
    assert (tmp_path / "out/_LATEST").read_text().strip() == DAYS[2]
    assert "serves" not in nearkin.refuses(*night(3, fresh(3, 199), "--min-users-share", 0.4, "--threads", 1))
    assert "Flagged: This result serves 110 users" in nearkin(*night(3, fresh(3, 110), "--force")).err
    assert manifest_of(tmp_path / "out", DAYS[3])["flags"][-1].endswith("It was published by force.")
    nearkin(*night(4, fresh(4, 110)))
    assert "a usual one 110" in nearkin.refuses(*night(5, fresh(5, 50)))
    nearkin(*night(5, fresh(5, 50), "--guard-from", 221))


def test_the_collapse_of_a_window_is_refused(nearkin, tmp_path):
    for number in range(7):
        write_day(tmp_path / "in", DAYS[number], [(f"{user}-{number}", item) for user, item in chain(30)])
    run = ["recommend", tmp_path / "in", "--output", tmp_path / "out", "--window-days", 6, "--day"]
    nearkin(*run, DAYS[5])
    for day in DAYS[2:5]:
        shutil.rmtree(tmp_path / f"in/dt={day}")
    write_day(tmp_path / "in", DAYS[6], chain(5))
    said = nearkin.refuses(*run, DAYS[6])
    assert "serves 65 users, and a usual one 180" in said
    assert "lacks 3 days" in said


def test_no_later_day_is_a_standard_and_a_guard_that_is_skipped_says_so(nearkin, night, tmp_path):
    nearkin(*night(4, fresh(4, 300)))
    nearkin(*night(1, fresh(1, 100)))
    assert "a usual one 100" in nearkin.refuses(*night(2, fresh(2, 20)))
    assert "a usual one 300" in nearkin.refuses(*night(4, fresh(4, 100)))
    assert "from 40 rows of input" in nearkin.refuses(*night(5, fresh(5, 20), "--top", 1))
    verb, source, *options = night(5, fresh(5, 20))
    assert "serves 20 users" in nearkin.refuses(verb, f"{source}/", *options)
    few = write_rows(tmp_path / "few.txt", [["user-001"]])
    assert "only the input was judged" in nearkin(*night(5, fresh(5, 300), "--users", few)).err


def test_neither_a_date_in_a_path_nor_a_newer_setting_is_a_change(nearkin, tmp_path):
    def run(day, users):
        file = write_rows(tmp_path / f"{day.replace('-', '')}.csv", chain(users), ("user", "item"))
        return "recommend", file, "--output", tmp_path / "out", "--day", day

    nearkin(*run(DAYS[0], 100))
    older = manifest_of(tmp_path / "out", DAYS[0])
    del older["settings"]["top"], older["nights"]
    (tmp_path / f"out/_manifests/dt={DAYS[0]}.json").write_text(json.dumps(older))
    assert "a usual one 100" in nearkin.refuses(*run(DAYS[1], 20))


def test_an_undated_result_may_shrink_unless_it_is_scheduled(nearkin, tmp_path):
    config = tmp_path / "nearkin.toml"
    config.write_text(
        'root = "."\n[pipelines.shop]\nkind = "item_recommendations"\nschedule = "0 3 * * *"\nsettings.input = "in.csv"'
    )
    write_rows(tmp_path / "in.csv", chain(100), ("user", "item"))
    nearkin("recommend", "--config", config, "--pipeline", "shop")
    write_rows(tmp_path / "in.csv", chain(20), ("user", "item"))
    assert "a usual one 100" in nearkin.refuses("recommend", "--config", config, "--pipeline", "shop")
    said = nearkin("recommend", tmp_path / "in.csv", "--output", tmp_path / "results/shop").err
    assert "A run with a day or a schedule would be refused." in said


@pytest.mark.parametrize("verb", ["distances", "groups", "friends --groups none --profiles"])
def test_every_kind_is_guarded(nearkin, tmp_path, verb):
    def run(day, users, first=0):
        file = write_rows(
            tmp_path / "in.csv", [(first + user, user % 7, user) for user in range(users)], ("id", "a", "b")
        )
        return *verb.split(), file, "--output", tmp_path / "out", "--day", day

    nearkin(*run(DAYS[0], 100))
    assert "serves 30 users, and a usual one 100" in nearkin.refuses(*run(DAYS[1], 30))
    assert "0% of their user ids in common" in nearkin.refuses(*run(DAYS[1], 100, first=1000))
    nearkin(*run(DAYS[1], 1100))


def test_a_refusal_has_its_own_class_and_force_leaves_the_gate_standing(nearkin, night, tmp_path):
    nearkin(*night(0, fresh(0, 200)))
    night(1, fresh(1, 20))
    values = {"input": str(tmp_path / "in"), "output": str(tmp_path / "out"), "day": DAYS[1], "window_days": 1}
    with pytest.raises(GuardError):
        run_pipeline(ITEM_RECOMMENDATIONS, RecommendSettings.parse(values))
    scattered = [(user, (user * step * 7919) % 97) for user in range(200) for step in range(1, 7)]
    assert "below the --min-ndcg" in nearkin.refuses(*night(1, scattered, "--min-ndcg", 0.99, "--force"))


def test_today_is_that_of_the_runs_time_zone(nearkin, tmp_path):
    run = ["recommend", write_rows(tmp_path / "in.csv", chain(10)), "--output", tmp_path / "out", "--day"]
    assert "is after today" in nearkin.refuses(*run, "2962-03-05")
    assert not (tmp_path / "out").exists()
    # These two zones are 25 hours apart, so they never share a day.
    day = (datetime.now(UTC) + timedelta(hours=14)).date()
    assert "is after today" in nearkin.refuses(*run, day, "--timezone", "Pacific/Pago_Pago")
    nearkin(*run, day, "--timezone", "Pacific/Kiritimati")
