import os
import time
from datetime import date

import pytest

from nearkin.app.config import Config
from nearkin.engines import budget_for
from nearkin.errors import InputError
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.items.settings import RecommendSettings
from nearkin.runs import plan as planning
from nearkin.runs.plan import Plan
from nearkin.storage import locate
from tests.items.reference import write_rows
from tests.runs.outputs import DAYS, anywhere, at, chain, manifest_of, snapshot, stored_tables, write_day

pytest_plugins = ["tests.buckets"]


@pytest.fixture
def run(tmp_path, output):
    return ["recommend", write_rows(tmp_path / "in.csv", chain(10), ("user", "item")), "--output", output]


def age(folder, hours):
    then = time.time() - hours * 3600
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def days_in(folder):
    return sorted(path.name.removeprefix("dt=") for path in folder.iterdir())


def test_an_output_that_is_pinned_to_a_future_day_recovers(nearkin, run, tmp_path):
    nearkin(*run, "--day", DAYS[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "today", lambda _: date.max)
        patch.setattr("nearkin.runs.publish.withdraw_future_days", lambda _: None)
        nearkin(*run, "--day", "2962-03-05")
    assert (tmp_path / "out/_LATEST").read_text() == "2962-03-05\n"
    assert "a future day" in nearkin(*run, "--day", DAYS[1], "--keep-results-days", 30).err
    assert (tmp_path / "out/_LATEST").read_text() == f"{DAYS[1]}\n"
    assert days_in(tmp_path / "out/recommendations") == DAYS[:2]


def test_an_expired_day_leaves_only_the_users_own_file(nearkin, run, tmp_path):
    nearkin(*run, "--day", DAYS[0])
    nearkin(*run, "--day", DAYS[0], "--top", 1)
    notes = write_rows(tmp_path / f"out/recommendations/dt={DAYS[0]}/notes.txt", [["mine"]])
    nearkin(*run, "--day", DAYS[1], "--keep-results-days", 1)
    assert list(notes.parent.iterdir()) == [notes]
    assert days_in(tmp_path / "out/similar_items") == [DAYS[1]]
    assert not list((tmp_path / "out/_kept").rglob("*.parquet"))
    assert "no result before" in nearkin.refuses("rollback", tmp_path / "out")


@anywhere
def test_days_expire_with_their_kept_results_and_work_with_its_drafts(nearkin, run, output):
    for day, top in [(DAYS[0], 1), (DAYS[0], 2), (DAYS[1], 1)]:
        nearkin(*run, "--day", day, "--top", top)
    at(output / "_work/join/.killed.draft/rows").write_bytes(b"left")
    nearkin(*run, "--day", DAYS[2], "--keep-results-days", 2, "--keep-work-hours", 0)
    assert f"Its days run from {DAYS[1]} to {DAYS[2]}" in nearkin.refuses("show", output, "--day", DAYS[0])
    assert stored_tables(output, "recommendations") == 2
    assert not [path for path, data in snapshot(output).items() if data is not False and path.startswith("_work")]


def test_old_work_is_cleared_although_every_night_is_refused(nearkin, run, tmp_path):
    nearkin(*run)
    for night in range(3):
        age(tmp_path / "out/_work", 100)
        write_rows(tmp_path / "in.csv", chain(11 + night), ("user", "item"))
        assert "has no rows" in nearkin.refuses(*run, "--items", write_rows(tmp_path / "stock.txt", []))
        assert len(list((tmp_path / "out/_work/user_vectors").iterdir())) == 1
        assert len(list((tmp_path / "out/_work/_runs").glob("*.json"))) == 1


def unfinished_run(tmp_path):
    settings = RecommendSettings(input=str(tmp_path / "in.csv"), output=str(tmp_path / "out"))
    return Plan.make(ITEM_RECOMMENDATIONS, settings, budget_for(settings, Config(root="/").hadoop), locate)


@pytest.mark.parametrize(("hours", "is_held"), [(7 * 24 - 1, True), (7 * 24 + 1, False)])
def test_the_hold_of_an_abandoned_run_lapses_after_a_week(nearkin, run, tmp_path, hours, is_held):
    nearkin(*run)
    work = tmp_path / "out/_work/user_vectors" / unfinished_run(tmp_path).fingerprints["user_vectors"]
    assert work.exists()
    age(tmp_path / "out/_work", hours)
    write_rows(tmp_path / "in.csv", chain(12), ("user", "item"))
    nearkin(*run)
    assert work.exists() == is_held


@pytest.mark.parametrize("junk", [b"", b"\0\xff", b"[]", b'{"fingerprints": 3}'])
def test_a_damaged_marker_or_plan_stops_no_run(nearkin, run, tmp_path, junk):
    nearkin(*run)
    shown, plan = nearkin("show", tmp_path / "out").out, unfinished_run(tmp_path)
    for name in ("_NEARKIN", f"_work/_runs/{plan.id}.json"):
        (tmp_path / "out" / name).write_bytes(junk)
    assert nearkin("show", tmp_path / "out").out == shown
    assert "holds the results of item_recommendations" in nearkin.refuses("distances", *run[1:])
    with pytest.raises(InputError, match="is damaged"):
        Plan.load(ITEM_RECOMMENDATIONS, str(tmp_path / "out"), plan.id, locate)
    nearkin(*run)
    assert (tmp_path / "out/_NEARKIN").read_text() == '{"kind": "item_recommendations"}'


def test_the_manifest_lists_the_windows_files_and_sums_up_the_rest(nearkin, tmp_path):
    for number in range(5):
        source = write_day(tmp_path / "in", DAYS[number], chain(10, 10 * number))
    nearkin("recommend", source, "--output", tmp_path / "out", "--day", DAYS[4], "--window-days", 2)
    manifest = manifest_of(tmp_path / "out", DAYS[4])
    assert [file["day"] for file in manifest["inputs"]["input"]] == DAYS[3:5]
    size = sum((source / f"dt={day}/part.csv").stat().st_size for day in DAYS[:3])
    summed_up = {"files": 3, "size": size, "first_day": DAYS[0], "last_day": DAYS[2]}
    assert manifest["inputs_before_window"] == {"input": summed_up}
    assert "input" in nearkin.refuses("export", tmp_path / "out", "--to", source / f"dt={DAYS[0]}/part.csv")
