"""What the page says of a pipeline's state, and how it fails."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from nearkin_airflow.purpose import Purpose
from tests.airflow.harness import write_profiles
from tests.airflow.page_visits import Visitor, words
from tests.airflow.shared import NOON, TODAY

CONFIG = """
root = "data"
[pipelines.near]
kind = "user_distances"
schedule = "0 0 * * *"
settings = { input = "people", timezone = "NOON" }
[pipelines.new]
kind = "user_distances"
settings.input = "people"
""".replace("NOON", NOON.key)
USERS = {3: 4, 1: 6, 0: 5}
"""By the days before yesterday."""


def ago(days):
    return str(TODAY - timedelta(days + 1))


@pytest.fixture(scope="module")
def published(tmp_path_factory, nearkin):
    folder = tmp_path_factory.mktemp("health")
    (config := folder / "nearkin.toml").write_text(CONFIG)
    for days, users in USERS.items():
        write_profiles(folder / f"data/people/dt={ago(days)}", users)
        nearkin("distances", "--config", config, "--pipeline", "near", "--day", ago(days))
    return folder


@pytest.fixture
def output(published, tmp_path):
    return shutil.copytree(published, tmp_path / "site") / "data/results/near"


@pytest.fixture
def visitor(output, monkeypatch):
    monkeypatch.setenv("NEARKIN_CONFIG", str(output.parents[2] / "nearkin.toml"))
    return Visitor()


def test_a_good_pipeline_is_fresh_and_leads_to_its_run(visitor):
    visitor.add_run("near", ago(0), "success")
    page = visitor.open()
    assert (page.badges("near"), page.badges("new")) == (["Fresh", "Succeeded"], ["No result yet"])
    assert page.link("Open the run", "near") == "/dags/near/runs/run0"
    assert "10 pairs of 5 users" in page.text("near")
    states = {ago(3): "published", ago(2): "missing", ago(1): "published", ago(0): "published"}
    assert visitor.open("near").calendar() == states


def test_an_old_result_of_a_paused_dag_says_so_on_every_tab(visitor, output):
    visitor.paused = True
    for days in (0, 1):
        (output / f"_manifests/dt={ago(days)}.json").unlink()
    assert visitor.open().badges("near") == ["3 days behind", "Paused"]
    for tab in ("look-up", "compare", "run"):
        assert visitor.open(f"near/{tab}").badges() == ["3 days behind", "Paused"]
    assert list(visitor.open("near").calendar().values()) == ["published", *["missing"] * 3]


@pytest.mark.parametrize(
    ("state", "task", "trouble", "badge", "shown"),
    [
        ("failed", ("publish", "failed"), ("refused", "It serves 10 <users>."), "Refused", "failed"),
        ("failed", ("plan", "failed"), ("failed", "OSError: the disk is full"), "Failed", "failed"),
        ("failed", ("pairwise_distance", "failed"), None, "Failed", "failed"),
        ("running", ("wait_for_input", "up_for_reschedule"), ("waiting", "Waiting for /x"), "Waiting", "under way"),
        ("running", ("plan", "up_for_retry"), ("failed", "No NameNode"), "Retrying", "under way"),
        ("running", None, None, "Running", "under way"),
    ],
)
def test_the_last_run_is_described_with_its_cause(visitor, output, state, task, trouble, badge, shown):
    (output / f"_manifests/dt={ago(0)}.json").unlink()
    visitor.add_run("near", ago(0), state, task, trouble)
    # Neither a later backfill of an old day nor an experiment takes its place.
    visitor.add_run("near", ago(3), "success", run_type="backfill")
    visitor.add_run("near", ago(0), "success", run_type="manual", was=Purpose("experiment", ago(0), "x"), nearest=2)
    page = visitor.open("near")
    assert page.badges() == ["1 day behind", badge]
    assert [words(cause) for cause in page.all("p[@class='cause']")] == ([trouble[1]] if trouble else [])
    assert page.calendar()[ago(0)] == shown
    if task:
        assert page.link("Read the log") == f"/dags/near/runs/run0/tasks/{task[0]}"


def test_failures_that_dont_concern_the_pipeline_leave_it_green(visitor):
    visitor.add_run("near", ago(0), "failed", ended=datetime.now(UTC) - timedelta(1))
    visitor.add_run("near", ago(0), "failed", run_type="manual", was=Purpose("experiment", ago(0), "x"), nearest=2)
    for day in (ago(-5), ago(30)):
        visitor.add_run("near", day, "failed", run_type="manual", was=Purpose("mistake"))
    # These haven't recorded anything: the first never got to, and the second is still to start.
    visitor.add_run("near", ago(0), "failed", run_type="manual", nearst=2)
    visitor.add_run("near", ago(0), "queued", run_type="manual", nearest=2)
    page = visitor.open("near")
    assert page.badges() == ["Fresh"] and list(page.calendar()) == [ago(days) for days in (3, 2, 1, 0)]


def test_a_run_is_judged_by_what_it_was_and_not_by_todays_configuration(visitor, output):
    (output / f"_manifests/dt={ago(0)}.json").unlink()
    refusal = ("publish", "failed"), ("refused", "Too few users.")
    visitor.add_run("near", ago(0), "failed", *refusal)
    visitor.add_run("near", ago(0), "success", run_type="manual", was=Purpose("experiment", ago(0), "x"), nearest=2)
    visitor.add_run("near", ago(2), "failed", *refusal, "manual", was=Purpose("own", ago(2)), nearest=None)
    (output.parents[2] / "nearkin.toml").write_text(CONFIG.replace("timezone =", "nearest = 2, timezone ="))
    page = visitor.open("near")
    assert page.badges() == ["1 day behind", "Refused", "Failed days"]
    assert (page.calendar()[ago(0)], page.calendar()[ago(2)]) == ("failed", "failed")


def test_a_failure_long_before_the_first_result_makes_no_day_missing(visitor):
    visitor.add_run("near", ago(12), "failed", run_type="manual", was=Purpose("own", ago(12)))
    assert [day for day, state in visitor.open("near").calendar().items() if state == "missing"] == [ago(2)]


def test_after_a_rollback_the_day_is_withdrawn_and_not_late(visitor, output, nearkin):
    visitor.add_run("near", ago(0), "success")
    nearkin("rollback", output)
    page = visitor.open("near")
    assert page.badges() == ["Withdrawn"] and page.calendar()[ago(0)] == "withdrawn"
    assert f"withdrew the result of {ago(0)}. The newest result is of {ago(1)}." in page.text("health")
    nearkin("rollback", output, "--undo")
    assert visitor.open("near").badges() == ["Fresh", "Succeeded"]


def test_flags_are_shown_with_their_day(visitor, output):
    for days in (0, 3):
        file = output / f"_manifests/dt={ago(days)}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"flags": [f"<{days}> is below --min-users-share."]}))
    assert visitor.open().badges("near") == ["Fresh", "Flagged"]
    page = visitor.open("near", day=ago(3))
    assert "<3> is below min_users_share." in page.text("health") and "<0>" not in page.text("health")
    assert list(page.calendar().values()) == ["flagged", "missing", "published", "flagged"]
    assert visitor.open("near", day=ago(1)).badges() == ["Fresh"]


def test_a_day_with_no_result_gives_its_cause_and_the_nearest_days(visitor, output):
    visitor.add_run("near", ago(0), "success")
    visitor.add_run("near", ago(2), "failed", ("publish", "failed"), ("refused", "Too few users."), "backfill")
    page = visitor.open("near")
    assert page.badges() == ["Fresh", "Succeeded", "Failed days"]
    page = visitor.open(page.link(ago(2), "health"), 404)
    assert f"The nearest days with results are {ago(3)} and {ago(1)}." in page.text("no-result")
    assert "Too few users." in page.text("health") and str(output) not in page.text()
    assert "6 users" in visitor.open(page.link(ago(1), "no-result")).text()


def test_an_experiment_that_was_refused_says_why(visitor, output):
    (output.parents[1] / "experiments/near/mine").mkdir(parents=True)
    refusal = "refused", "It is below the floor."
    was = Purpose("experiment", ago(0), "mine")
    visitor.add_run("near", ago(0), "failed", ("publish", "failed"), refusal, "manual", was=was)
    page = visitor.open("near", experiment="mine")
    assert page.badges() == ["No result", "Refused"] and refusal[1] in page.text("health")
    assert "has published nothing" in visitor.open("near/compare", against="experiment:mine").text()


def test_every_experiment_is_listed(visitor, output):
    for number in range(21):
        (output.parents[1] / f"experiments/near/try{number}").mkdir(parents=True)
    assert {words(link) for link in visitor.open("near").all("a", "experiments")} == {f"try{n}" for n in range(21)}


def test_trends_have_each_days_value_and_a_gap_for_a_missing_day(visitor):
    bars = [span.get("title") for span in visitor.open("near").all("section[2]/div/div/span[@title]")]
    assert bars[:4] == [f"{ago(days)}: {USERS.get(days, 'none')}" for days in (3, 2, 1, 0)]


def test_the_calendar_reaches_back_to_the_first_day(visitor, output):
    first = output / f"_manifests/dt={ago(100)}.json"
    first.write_text((output / f"_manifests/dt={ago(3)}.json").read_text())
    page = visitor.open("near")
    assert ago(100) not in page.calendar()
    page = visitor.open(page.link("Earlier weeks"))
    assert page.calendar()[ago(100)] == "published" and page.link("Later weeks").endswith(ago(3))


def zero(file):
    file.write_bytes(bytes(file.stat().st_size))


@pytest.mark.parametrize(
    "damage",
    [
        lambda output: shutil.rmtree(output / f"distances/dt={ago(0)}"),
        lambda output: zero(next(output.glob(f"distances/dt={ago(0)}/*.parquet"))),
        lambda output: zero(output / f"_manifests/dt={ago(0)}.json"),
    ],
    ids=["a missing table", "a zeroed part", "a zeroed manifest"],
)
def test_damage_to_the_newest_result_is_named_and_other_days_open(visitor, output, damage):
    assert visitor.open("near/look-up", user="1").lists()["Nearest users"]
    damage(output)
    assert visitor.open().badges("near") == ["Damaged"]
    for tab in ("near", "near/look-up", "near/compare", "near/run"):
        page = visitor.open(tab, user="1")
        assert page.calendar()[ago(0)] == "damaged" and f"dt={ago(0)}" in page.text("health")
    assert visitor.open("near/look-up", user="1", day=ago(1)).lists()["Nearest users"]


def test_a_damaged_manifest_of_an_old_day_spoils_only_that_day(visitor, output):
    (output / f"_manifests/dt={ago(1)}.json").write_text(json.dumps({"format_version": 2}))
    page = visitor.open("near")
    assert page.badges() == ["Fresh"] and page.calendar()[ago(1)] == "damaged"
    assert visitor.open("near", day=ago(1)).badges() == ["Fresh", "Damaged"]
    assert "is damaged" in visitor.open("near/compare").text()


def test_an_older_day_with_a_damaged_table_is_marked_without_being_opened(visitor, output):
    zero(next(output.glob(f"distances/dt={ago(1)}/*.parquet")))
    assert list(visitor.open("near").calendar().values()) == ["published", "missing", "damaged", "published"]
    shutil.rmtree(output / f"distances/dt={ago(3)}")
    assert visitor.open("near", day=ago(3)).calendar()[ago(3)] == "damaged"


def test_a_pipeline_that_cant_be_read_hides_no_other(visitor, output):
    (output.parent / "new").mkdir()
    (output.parent / "new/_manifests").write_text("")
    page = visitor.open()
    assert (page.badges("near"), page.badges("new")) == (["Fresh"], ["Unreadable"])
    assert "must be able to read the root" in visitor.open("new", 503).text()


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("nothing", 404, "no pipeline named nothing"),
        ("near/nothing", 404, "no such page"),
        ("near/a/b/c", 404, "no such page"),
        ("near?day=2026-13-01", 400, "Write 2026-13-01 as YYYY-MM-DD"),
        ("near?day=9999-12-31", 404, "no result for 9999-12-31"),
        ("near?day=0001-01-01", 404, "no result for 0001-01-01"),
        ("near?skip=-1", 400, "skip"),
        (f"near?user={'x' * 2000}", 400, "at most 1024"),
        ("near?experiment=../../results/near", 404, "no such experiment"),
        ("near/plots/groups.png", 404, "no such plot"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_address_gets_a_page_that_leads_on(visitor, path, status, said):
    page = visitor.open(path, status)
    assert said in page.text()
    links = [link.get("href") for link in page.all("a")]
    assert links and all(link.startswith(("/", "#")) for link in links)


def test_a_broken_configuration_is_explained(visitor, output):
    (output.parents[2] / "nearkin.toml").write_text('root = "data')
    assert "nearkin.toml: Unterminated string" in visitor.open(status=503).text()
