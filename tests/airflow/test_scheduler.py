"""Runs under the real Airflow that the tests share, with its scheduler, API server and login."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from nearkin.storage import locate
from tests.airflow.harness import wait_for, write_profiles
from tests.airflow.shared import NOON, TODAY
from tests.items.reference import both_tables, write_rows

# The clocks change in Berlin on the 29th.
DAYS = ["2026-03-29", "2026-03-30"]


def by_hand(nearkin, site, pipeline, day, *options):
    output = site.root.parent / "by-hand" / pipeline
    chosen = ["--config", site.home.config, "--pipeline", pipeline, "--day", day]
    nearkin("recommend", *chosen, "--output", output, *options)
    return both_tables(output, day)


def backfill(live, dag_id, first, last, **options):
    dates = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
    live.call("POST", "backfills", dag_id=dag_id, **{"dag_run_conf": None} | dates | options)
    return {run["partition_key"]: run["dag_run_id"] for run in live.runs(dag_id, "backfill")}


def asset_events(live):
    return live.call("GET", "assets/events?source_dag_id=shop")["asset_events"]


@pytest.fixture(scope="module")
def nightly(live, nearkin):
    # This compiles the kernels, which tasks side by side would each do for themselves.
    by_hand(nearkin, live.site, "shop", DAYS[0])
    live.unpause("shop")
    run = wait_for(lambda: live.runs("shop", "scheduled"))[0]
    return live.finish("shop", run["dag_run_id"])


@pytest.fixture(scope="module")
def backfilled(live, nightly):
    runs = backfill(live, "shop", DAYS[0], DAYS[-1])
    return {day: live.finish("shop", run_id) for day, run_id in runs.items()}


def test_the_scheduled_run_computes_the_day_before(live, nightly, nearkin):
    fired = datetime.fromisoformat(nightly["run_after"]).astimezone(ZoneInfo("Europe/Berlin"))
    day = (fired.date() - timedelta(1)).isoformat()
    assert nightly["partition_key"] == day
    assert both_tables(live.site.root / "results/shop", day) == by_hand(nearkin, live.site, "shop", day)
    assert day in [event["extra"]["day"] for event in asset_events(live)]


def test_a_second_data_set_has_its_own_layout_of_days(live, films_run, nearkin):
    day = "2026-03-01"
    assert both_tables(live.site.root / "results/films", day) == by_hand(nearkin, live.site, "films", day)


def test_days_backfilled_side_by_side(live, backfilled, nightly, nearkin):
    assert sorted(backfilled) == DAYS
    assert max(run["start_date"] for run in backfilled.values()) < min(run["end_date"] for run in backfilled.values())
    for day in DAYS:
        assert both_tables(live.site.root / "results/shop", day) == by_hand(nearkin, live.site, "shop", day)
    assert (live.site.root / "results/shop/_LATEST").read_text().strip() >= nightly["partition_key"]


def test_clearing_recomputes_a_day_with_late_data_and_reuses_an_unchanged_one(live, backfilled, nearkin):
    unchanged, changed = DAYS[0], DAYS[-1]
    before = both_tables(live.site.root / "results/shop", changed)
    header = ["user", "item", "rating", "time"]
    write_rows(live.site.root / f"ratings/dt={changed}/late.csv", [(9999, 1001, 5, 1774958400)], header)
    runs = {day: backfilled[day]["dag_run_id"] for day in (unchanged, changed)}
    for run_id in runs.values():
        live.call("POST", f"dags/shop/dagRuns/{run_id}/clear", dry_run=False)
    for day, run_id in runs.items():
        live.finish("shop", run_id)
        stages = json.loads((live.site.root / f"results/shop/_manifests/dt={day}.json").read_text())["stages"]
        # It reads the result of the day before, so no run reuses it.
        computed = {name for name, stage in stages.items() if not stage["reused"]} - {"hindsight"}
        assert computed >= {"read_ratings", "user_vectors", "partial_multiply"} if day == changed else not computed
        assert live.xcom("shop", run_id, "user_vectors") == stages["user_vectors"]["counters"]
    after = both_tables(live.site.root / "results/shop", changed)
    assert before != after == by_hand(nearkin, live.site, "shop", changed)


def ago(days):
    return (TODAY - timedelta(days)).isoformat()


@pytest.fixture(scope="module")
def overtaken(live):
    """A paused DAG is triggered to replace yesterday, and the tick's run, which starts too, gets its input later."""
    write_profiles(live.site.root / f"mended/dt={ago(1)}", 130)
    manual = live.trigger("near", input="mended", replace_result=True)
    live.unpause("near")
    live.finish("near", manual)
    write_profiles(live.site.root / f"people/dt={ago(1)}", 120)
    (scheduled,) = live.runs("near", "scheduled")
    return manual, live.finish("near", scheduled["dag_run_id"])


def test_the_later_request_wins(live, overtaken):
    manual, scheduled = overtaken
    assert scheduled["partition_key"] == ago(1)
    tasks = live.tasks("near", scheduled["dag_run_id"])
    assert [tasks[task]["state"] for task in ("pairwise_distance", "publish", "export")] == [
        "success",
        *["skipped"] * 2,
    ]
    manifest = json.loads((live.site.root / f"results/near/_manifests/dt={ago(1)}.json").read_text())
    assert manifest["settings"]["input"] == [str(live.site.root / "mended")]
    assert live.xcom("near", manual, "publish", "changes") == manifest["changes"] is not None


def test_a_triggered_run_starts_the_consumers_of_its_day(live, overtaken):
    (event,) = live.call("GET", f"assets/events?source_dag_id=near&source_run_id={quote(overtaken[0])}")["asset_events"]
    assert event["partition_key"] == ago(1)
    assert wait_for(lambda: live.runs("send_emails"), 60)[0]["partition_key"] == ago(1)


def test_a_backfill_past_today_with_a_day_that_a_guard_refuses(live, overtaken, mailbox):
    for days, users in ((3, 120), (2, 10)):
        write_profiles(live.site.root / f"people/dt={ago(days)}", users)
    runs = backfill(live, "near", ago(3), ago(-3), max_active_runs=1, reprocess_behavior="completed")
    assert sorted(runs) == [ago(3), ago(2), ago(1)]
    for day, run_id in runs.items():
        live.finish("near", run_id, "failed" if day == ago(2) else "success")

    refused = live.tasks("near", runs[ago(2)])
    assert (refused["publish"]["try_number"], refused["export"]["state"]) == (1, "upstream_failed")
    assert "serves 10 users" in live.log("near", runs[ago(2)], "publish")
    assert live.xcom("near", runs[ago(2)], "publish", "trouble")["kind"] == "refused"
    mails = {mail["To"]: mail for mail in mailbox.wait_for(f"Nearkin: near for {ago(2)} was refused", count=2)}
    text = mails["team@example.com"].get_body().get_content()
    assert "serves 10 users" in text and f"{live.site.home.url}/dags/near/runs/" in text
    assert mails["buyers@example.com"].get_body().get_content().startswith(f"No new pairs for {ago(2)}.")
    assert sorted(file.name for file in live.site.root.glob("pairs-*")) == [f"pairs-{ago(n)}.csv" for n in (3, 1)]

    def dag():
        return live.call("GET", "dags/near")

    before = dag()
    live.call("PUT", f"parseDagFile/{before['file_token']}")
    wait_for(lambda: dag()["last_parsed_time"] != before["last_parsed_time"])
    assert datetime.fromisoformat(dag()["next_dagrun_run_after"]) == datetime.fromisoformat(ago(-1)).replace(
        tzinfo=NOON
    )
    assert len(live.runs("near", "scheduled")) == 1


def test_waiting_sensors_hold_no_slot_and_time_out_naming_the_path(live, mailbox):
    runs = [live.trigger("late", day=f"2026-01-0{day}") for day in range(1, 7)]
    live.unpause("late")
    # Airflow has four slots.
    wait_for(lambda: sum(live.tasks("late", run)["wait_for_input"]["state"] == "up_for_reschedule" for run in runs) > 4)
    live.finish("late", runs[0], "failed")
    path = live.site.root / "never/dt=2026-01-01/_SUCCESS"
    assert f"Waited 0:00:14 for {path}" in live.log("late", runs[0], "wait_for_input")
    assert live.tasks("late", runs[0])["wait_for_input"]["try_number"] == 1
    (mail,) = mailbox.wait_for("Nearkin: late for 2026-01-01 failed in wait_for_input")
    assert f"Waited 0:00:14 for {path}" in mail.get_body().get_content()


@pytest.mark.parametrize(
    ("conf", "task", "cause"),
    [
        ({"input": "../nearkin.toml"}, "wait_for_input", "is not under the root"),
        ({"neighbors": 5}, "wait_for_input", "no setting named neighbors"),
        ({"input": "{{ 6 * 7 }}"}, "wait_for_input", "{{ 6 * 7 }} doesn't exist"),
        ({"input": "catalogue.csv", "columns": "user=1,item=2,rating=3"}, "read_ratings", "has no column '3'"),
    ],
)
def test_bad_requests_fail_with_no_retry(live, conf, task, cause):
    live.unpause("films")
    run_id = live.trigger("films", **conf)
    live.finish("films", run_id, "failed")
    assert live.tasks("films", run_id)[task]["try_number"] == 1
    assert cause in live.log("films", run_id, task)
    assert cause in live.xcom("films", run_id, task, "trouble")["message"]


def test_a_passing_fault_is_retried_and_a_pointless_backfill_refused(live, mailbox):
    # A folder in the lease's place makes the file system fail, as a lost mount would.
    blocker = live.site.root / "results/timeless/_lease"
    blocker.mkdir(parents=True)
    (blocker.parent / "_NEARKIN").write_text('{"kind": "item_recommendations"}')
    live.unpause("timeless")
    run_id = wait_for(lambda: live.runs("timeless", "scheduled"))[0]["dag_run_id"]
    live.finish("timeless", run_id, "failed")
    assert live.tasks("timeless", run_id)["plan"]["try_number"] == 2
    (mail,) = mailbox.wait_for("Nearkin: timeless for ")
    assert mail["Subject"].endswith("failed in plan") and str(blocker) in mail.get_body().get_content()
    # The experiments that failed before it were nobody's concern but their makers'.
    assert mailbox.titled("Nearkin: films") == []
    blocker.rmdir()
    (run_id,) = backfill(live, "timeless", DAYS[0], DAYS[0]).values()
    live.finish("timeless", run_id, "failed")
    assert "A backfill would give every day the same result" in live.log("timeless", run_id, "plan")


@pytest.fixture(scope="module")
def stored(live):
    """Runs statements in the database that the pipeline ``stored`` has read and exported to."""

    def execute(statement):
        with closing(sqlite3.connect(live.site.root.parent / "shop.db")) as database, database:
            return database.execute(statement).fetchall()

    execute("create table users (id integer, x real, y real)")
    execute("insert into users values (1, 0, 0), (2, 3, 4), (3, 0, 1)")
    live.unpause("stored")
    live.finish("stored", live.trigger("stored"))
    return execute


def test_a_table_is_read_and_exported_to(stored):
    assert stored("select * from pairs order by distance") == [(1.0, 1, 3), (18**0.5, 2, 3), (5.0, 1, 2)]


def running_plan(live, dag_id, run_id):
    return wait_for(lambda: (task := live.tasks(dag_id, run_id)["plan"])["state"] == "running" and task)


def test_a_task_that_is_killed_is_reported_too(live, stored, mailbox):
    with locate(str(live.site.root / "results/stored/_lease")).lease():
        run_id = live.trigger("stored")
        os.kill(running_plan(live, "stored", run_id)["pid"], signal.SIGKILL)
        live.finish("stored", run_id, "failed")
    (mail,) = mailbox.wait_for("Nearkin: stored failed in plan")
    assert "run out of memory" in mail.get_body().get_content()


def test_runs_that_wait_and_runs_that_work_outlive_a_restart(live, overtaken):
    write_profiles(live.site.root / f"people/dt={ago(6)}", 120)
    waiting = live.trigger("near", day=ago(5))
    wait_for(lambda: live.tasks("near", waiting)["wait_for_input"]["state"] == "up_for_reschedule")
    with locate(str(live.site.root / "results/near/_lease")).lease():
        working = live.trigger("near", day=ago(6))
        running_plan(live, "near", working)
        live.server.stop()
    write_profiles(live.site.root / f"people/dt={ago(5)}", 120)
    live.server.start()
    for day, run_id in ((ago(5), waiting), (ago(6), working)):
        live.finish("near", run_id)
        assert len((live.site.root / f"pairs-{day}.csv").read_text().splitlines()) == 1 + 119
    assert len(live.runs("near", "scheduled")) == 1


def test_a_user_triggers_an_experiment_from_the_form(live, page, nightly, nearkin):
    day, events = "2026-03-24", len(asset_events(live))
    page.goto("/dags/shop")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    form.locator("input[name=element_day]").fill(day)
    form.locator("input[name=element_top]").fill("3")
    expect(form.locator("input[name=element_neighbours]")).to_be_hidden()
    form.get_by_role("button", name="Model").click()
    expect(form.locator("input[name=element_neighbours]")).to_be_visible()
    form.get_by_role("button", name="Trigger").click()
    (run,) = wait_for(lambda: live.runs("shop", "manual"), 60)
    live.finish("shop", run["dag_run_id"])

    (output,) = (live.site.root / "experiments/shop").iterdir()
    assert output.name.startswith("top-")
    assert both_tables(output, day) == by_hand(nearkin, live.site, "shop", day, "--top", 3)
    assert not (live.site.root / f"results/shop/recommendations/dt={day}").exists()
    assert len(asset_events(live)) == events

    page.goto(f"/dags/shop/runs/{run['dag_run_id']}/tasks/publish/details")
    link = page.get_by_role("link", name="Nearkin results").get_attribute("href")
    assert link.endswith(f"/nearkin/shop?day={day}&experiment={output.name}")


@pytest.mark.parametrize(
    ("page", "days"),
    [("Europe/Berlin", ["2025-12-26", "2025-12-27"]), ("America/Los_Angeles", ["2025-11-01", "2025-11-02"])],
    indirect=["page"],
)
def test_a_backfill_picked_in_a_browser_runs_those_days(live, page, days, tmp_path):
    earlier = {run["dag_run_id"] for run in live.runs("picked")}
    page.goto("/dags/picked")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog").first
    form.get_by_text("Backfill", exact=True).click()
    for place, day in enumerate(days):
        field = form.get_by_test_id("datetime-input").nth(place)
        field.click()
        page.get_by_placeholder("YYYY/MM/DD").locator("visible=true").fill(day.replace("-", "/"))
        field.click()
        expect(page.get_by_placeholder("YYYY/MM/DD").locator("visible=true")).to_have_count(0)
    expect(form.get_by_text("2 runs will be triggered.")).to_be_visible(timeout=60_000)
    page.screenshot(path=tmp_path / "dates.png")
    # The DAG stays paused, so its runs only queue.
    form.get_by_text("Unpause picked on trigger").click()
    form.get_by_role("button", name="Run Backfill").click()
    expect(form.get_by_text("Airflow drops the settings in this form")).to_be_visible(timeout=60_000)
    page.screenshot(path=tmp_path / "unticked.png")
    form.get_by_text("Override parameters on existing runs", exact=True).click()
    with page.expect_response("**/api/v2/backfills") as created:
        form.get_by_role("button", name="Run Backfill").click()
    assert sorted(run["partition_key"] for run in live.runs("picked") if run["dag_run_id"] not in earlier) == days
    live.call("PUT", f"backfills/{created.value.json()['id']}/cancel")
