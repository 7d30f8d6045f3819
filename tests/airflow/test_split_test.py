"""A split test's DAG and page."""

from datetime import date

import pytest

from nearkin.app.config import Config
from nearkin.app.samples.grocer import write_grocer
from nearkin.results.result import Result
from nearkin.storage import locate
from tests.airflow.page_visits import Visitor, words

PIPELINES = """
[pipelines.lists]
kind = "item_recommendations"
schedule = "0 2 * * *"
settings = { input = "orders", catalogue = "catalogue.csv" }
[pipelines.frozen]
kind = "item_recommendations"
settings = { input = "orders", output = "elsewhere" }
[pipelines.spring]
kind = "split_test"
airflow.retries = 0
[pipelines.spring.settings]
name = "spring"
arm = ["plain=popular:50", "personal=./results/lists/:50"]
orders = "orders"
since = 2026-03-22
[pipelines.mixed]
kind = "split_test"
settings = { name = "mixed", arm = ["a=elsewhere:50", "b=results/lists:50"] }
[pipelines.by_hand]
kind = "split_test"
settings = { name = "by-hand", arm = ["a=elsewhere:50", "b=popular:50"] }
"""
DAY = "2026-03-31"


@pytest.fixture
def site(make_site, nearkin):
    site = make_site(PIPELINES)
    write_grocer(site.root, date.fromisoformat(DAY), customers=300)
    nearkin("recommend", "--config", site.home.config, "--pipeline", "lists", "--day", DAY)
    return site


def test_it_is_scheduled_on_its_arms(tmp_path):
    from nearkin_airflow.deployment import Deployment

    (file := tmp_path / "nearkin.toml").write_text(f'root = "."\n{PIPELINES}')
    for name, asset, is_partitioned in (
        ("spring", "lists", True),
        ("mixed", "lists", True),
        ("by_hand", "frozen", False),
    ):
        with Deployment(name, Config.load(file)).dag("") as dag:
            pass
        assert [one.name for one in dag.timetable.asset_condition.objects] == [f"nearkin/{asset}"]
        assert (type(dag.timetable).__name__ == "PartitionedAssetTimetable") == is_partitioned


def test_the_dag_publishes_and_the_page_plots_each_day(site, monkeypatch):
    run = site.run("spring", day=DAY)
    assert run.succeeded, run.log
    result, report = Result.open(locate(str(site.root / "results/spring")), DAY), run.xcom["outcomes"]["report"]
    monkeypatch.setenv("NEARKIN_CONFIG", str(site.home.config))
    page = Visitor().open("spring")
    assert report["verdict"].startswith("After 10 days")
    assert report["verdict"] in page.text("verdict")
    assert len(page.all("polyline", "verdict")[0].get("points").split()) == len(page.rows("verdict")) == 10
    assert page.rows("verdict")[-1][:2] == [DAY, f"{report['lifts'][-1]['personal'][0]:+.1%}"]
    first = result.read("recommendations").to_pylist()[0]
    (heading,) = Visitor().open("spring/look-up", user=first["user"]).all("h3", "found")
    assert words(heading) == f"In the arm {first['arm']}"
    for tab in ("compare", "run"):
        assert Visitor().open(f"spring/{tab}").status == 200
