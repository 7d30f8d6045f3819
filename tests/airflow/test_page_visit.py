"""Making up a visit on the page."""

from datetime import date
from urllib.parse import parse_qs, urlsplit

import pytest

from nearkin import api
from nearkin.app.samples.grocer import write_grocer
from tests.airflow.page_visits import Visitor, words
from tests.items.ranker.shops import EVENTS, shoppers
from tests.items.reference import write_rows

CONFIG = """
root = "."
[pipelines.grocer]
kind = "item_recommendations"
settings = { input = "grocer/orders", catalogue = "grocer/catalogue.csv", similarity = "cosine" }
[pipelines.clicks]
kind = "item_recommendations"
settings = { input = "clicks.csv", similarity = "cosine", ranker = "trees" }
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory, nearkin):
    root = tmp_path_factory.mktemp("visit")
    (config := root / "nearkin.toml").write_text(CONFIG)
    write_grocer(root / "grocer", date(2026, 3, 31), customers=100)
    write_rows(root / "clicks.csv", shoppers(), EVENTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nearkin.ranking.learning.ROUNDS", 10)
        for pipeline in ("grocer", "clicks"):
            nearkin("recommend", "--config", config, "--pipeline", pipeline)
    return root


@pytest.fixture
def visitor(root, monkeypatch):
    monkeypatch.setenv("NEARKIN_CONFIG", str(root / "nearkin.toml"))
    return Visitor()


def shown(page):
    (panel,) = (one for one in page.all("section[@class='card panel']") if words(one.find("h3")) == "Recommended now")
    return [parse_qs(urlsplit(link.get("href")).query)["item"][0] for link in panel.findall(".//td[@class='name']/a")]


def listed(answer):
    return [str(entry["item"]) for entry in answer["items"]]


def test_items_are_added_by_title_and_the_list_changes_as_the_servers_would(visitor, root):
    shop = api.open(root / "results/grocer")
    page = visitor.open(visitor.open("grocer").link("Visit"))
    assert shown(page) == listed(shop.recommend())
    page = visitor.open("grocer/visit", item="spaghetti")
    assert len(page.lists()["Which one?"]) > 1
    page = visitor.open(page.link("Add Everyday spaghetti"))
    assert page.lists()["This visit"] == [["1", "Everyday spaghetti 1136", "Remove"]]
    first = shop.recommend(events=[{"item": 1136}])
    assert shown(page) == listed(first)
    assert "goes with Everyday spaghetti" in page.text("found")
    page = visitor.open(page.link(f"Add {first['items'][0]['title']}"))
    second = listed(shop.recommend(events=[{"item": 1136}, {"item": first["items"][0]["item"]}]))
    assert shown(page) == second
    before = [f"no. {listed(first).index(item) + 1}" if item in listed(first) else "new" for item in second]
    assert [row[-2] for row in page.lists()["Recommended now"]] == before
    assert shown(visitor.open(page.link("Remove step 2"))) == listed(first)
    assert "No item has that id" in visitor.open("grocer/visit", item="<b>nothing").text("found")


def test_a_users_visit_has_events_and_goes_through_the_ranker(visitor, root):
    shop = api.open(root / "results/clicks")
    assert shown(visitor.open("clicks/visit", user=4)) == listed(shop.recommend(user=4))
    page = visitor.open("clicks/visit", user=4, visit="view=1\r\nview=gone", event="cart", item=6)
    events = [{"item": 1, "event": "view"}, {"item": 6, "event": "cart"}]
    assert shown(page) == listed(shop.recommend(user=4, events=events)) != listed(shop.recommend(user=4))
    assert [row[2] for row in page.lists()["This visit"]] == ["view", "view", "cart"]
    assert "doesn't know gone" in page.text("found")
    assert "doesn't know that user" in visitor.open("clicks/visit", user="new").text("found")
