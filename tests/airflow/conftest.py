import os
import shutil
import tempfile

import pytest
from aiosmtpd.controller import Controller
from playwright.sync_api import sync_playwright

from nearkin.app.config import Config
from sandbox.server import free_port
from tests.airflow.harness import Live, Mailbox, Site
from tests.airflow.shared import shared_site

# Importing Airflow writes to its home, and reads the user's settings from there.
os.environ["AIRFLOW_HOME"] = (_home := tempfile.TemporaryDirectory(prefix="airflow-")).name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With ``--dist loadgroup``, one worker starts the shared Airflow, and the other takes the rest."""
    for item in items:
        if "live" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("live"))


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("migrated"), "")
    site.home.migrate()
    return site.database


@pytest.fixture
def make_site(tmp_path, migrated_database):
    """``make_site(pipelines)``: an Airflow whose nearkin.toml has these pipelines, over the folder ``site.root``."""
    return lambda pipelines, **overrides: Site(tmp_path, pipelines, migrated_database, **overrides)


@pytest.fixture(scope="session")
def mailbox():
    """What the shared Airflow has sent to its SMTP server."""
    mailbox = Mailbox(free_port())
    server = Controller(mailbox, "127.0.0.1", mailbox.port, ready_timeout=60)
    server.start()
    yield mailbox
    server.stop()


@pytest.fixture(scope="session")
def live(tmp_path_factory, migrated_database, mailbox):
    """Its DAGs start paused."""
    site = shared_site(tmp_path_factory.mktemp("live"), migrated_database, mailbox.port)
    with Live(site) as live:
        live.server.wait_for_dags({*Config.load(site.home.config).pipelines, "send_emails"})
        yield live


@pytest.fixture(scope="session")
def films_run(live):
    """The id of a run that has succeeded."""
    live.unpause("films")
    return live.finish("films", live.trigger("films", day="2026-03-01"))["dag_run_id"]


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
