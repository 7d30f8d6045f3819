import json

from tests.items.measuring.test_steps import CLICKS, visits
from tests.items.model.reference import tasteful
from tests.items.ranker.shops import EVENTS, shoppers, write_catalogue
from tests.items.reference import write_rows

PARITY = """
from nearkin.signals import ItemSignal

class Parity(ItemSignal):
    name, phrases = "parity", ("whether it is odd",)

    def features(self, queries, candidates):
        return {"odd": candidates.columns % 2}
"""


def test_a_blended_and_filtered_model_gives_the_local_engines_rows(on_both_engines, tmp_path):
    ratings = write_rows(tmp_path / "ratings.csv", tasteful(0, days=20))
    stock = write_rows(tmp_path / "stock.txt", [[item] for item in range(0, 120, 2)])
    model = "--similarity", "cosine", "--half-life", 5, "--blend", 0.5, "--popularity", 0.1, "--neighbours", 8
    _, yarn = on_both_engines("recommend", ratings, *model, "--items", stock, "--fallback", "--partitions", 2)
    assert {item % 2 for item in yarn.read("recommendations")["item"].to_pylist()} == {0}
    assert yarn.manifest.counters["partial_multiply"]["RECOMMENDATIONS"] == 3000


def test_the_ranker_and_baskets_give_the_local_engines_rows(on_both_engines, each_job_once, tmp_path, monkeypatch):
    # So few that one fold is enough: each costs a dozen jobs.
    monkeypatch.setattr("nearkin.items.stages.learn_ranker.MOST_QUERIES", 200)
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/signals.py").write_text(PARITY)
    monkeypatch.syspath_prepend(tmp_path)
    rows = [(*row, f"{row[0]}-{row[1] % 2}") for row in shoppers()]
    orders = write_rows(tmp_path / "orders.csv", rows, [*EVENTS, "basket"])
    catalogue = write_catalogue(tmp_path / "items.csv")
    ranking = "--ranker", "trees", "--keep-owned", "--predict", "next", "--signal", "shop.signals:Parity"
    _, yarn = on_both_engines("recommend", orders, "--catalogue", catalogue, *ranking, "--min-baskets", 1)
    assert {"parity", "conversion", "hops"} <= yarn.manifest.stages["learn_ranker"].reported["signals"].keys()
    assert yarn.manifest.counters["learn_ranker"]["FOLDS"] == 1
    assert len(yarn.read("reasons")) > len(yarn.read("recommendations")) == 3000
    assert len(yarn.read("bought_together"))


def test_next_steps_have_the_local_engines_figures(nearkin, cluster, hdfs, upload, each_job_once, tmp_path):
    clicks = write_rows(tmp_path / "clicks.csv", visits(), CLICKS)
    options = "--keep-owned", "--partitions", 2, "--format", "json"
    local = json.loads(nearkin("evaluate", clicks, *options).out)
    cluster.learn_kernels()
    on_yarn = nearkin("evaluate", upload(clicks), *options, "--engine", "hadoop", "--threads", 2, "--work", hdfs)
    assert local["question"] == "next"
    assert json.loads(on_yarn.out) == local
