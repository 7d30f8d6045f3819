"""What is particular to a bucket. The promises that it shares with folders are tested on both, beside this file."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import pytest

from nearkin.app.running import run_pipeline
from nearkin.distances.pipeline import USER_DISTANCES
from nearkin.distances.settings import DistanceSettings
from nearkin.engines.local.budget import make_budget
from nearkin.errors import NearkinError
from nearkin.items.contents import CONTENTS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.plan import Plan
from nearkin.runs.rollback import roll_back
from nearkin.runs.swap.in_bucket import BucketSwaps
from nearkin.storage import locate
from nearkin.storage.buckets import pacing
from nearkin.storage.buckets.client import Bucket
from sandbox.bucket import SECRET
from tests.buckets import point_at
from tests.items.reference import brute_force
from tests.runs.outputs import (
    DAYS,
    cut_off,
    each_disaster,
    let_lease_lapse,
    manifest_of,
    snapshot,
    stored_tables,
    tables_of,
)
from tests.serving import served

pytest_plugins = ["tests.buckets"]

OLD = [(1, 1, 1), (1, 2, 1), (2, 1, 3)]
NEW = [(1, 1, 1), (1, 3, 1), (2, 1, 5), (3, 3, 2)]
ONE_TASK = """
import sys
from nearkin.contract.progress import Progress
from nearkin.engines.local.engine import LocalEngine
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS as pipeline
from nearkin.runs.plan import Plan
from nearkin.runs.publish import publish
from nearkin.runs.stage import run_stage
from nearkin.storage import locate

output, run, *tasks = sys.argv[1:]
for task in tasks:
    plan = Plan.load(pipeline, output, run, locate)
    plan.hold()
    if task == "publish":
        publish(plan, [])
    else:
        run_stage(plan, pipeline.stage(task), LocalEngine(plan.budget), Progress())
"""


def upload(file, rows):
    file.write_bytes("".join(",".join(map(str, row)) + "\n" for row in rows).encode())
    return file


@pytest.fixture
def output(bucket):
    return bucket / "out"


@pytest.fixture
def publish(nearkin, bucket, output):
    return lambda rows, *options: nearkin("recommend", upload(bucket / "in.csv", rows), "--output", output, *options)


def test_tasks_share_nothing_but_the_bucket(bucket, output, tmp_path):
    settings = ITEM_RECOMMENDATIONS.settings.parse({"input": str(upload(bucket / "in", NEW)), "output": str(output)})
    plan = Plan.make(ITEM_RECOMMENDATIONS, settings, make_budget(settings), locate)
    tasks = [*(stage.name for stage in ITEM_RECOMMENDATIONS.stages), "publish"]
    # A process takes a second to start, so each has a few. Under Airflow every task gets a folder of its own.
    for first in range(0, len(tasks), 5):
        (folder := tmp_path / tasks[first]).mkdir()
        command = [sys.executable, "-c", ONE_TASK, str(output), plan.id, *tasks[first : first + 5]]
        subprocess.run(command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, check=True)
        folder.rmdir()
    assert tables_of(output) == brute_force(NEW)
    assert not any(SECRET.encode() in data for data in snapshot(output).values())


def test_no_object_is_written_too_often_where_the_store_limits_that(relay, nearkin, bucket, output, monkeypatch):
    """Google's limit, made shorter, on the S3 server."""
    monkeypatch.setattr(pacing, "PACED_SCHEMES", ("s3",))
    monkeypatch.setattr(pacing, "SECONDS_APART", 0.1)
    source, written, gaps = upload(bucket / "in.csv", NEW), {}, []

    def meddle(request, pass_on):
        if request.command == "PUT":
            if request.path in written:
                gaps.append(time.monotonic() - written[request.path])
            written[request.path] = time.monotonic()
        return pass_on()

    relay.meddle = meddle
    nearkin("recommend", source, "--output", output)
    assert len(gaps) < 15
    # As a new process would, it learns of the last write only from the store.
    pacing._free_at.clear()
    with Output(locate(str(output))).lease():
        assert tables_of(output) == brute_force(NEW)
    assert min(gaps) >= 0.1


def test_a_run_that_is_cut_off_at_any_step(nearkin, bucket, output):
    """Every stage commits in the same way, so the shortest pipeline stands for all."""

    def run(x):
        file = upload(bucket / f"{x}.csv", [("id", "x"), (1, 0), (2, x)])
        return partial(run_pipeline, USER_DISTANCES, DistanceSettings(input=str(file), output=str(output)))

    def distance():
        (only,) = Result.open(output).read("distances")["distance"].to_pylist()
        return only

    run(3)()
    again, outcomes = run(5), []
    for _ in each_disaster(cut_off, output, again):
        outcomes.append(distance())
        again()
        assert distance() == 5
        assert stored_tables(output, "distances") == 2
    nearkin("rollback", output)
    assert distance() == 3
    assert outcomes == sorted(outcomes)
    assert {*outcomes} == {3, 5}


def test_the_guides_query_reads_the_newest_result_alone(publish, output, tmp_path):
    """On a copy, since DuckDB would have to download its extension for S3."""
    publish(OLD)
    publish(NEW)
    for path in [path for path in output.files() if not path.startswith("_work")]:
        locate(str(tmp_path / path)).write_bytes((output / path).read_bytes())
    query = (Path(__file__).parents[2] / "docs/guides/bucket.md").read_text().split("```sql")[1].split("```")[0]
    rows = duckdb.connect().execute(query.replace("s3://shop/books", str(tmp_path))).fetchall()
    assert rows == brute_force(NEW)[0]


def test_a_days_rows_are_parsed_once_and_outlast_the_stage_that_parsed_them(nearkin, bucket, output):
    for number, day in enumerate(DAYS[:3]):
        upload(bucket / f"in/dt={day}/rows.csv", NEW[number : number + 1 + number // 2])
        if number:
            # The stage's own work goes, as it does with age.
            stage = manifest_of(output, DAYS[number - 1])["stages"]["read_ratings"]
            (output / "_work/read_ratings" / stage["fingerprint"]).remove()
        run = "recommend", bucket / "in", "--output", output, "--day", day
        assert "is incomplete" in nearkin.refuses(*run)
        (bucket / f"in/dt={day}/_SUCCESS").write_bytes(b"")
        nearkin(*run)
    counters = manifest_of(output, day)["stages"]["read_ratings"]["engine_counters"]
    assert (counters["PIECES_REUSED"], counters["PIECES_MADE"]) == (2, 1)
    assert tables_of(output, day) == brute_force(NEW)


def test_damaged_work_and_tables_are_made_again(publish, output):
    publish(OLD)
    for path, data in snapshot(output).items():
        if path.startswith("tables/recommendations") or "/vectors-" in path:
            (output / path).write_bytes(bytes(len(data)))
    said = publish(OLD).err
    assert "item_index: reused" in said and "user_vectors: reused" not in said
    assert tables_of(output) == brute_force(OLD)


@pytest.mark.parametrize("paused", [(BucketSwaps, "_commit"), (Bucket, "delete")], ids=["committing", "deleting"])
def test_a_holder_that_was_taken_for_dead_can_spoil_nothing(publish, output, monkeypatch, paused):
    publish(OLD)
    publish(NEW)
    real = getattr(*paused)

    def overtaken(*arguments):
        monkeypatch.setattr(*paused, real)
        let_lease_lapse(output)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(publish, NEW[:3], "--keep-replaced", 0).result()
        return real(*arguments)

    monkeypatch.setattr(*paused, overtaken)
    try:
        roll_back(Output(output), CONTENTS)
        assert paused[1] == "delete"
    except NearkinError as error:
        assert paused[1] == "_commit" and "another took over" in str(error)
    assert tables_of(output) == brute_force(NEW[:3])


def test_a_key_that_can_only_read_shows_exports_and_serves(
    nearkin, executable, publish, bucket, output, s3_endpoint, monkeypatch, tmp_path
):
    publish(OLD)
    nearkin("export", output, "--to", bucket / "lists.txt")
    assert "holds Nearkin's results" in nearkin.refuses("export", output, "--to", output / "lists.txt")
    point_at(monkeypatch, s3_endpoint, "reader")
    nearkin("export", output, "--to", tmp_path / "lists.txt")
    assert nearkin("show", output).out.encode() == (bucket / "lists.txt").read_bytes() == b"2\t[2:3.0]\n"
    assert "denied access" in nearkin.refuses("rollback", output)
    with served(executable, "serve", output) as client:

        def items():
            return [entry["item"] for entry in client.get("/recommendations?user=2").json()["items"]]

        assert items() == [2]
        point_at(monkeypatch, s3_endpoint)
        publish(NEW)
        deadline = time.monotonic() + 60
        while items() != [3]:
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_the_users_files_are_left_alone(nearkin, publish, bucket, output):
    mine = [upload(bucket / "mine/thesis.txt", OLD)]
    assert "Nearkin didn't write" in nearkin.refuses(
        "recommend", upload(bucket / "in", OLD), "--output", bucket / "mine"
    )
    publish(OLD)
    mine += [upload(output / path, OLD) for path in ("tables/mine/notes.txt", "_manifests/notes.json")]
    publish(NEW, "--keep-replaced", 0)
    assert all(file.exists() for file in mine)


def test_a_copy_of_a_folders_output_or_of_a_later_format_is_refused(nearkin, publish, bucket, output):
    (bucket / "copy/_NEARKIN").write_bytes(b'{"kind": "item_recommendations"}')
    users = upload(bucket / "users.txt", [[1]])
    assert "copy of an output in a folder" in nearkin.refuses("erase", bucket / "copy", "--users", users)
    publish(OLD)
    saved = json.loads((index := output / "_results.json").read_bytes())
    for content, cause in [(json.dumps(saved | {"version": 2}), "Upgrade"), ("{", "is damaged")]:
        index.write_bytes(content.encode())
        assert cause in nearkin.refuses("show", output)
        assert cause in nearkin.refuses("recommend", bucket / "in.csv", "--output", output)


def test_without_the_extra_it_says_which(nearkin, monkeypatch):
    monkeypatch.delitem(sys.modules, "nearkin.storage.buckets.client")
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "its cloud extra" in nearkin.refuses("show", "s3://shop/out")
