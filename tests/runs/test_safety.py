"""Whatever goes wrong, the result is the old one or the new one, and nothing of the user's is lost."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from nearkin.app.config import Config
from nearkin.app.running import run_pipeline
from nearkin.contract.progress import Watcher
from nearkin.engines import budget_for, open_engine
from nearkin.items.contents import CONTENTS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.items.settings import RecommendSettings
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.plan import Plan
from nearkin.runs.publish import SupersededError, publish
from nearkin.runs.rollback import roll_back
from nearkin.runs.runner import run_stages
from nearkin.storage import locate
from nearkin.storage.local import LocalLocation
from tests.items.reference import brute_force, table_rows, write_rows
from tests.runs.outputs import anywhere, at, disasters_in_a_folder, each_disaster, manifest_of, tables_of

pytest_plugins = ["tests.buckets"]

OLD = [(1, 1, 1), (1, 2, 1), (2, 1, 3)]
NEW = [(1, 1, 1), (1, 3, 1), (2, 1, 5), (3, 3, 2)]
DAY = "2026-03-01"
TABLES = ("recommendations", "similar_items")


@pytest.fixture
def published(nearkin, tmp_path, output):
    nearkin("recommend", write_rows(tmp_path / "old.csv", OLD), "--output", output)
    return output


def stages(output):
    return manifest_of(output)["stages"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,1,1\n1,2\n2,1,1\n", "bad.csv, line 2: the row has 2 values, but the first row has 3"),
        ("1,1,1\n1,2,NaN\n", "bad.csv, line 2: the rating is NaN, not a finite number"),
        ("", "is empty"),
        ("user,item\n", "is empty"),
    ],
)
def test_bad_input_leaves_the_result_whole(nearkin, published, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    assert cause in nearkin.refuses("recommend", tmp_path / "bad.csv", "--output", published)
    assert tables_of(published) == brute_force(OLD)


def test_a_folder_of_the_users_is_left_alone(nearkin, tmp_path):
    thesis = write_rows(tmp_path / "mine/recommendations/thesis.txt", [["years of work"]])
    message = nearkin.refuses("recommend", write_rows(tmp_path / "in.csv", OLD), "--output", tmp_path / "mine")
    assert "Nearkin didn't write" in message
    assert [path for path in (tmp_path / "mine").rglob("*") if path.is_file()] == [thesis]


def test_a_file_put_inside_a_table_is_not_deleted(nearkin, published, tmp_path):
    (published / "recommendations/notes.txt").write_text("mine")
    assert "notes.txt" in nearkin.refuses("recommend", write_rows(tmp_path / "new.csv", NEW), "--output", published)
    assert (published / "recommendations/notes.txt").read_text() == "mine"


def test_input_and_output_must_lie_apart(nearkin, published, tmp_path):
    (tmp_path / "link").symlink_to(published)
    assert "holds the input" in nearkin.refuses("recommend", tmp_path / "link/recommendations", "--output", published)
    assert "inside the input" in nearkin.refuses("recommend", tmp_path, "--output", tmp_path / "deeper")
    assert "is a file" in nearkin.refuses("recommend", published, "--output", tmp_path / "old.csv")


@anywhere
def test_an_unchanged_rerun_reuses_everything(nearkin, published, tmp_path):
    nearkin("recommend", tmp_path / "old.csv", "--output", published)
    assert all(stage["reused"] for stage in stages(published).values())
    assert tables_of(published) == brute_force(OLD)


def test_a_changed_setting_reruns_only_what_reads_it(nearkin, published, tmp_path):
    nearkin("recommend", tmp_path / "old.csv", "--output", published, "--top", 1)
    reused = {name: stage["reused"] for name, stage in stages(published).items()}
    assert (reused["cooccurrence"], reused["join"], reused["partial_multiply"]) == (True, True, False)


def test_new_input_is_noticed_even_with_the_same_size_and_time(nearkin, published, tmp_path):
    file, changed = tmp_path / "old.csv", [(1, 1, 1), (1, 2, 1), (2, 1, 4)]
    before = file.stat()
    os.utime(write_rows(file, changed), ns=(before.st_atime_ns, before.st_mtime_ns))
    nearkin("recommend", file, "--output", published)
    assert tables_of(published) == brute_force(changed)


@pytest.mark.parametrize("damage", [os.remove, lambda file: os.truncate(file, 40)], ids=["missing", "truncated"])
def test_damaged_parts_are_noticed_and_rebuilt(nearkin, published, tmp_path, damage):
    part = next((published / "recommendations").iterdir())
    damage(part)
    damage(next(published.glob("_work/user_vectors/*/vectors-*")))
    assert part.name in nearkin.refuses("show", published)
    assert "has been cleared" in nearkin.refuses("show", published, "--stage", "user_vectors")
    nearkin("recommend", tmp_path / "old.csv", "--output", published)
    assert tables_of(published) == brute_force(OLD)


@anywhere
def test_work_is_only_a_cache(nearkin, published, tmp_path):
    at(published / "_work").remove()
    assert nearkin("show", published).out == "2\t[2:3.0]\n"
    nearkin("recommend", tmp_path / "old.csv", "--output", published)
    assert tables_of(published) == brute_force(OLD)


def test_old_work_is_cleared(nearkin, published, tmp_path):
    long_ago = time.time() - 100 * 3600
    for path in (published / "_work").rglob("*"):
        os.utime(path, (long_ago, long_ago))
    nearkin("recommend", write_rows(tmp_path / "new.csv", NEW), "--output", published)
    assert [path.name for path in (published / "_work/join").iterdir()] == [stages(published)["join"]["fingerprint"]]
    nearkin("recommend", tmp_path / "new.csv", "--output", published, "--keep-work-hours", 0)
    assert not [path for path in (published / "_work").rglob("*") if path.is_file()]
    assert tables_of(published) == brute_force(NEW)


def test_a_newer_format_is_refused(nearkin, published):
    manifest = json.loads((published / "_manifest.json").read_text())
    (published / "_manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    assert "Upgrade" in nearkin.refuses("show", published)


def recommend(file, output, **settings):
    return run_pipeline(ITEM_RECOMMENDATIONS, RecommendSettings(input=str(file), output=str(output), **settings))


@anywhere
def test_runs_at_once_leave_one_result(tmp_path, output):
    files = [write_rows(tmp_path / "old.csv", OLD), write_rows(tmp_path / "new.csv", NEW)]
    rounds, copies = (3, 3) if isinstance(output, Path) else (1, 2)
    with ThreadPoolExecutor(6) as pool:
        for _ in range(rounds):
            list(pool.map(lambda file: recommend(file, output, day=DAY, keep_work_hours=0), files * copies))
            assert tables_of(output, DAY) in (brute_force(OLD), brute_force(NEW))


def test_a_publish_keeps_the_modes_of_tables_and_their_files(nearkin, published, tmp_path):
    for part in (published / "recommendations").iterdir():
        part.chmod(0o600)
    (published / "recommendations").chmod(0o700)
    others = (published / "similar_items").stat().st_mode
    nearkin("recommend", write_rows(tmp_path / "new.csv", NEW), "--output", published)
    assert (published / "recommendations").stat().st_mode & 0o777 == 0o700
    assert {part.stat().st_mode & 0o777 for part in (published / "recommendations").iterdir()} == {0o600}
    assert (published / "similar_items").stat().st_mode == others


def test_a_day_of_a_private_table_stays_private_while_it_is_kept(tmp_path):
    recommend(write_rows(tmp_path / "old.csv", OLD), tmp_path / "out", day=DAY)
    (tmp_path / "out/recommendations").chmod(0o700)
    recommend(write_rows(tmp_path / "new.csv", NEW), tmp_path / "out", day=DAY)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out/_kept/tables/*.recommendations")] == [0o700]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGALRM])
def test_a_signal_waits_for_the_swap(published, tmp_path, monkeypatch, number):
    rename = LocalLocation.rename

    def signalled(source, target):
        rename(source, target)
        if source.path.parent == published:
            os.kill(os.getpid(), number)

    monkeypatch.setattr(LocalLocation, "rename", signalled)
    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            recommend(write_rows(tmp_path / "new.csv", NEW), published)
    finally:
        signal.signal(number, before)
    assert tables_of(published) == brute_force(NEW)
    assert not (published / "_publishing").exists()


@anywhere
def test_the_later_request_wins(tmp_path, output):
    def publish_as_of(minute, rows):
        settings = RecommendSettings(input=str(write_rows(tmp_path / "in.csv", rows)), output=str(output))
        hadoop = Config(root="/").hadoop
        plan = Plan.make(ITEM_RECOMMENDATIONS, settings, budget_for(settings, hadoop), locate)
        run_stages(plan, open_engine(settings, plan.budget, hadoop, "test"), Watcher())
        publish(plan, [], requested=datetime(2026, 3, 1, 0, minute, tzinfo=UTC))

    publish_as_of(5, NEW)
    with pytest.raises(SupersededError, match=r"00:04:00.*00:05:00"):
        publish_as_of(4, OLD)
    assert tables_of(output) == brute_force(NEW)
    publish_as_of(5, OLD)
    assert tables_of(output) == brute_force(OLD)


@disasters_in_a_folder
def test_a_disaster_at_any_step(tmp_path, interrupted, output):
    old, new, place = brute_force(OLD), brute_force(NEW), Output(at(output))
    run = partial(recommend, write_rows(tmp_path / "new.csv", NEW), output, day=DAY)
    recommend(write_rows(tmp_path / "old.csv", OLD), output, day=DAY)
    outcomes = []
    for _ in each_disaster(interrupted, output, run):
        # Even before anything recovers, the tables that are there belong to one result.
        folders = [output / table / f"dt={DAY}" for table in TABLES]
        there = {number: table_rows(folder) for number, folder in enumerate(folders) if folder.exists()}
        assert any(all(result[number] == rows for number, rows in there.items()) for result in (old, new))
        outcomes.append([old, new].index(read_without_work(output, tmp_path / "aside")))
        run()
        assert tables_of(output, DAY) == new
        roll_back(place, CONTENTS)
        assert tables_of(output, DAY) == old
    assert outcomes == sorted(outcomes)
    assert {*outcomes} == {0, 1}


def read_without_work(output, aside):
    (output / "_work").rename(aside)
    result = Result.open(locate(str(output)))
    tables = tuple([tuple(row.values()) for row in result.read(table).to_pylist()] for table in TABLES)
    aside.rename(output / "_work")
    return tables
