"""One real Airflow, with its scheduler, API server and login, shared by all these tests."""

import json
import os
import shutil
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from nearkin.app.samples.readers import write_readers
from sandbox.home import PROJECT
from tests.airflow.harness import Live, Site, wait_for, write_profiles
from tests.items.reference import both_tables, write_rows

# Where it is about noon, so that no midnight passes during the tests.
NOON = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+}")
TODAY = datetime.now(NOON).date()
PIPELINES = """
[pipelines.shop]
kind = "item_recommendations"
schedule = "0 0 * * *"
catalogue = "catalogue.csv"
settings = { input = "ratings", window_days = 3, timezone = "Europe/Berlin", memory = "512M" }

[pipelines.films]
kind = "item_recommendations"
settings = { input = "views", day_pattern = "ds=%Y%m%d", ready = "exists" }

[pipelines.timeless]
kind = "item_recommendations"
schedule = "0 2 1 1 *"
settings.input = "{{ 7 * 7 }}.csv"
airflow = { retries = 1, retry_delay_minutes = 0 }

[pipelines.late]
kind = "item_recommendations"
settings.input = "never"
airflow = { wait_hours = 0.004, poke_seconds = 15, max_active_runs = 8 }

[pipelines.picked]
kind = "user_distances"
schedule = "0 2 * * *"
settings.input = "profiles"

[pipelines.near]
kind = "user_distances"
schedule = "0 0 * * *"
settings = { input = "people", nearest = 1, timezone = "NOON" }
export.to = "pairs-{day}.csv"
airflow.poke_seconds = 10
""".replace("NOON", NOON.key)
BUNDLES = [
    {
        "name": folder.name,
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {"path": str(folder)},
    }
    for folder in (PROJECT / "dags", PROJECT / "tests/airflow/consumers")
]
# The clocks change in Berlin on the 29th.
DAYS = ["2026-03-28", "2026-03-29", "2026-03-30"]
MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="module")
def live(tmp_path_factory, migrated_database, nearkin):
    site = Site(
        tmp_path_factory.mktemp("live"),
        PIPELINES,
        migrated_database,
        PYTHONPATH=os.pathsep.join([str(PROJECT), *filter(None, [os.environ.get("PYTHONPATH")])]),
        AIRFLOW__CORE__AUTH_MANAGER="tests.airflow.picky_auth.PickyAuthManager",
        AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS="admin:admin,guest:viewer",
        AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST=json.dumps(BUNDLES),
        # Nothing here changes a DAG, and a test that needs a parse asks for one.
        AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL="3600",
    )
    write_readers(site.root, date(2026, 3, 31), readers=300, days=9)
    # Today's folder too, in case midnight passes before the scheduler looks.
    write_readers(site.root, datetime.now(ZoneInfo("Europe/Berlin")).date(), readers=300, days=3)
    write_rows(site.root / "views/ds=20260301/a.csv", [("ann", MARKUP), ("ann", "b"), (MARKUP, "b")])
    write_rows(site.root / "{{ 7 * 7 }}.csv", [(1, 2), (1, 3), (2, 2)])
    by_hand(nearkin, site, "shop", DAYS[0])
    with Live(site) as live:
        live.server.wait_for_dags({"shop", "films", "timeless", "late", "picked", "near", "send_emails"})
        for dag_id in ("shop", "films"):
            live.unpause(dag_id)
        yield live


def by_hand(nearkin, site, pipeline, day, *options):
    output = site.root.parent / "by-hand" / pipeline
    chosen = ["--config", site.home.config, "--pipeline", pipeline, "--day", day]
    nearkin("recommend", *chosen, "--output", output, *options)
    return both_tables(output, day)


def backfill(live, dag_id, first, last, **options):
    dates = {"from_date": f"{first}T00:00:00Z", "to_date": f"{last}T00:00:00Z"}
    live.call("POST", "backfills", dag_id=dag_id, dag_run_conf={}, **dates, **options)
    return {run["partition_key"]: run["dag_run_id"] for run in live.runs(dag_id, "backfill")}


def asset_events(live):
    return live.call("GET", "assets/events?source_dag_id=shop")["asset_events"]


@pytest.fixture(scope="module")
def nightly(live):
    run = wait_for(lambda: live.runs("shop", "scheduled"))[0]
    return live.finish("shop", run["dag_run_id"])


@pytest.fixture(scope="module")
def backfilled(live, nightly):
    runs = backfill(live, "shop", DAYS[0], DAYS[-1])
    return {day: live.finish("shop", run_id) for day, run_id in runs.items()}


@pytest.fixture(scope="module", autouse=True)
def films_run(live):
    return live.trigger("films", day="2026-03-01")


def test_the_scheduled_run_computes_the_day_before(live, nightly, nearkin):
    fired = datetime.fromisoformat(nightly["run_after"]).astimezone(ZoneInfo("Europe/Berlin"))
    day = (fired.date() - timedelta(1)).isoformat()
    assert nightly["partition_key"] == day
    assert both_tables(live.site.root / "results/shop", day) == by_hand(nearkin, live.site, "shop", day)
    assert day in [event["extra"]["day"] for event in asset_events(live)]


def test_a_second_data_set_runs_beside_the_first(live, films_run, nearkin):
    day = "2026-03-01"
    live.finish("films", films_run)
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


def test_a_backfill_past_today_with_a_day_that_a_guard_refuses(live, overtaken):
    for days, users in ((3, 120), (2, 10)):
        write_profiles(live.site.root / f"people/dt={ago(days)}", users)
    runs = backfill(live, "near", ago(3), ago(-3), max_active_runs=1, reprocess_behavior="completed")
    assert sorted(runs) == [ago(3), ago(2), ago(1)]
    for day, run_id in runs.items():
        live.finish("near", run_id, "failed" if day == ago(2) else "success")

    refused = live.tasks("near", runs[ago(2)])
    assert (refused["publish"]["try_number"], refused["export"]["state"]) == (1, "upstream_failed")
    assert "serves 10 users" in live.log("near", runs[ago(2)], "publish")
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


def test_waiting_sensors_hold_no_slot_and_time_out_naming_the_path(live):
    live.unpause("late")
    runs = [live.trigger("late", day=f"2026-01-0{day}") for day in range(1, 7)]
    # Airflow has four slots.
    wait_for(lambda: sum(live.tasks("late", run)["wait_for_input"]["state"] == "up_for_reschedule" for run in runs) > 4)
    live.finish("late", runs[0], "failed")
    path = live.site.root / "never/dt=2026-01-01/_SUCCESS"
    assert f"Waited 0:00:14 for {path}" in live.log("late", runs[0], "wait_for_input")
    assert live.tasks("late", runs[0])["wait_for_input"]["try_number"] == 1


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
    run_id = live.trigger("films", **conf)
    live.finish("films", run_id, "failed")
    assert live.tasks("films", run_id)[task]["try_number"] == 1
    assert cause in live.log("films", run_id, task)


def test_a_passing_fault_is_retried_and_a_pointless_backfill_refused(live):
    # A folder in the lease's place makes the file system fail, as a lost mount would.
    blocker = live.site.root / "results/timeless/_lease"
    blocker.mkdir(parents=True)
    (blocker.parent / "_NEARKIN").write_text('{"kind": "item_recommendations"}')
    live.unpause("timeless")
    run_id = wait_for(lambda: live.runs("timeless", "scheduled"))[0]["dag_run_id"]
    live.finish("timeless", run_id, "failed")
    assert live.tasks("timeless", run_id)["plan"]["try_number"] == 2
    blocker.rmdir()
    (run_id,) = backfill(live, "timeless", DAYS[0], DAYS[0]).values()
    live.finish("timeless", run_id, "failed")
    assert "A backfill would give every day the same result" in live.log("timeless", run_id, "plan")


def test_every_route_needs_a_login_and_the_dags_permission(live):
    from nearkin_airflow.page.app import app

    paths = [f"/nearkin{route.path}".format(dag_id="shop", name="x.png") for route in app.routes]
    for path in [*paths, "/nearkin/docs", "/nearkin/openapi.json"]:
        assert httpx.get(live.site.home.url + path, trust_env=False).status_code == 401
    guest = live.server.client("guest")
    assert [guest.get(path).status_code for path in paths] == [200, 403, 403]
    assert "shop" not in guest.get("/nearkin/").text
    assert guest.get("/nearkin/films").status_code == 200
    assert live.client.get("/nearkin/films", params={"experiment": "../../results/shop"}).status_code == 404


@pytest.fixture
def page(live, request):
    """Logged in. A test may give the browser's time zone as this fixture's parameter."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(base_url=live.site.home.url, timezone_id=getattr(request, "param", "UTC"))
        page.set_default_timeout(60_000)
        page.goto("/")
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(live.server.password())
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        yield page


def test_a_user_triggers_an_experiment_from_the_form_and_looks_someone_up(live, page, nightly, nearkin):
    day, events = "2026-03-24", len(asset_events(live))
    page.goto("/dags/shop")
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog")
    form.locator("input[name=element_day]").fill(day)
    form.get_by_role("button", name="Model").click()
    form.locator("input[name=element_top]").fill("3")
    expect(form.locator("input[name=element_neighbours]")).to_be_visible()
    form.get_by_role("button", name="Trigger").click()
    (run,) = wait_for(lambda: live.runs("shop", "manual"), 60)
    live.finish("shop", run["dag_run_id"])

    (output,) = (live.site.root / "experiments/shop").iterdir()
    assert output.name.startswith("top-")
    expected = by_hand(nearkin, live.site, "shop", day, "--top", 3)
    assert both_tables(output, day) == expected
    assert not (live.site.root / f"results/shop/recommendations/dt={day}").exists()
    assert len(asset_events(live)) == events

    page.goto(f"/dags/shop/runs/{run['dag_run_id']}/tasks/publish/details")
    link = page.get_by_role("link", name="Nearkin results").get_attribute("href")
    requested = []
    page.goto("about:blank")
    page.on("request", lambda request: requested.append(request.url))
    page.goto(link)
    user = expected[0][0][0]
    page.get_by_label("User id").fill(str(user))
    page.get_by_role("button", name="Look up").click()
    titles = dict(line.split(",") for line in (live.site.root / "catalogue.csv").read_text().splitlines())
    listed = [f"{titles[str(item)]} {item}" for owner, _, item, *_ in expected[0] if owner == user]
    expect(page.locator("#look-up td > a")).to_have_text(listed, timeout=60_000)
    page.locator("#look-up td > a").first.click()
    expect(page.get_by_role("heading", name="Items most like")).to_be_visible(timeout=60_000)
    assert all(url.startswith(f"{live.site.home.url}/") for url in requested)


def test_markup_in_an_id_stays_text(live, page, films_run):
    live.finish("films", films_run)
    page.goto("/plugin/nearkin")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="films", exact=True).click()
    frame.get_by_label("User id").fill(MARKUP)
    frame.get_by_role("button", name="Look up").click()
    expect(frame.locator("#look-up h2")).to_have_text(f"Recommended for user {MARKUP}", timeout=60_000)
    expect(frame.locator("#look-up td > a")).to_have_text([MARKUP])
    expect(frame.locator("img")).to_have_count(0)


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
    # The help names a box of Airflow's, so that must be there.
    expect(form.get_by_text("Override parameters on existing runs", exact=True)).to_be_visible()
    form.get_by_text("A backfill gets nothing from this form unless").scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "help.png")
    with page.expect_response("**/api/v2/backfills") as created:
        form.get_by_role("button", name="Run Backfill").click()
    assert sorted(run["partition_key"] for run in live.runs("picked") if run["dag_run_id"] not in earlier) == days
    live.call("PUT", f"backfills/{created.value.json()['id']}/cancel")
