import json

from tests.items.measuring.test_steps import CLICKS, visits
from tests.items.model.reference import tasteful
from tests.items.reference import write_rows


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
    rows = [(user, item, time, f"{user}-{item % 2}") for user, item, _, time in tasteful(1, days=20)]
    orders = write_rows(tmp_path / "orders.csv", rows, ["user", "item", "time", "basket"])
    catalogue = write_rows(tmp_path / "items.csv", [(item, f"t{item % 6}") for item in range(125)], ["item", "tag"])
    _, yarn = on_both_engines("recommend", orders, "--catalogue", catalogue, "--ranker", "trees", "--keep-owned")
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
