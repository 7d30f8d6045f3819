"""The page in a running Airflow: its logins, its runs, and a browser."""

import time
from datetime import timedelta

import httpx
import jwt
import pytest
from playwright.sync_api import expect

from tests.airflow.harness import wait_for, write_profiles
from tests.airflow.page_visits import Page
from tests.airflow.shared import MARKUP, TODAY

DAYS = "2026-03-30", "2026-03-31"
LOOK_UP = "/nearkin/browsed/look-up"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def publish(live, nearkin):
    config = live.site.home.config
    return lambda verb, pipeline, day: nearkin(verb, "--config", config, "--pipeline", pipeline, "--day", day)


@pytest.fixture(scope="module")
def browsed(publish):
    for day in DAYS:
        publish("recommend", "browsed", day)


def test_every_route_needs_a_login_and_the_right_to_read_the_dag(live):
    from nearkin_airflow.page.app import app

    paths = [f"/nearkin{route.path}".format(dag_id="shop", tab="look-up", name="groups.png") for route in app.routes]
    for path in [*paths, "/nearkin/docs", "/nearkin/openapi.json"]:
        page = Page(httpx.get(live.site.home.url + path, trust_env=False))
        assert page.status == 401 and "films" not in page.text() and page.link("Sign in")
    guest = live.server.client("guest")
    everything, *refused = (Page(guest.get(path)) for path in paths)
    assert "films" in everything.text() and "shop" not in everything.text()
    assert [page.status for page in refused] == [403] * 3 and "administrator" in refused[0].text()
    assert guest.get("/nearkin/films").status_code == 200


def test_a_scheduled_run_that_waits_and_is_then_refused(live, publish):
    def health():
        return Page(live.client.get("/nearkin/watched"))

    old, due = (str(TODAY - timedelta(days)) for days in (7, 1))
    write_profiles(live.site.root / f"members/dt={old}", 120)
    publish("distances", "watched", old)
    assert health().badges() == ["6 days behind", "Paused"]

    live.unpause("watched")
    awaited = live.site.root / f"members/dt={due}"
    wait_for(lambda: f"Waiting for {awaited}" in health().text("health"))
    write_profiles(awaited, 10)
    (run,) = live.runs("watched", "scheduled")
    live.finish("watched", run["dag_run_id"], "failed")

    page = health()
    assert page.badges() == ["6 days behind", "Refused"] and "serves 10 users" in page.text("health")
    assert (page.calendar()[old], page.calendar()[due]) == ("published", "failed")
    # Airflow's own pages have the paths of its API.
    assert live.call("GET", page.link("Open the run").replace("/runs/", "/dagRuns/")[1:])["state"] == "failed"
    assert page.link("Read the log").endswith("/tasks/publish")


def test_an_expired_login_leads_to_signing_in_and_back_on_the_same_host(live, page, browsed):
    token = live.client.headers["Authorization"].removeprefix("Bearer ")
    claims = jwt.decode(token, options={"verify_signature": False}) | {"exp": int(time.time()) - 3600}
    secret = live.site.home.environment["AIRFLOW__API_AUTH__JWT_SECRET"]
    expired = jwt.encode(claims, secret, jwt.get_unverified_header(token)["alg"])
    # Airflow's base_url names this machine by its address.
    host = f"http://localhost:{live.site.home.port}"
    page.context.add_cookies([{"name": "_token", "value": expired, "url": host}])
    assert page.goto(f"{host}{LOOK_UP}?day={DAYS[0]}&user=7").status == 401
    page.get_by_role("link", name="Sign in").click()
    page.locator("input[name=username]").fill("admin")
    page.locator("input[name=password]").fill(live.server.password())
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="User 7")).to_be_visible()
    page.get_by_role("link", name="Compare").click()
    expect(page).to_have_url(f"{host}/nearkin/browsed/compare?day={DAYS[0]}&user=7")


def test_airflows_menu_and_a_tasks_link_lead_to_the_page_where_markup_stays_text(live, page, films_run):
    page.goto(f"/dags/films/runs/{films_run}/tasks/publish/details")
    page.get_by_role("link", name="Nearkin", exact=True).click()
    expect(page.get_by_role("heading", name="Pipelines")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="Nearkin results").click()
    expect(page).to_have_url("/nearkin/films?day=2026-03-01")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.get_by_role("link", name="Look up").click()
    page.get_by_label("User id").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#found h2")).to_have_text(f"User {MARKUP}")
    expect(page.locator("#found .name")).to_have_text([MARKUP, "b"])
    expect(page.locator("img")).to_have_count(0)
    assert all(url.startswith(f"{live.site.home.url}/nearkin/") for url in requested)


def test_on_a_phone_and_by_keyboard(page, browsed):
    def tab_to(target):
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                return
        pytest.fail(f"The Tab key never reaches {target}")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(LOOK_UP)
    box = page.get_by_label("User id")
    for user in ("7", "8"):
        tab_to(box)
        page.keyboard.type(user)
        page.keyboard.press("Enter")
        expect(page.locator("#found h2")).to_have_text(f"User {user}")
    page.go_back()
    expect(page.locator("#found h2")).to_have_text("User 7")
    expect(box).to_have_value("7")
    page.goto(f"{LOOK_UP}?user=7")
    # The skip link, the first item, and its reason.
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(page.locator(".why summary").first).to_be_focused()
    page.keyboard.press("Enter")
    assert page.locator(".reasons td").first.bounding_box()["width"] > 100

    for path in (None, "/nearkin/", "/nearkin/browsed", "/nearkin/browsed/compare", "/nearkin/browsed/run"):
        assert path is None or page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
