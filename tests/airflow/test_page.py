"""The page's content, with no server. Its login and its links are tested under the scheduler."""

import re
from datetime import date

import pytest

from nearkin.app.config import Config
from nearkin.app.samples.readers import write_readers
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.page.app import pipeline
from nearkin_airflow.page.look_up import look_up
from nearkin_airflow.page.results import Shelf

CONFIG = """
root = "data"
[pipelines.shop]
kind = "item_recommendations"
[pipelines.shop.settings]
input = "ratings"
catalogue = "catalogue.csv"
similarity = "cosine"
boost = "item>0:1.5"
threads = 1
"""


@pytest.mark.parametrize("ranker", ["trees", "none"])
def test_a_list_shows_titles_and_reasons_that_add_up_to_its_scores(tmp_path, nearkin, monkeypatch, ranker):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    (config := tmp_path / "nearkin.toml").write_text(CONFIG)
    write_readers(tmp_path / "data", date(2026, 3, 31), readers=600, days=10)
    for day, used in (("2026-03-30", "none"), ("2026-03-31", ranker)):
        nearkin("recommend", "--config", config, "--pipeline", "shop", "--day", day, "--ranker", used)
    shop = Deployment("shop", Config.load(config))
    result = Shelf(shop).open(None)
    user = str(result.read("recommendations")["user"][0])

    found = look_up(shop, result, user, "")
    lines = found.panels[0].lines
    assert len(lines) == 10 and not found.problem
    assert [sum(part.value for part in line.because) for line in lines] == pytest.approx([line.value for line in lines])

    html = pipeline({"shop": shop}, "shop", user=user).body.decode()
    text = " ".join(re.sub("<[^>]*>", "", html.partition("<main>")[2]).split())
    titles = dict(line.split(",") for line in (tmp_path / "data/catalogue.csv").read_text().splitlines())
    part = next(part for line in lines for part in line.because if part.item)
    assert part.words.replace("{}", f"{titles[part.item]} {part.item}") in text
    assert "from a boost of 1.5" in text
    stages = result.manifest.stages
    assert f"published{stages['hindsight'].reported['methods']['published']['ndcg']:.4g}" in text
    assert ("ranks these lists" in text) == (ranker == "trees")
    for share in list(stages["learn_ranker"].reported.get("signals", {}).values())[:1]:
        assert f"{share:.1%}" in text
