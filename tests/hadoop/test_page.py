"""The results page in Airflow's API server, with its root on HDFS."""

from tests.airflow.harness import Live, Site
from tests.airflow.page_visits import Page

CONFIG = """
[pipelines.example]
kind = "item_recommendations"
settings.catalogue = "titles.csv"
settings.input = "ratings"
"""
DAY = "2026-03-01"


def test_results_on_hdfs_are_looked_up_compared_and_found_damaged(nearkin, hdfs, tmp_path, worked_example):
    site = Site(tmp_path, CONFIG, root=hdfs)
    (hdfs / "titles.csv").write_bytes(b"item,title\n101,Dune\n104,Emma\n")
    (hdfs / f"ratings/dt={DAY}/a.csv").write_bytes(worked_example.read_bytes())
    (hdfs / f"ratings/dt={DAY}/_SUCCESS").write_bytes(b"")
    run = "recommend", "--config", site.home.config, "--pipeline", "example", "--day", DAY
    nearkin(*run)
    nearkin(*run, "--top", 1, "--output", hdfs / "experiments/example/short")
    with Live(site) as live:
        live.server.wait_for_dags({"example"})

        def visit(path, **query):
            return Page(live.client.get(f"/nearkin/{path}", params=query))

        assert visit("").badges("example") == ["Published", "Paused"]
        page = visit("example/look-up", user="1")
        assert page.lists()["Recommended"][0] == ["1", "Emma 104", "33.5"]
        assert ["Dune 101", "5", DAY] in page.lists()["Recent history"]
        assert ["from Dune 101", "5", "4", "20"] in page.rows("found")
        assert visit("example/compare", experiment="short").rows("settings")[1:] == [["top", "1", "10"]]

        (hdfs / "results/example/similar_items").remove()
        assert visit("example").badges() == ["Damaged", "Paused"]
