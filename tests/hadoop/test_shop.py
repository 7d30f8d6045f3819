from tests.items.baskets.test_bought_together import HEADER, orders
from tests.items.reference import write_rows


def test_rules_and_bought_together_give_the_local_engines_rows(on_both_engines, each_job_once, tmp_path):
    rows = orders(400)
    items = [(item, item.title(), len(item)) for item in sorted({row[2] for row in rows})]
    catalogue = write_rows(tmp_path / "items.csv", items, ["sku", "title", "size"])
    rules = "--catalogue", catalogue, "--only", "sku!=milk", "--at-most", "size=2", "--shelves", "size"
    _, yarn = on_both_engines("recommend", write_rows(tmp_path / "orders.csv", rows, HEADER), *rules, "--partitions", 2)
    assert "wrap" in yarn.read("bought_together")["neighbour"].to_pylist()
    assert "milk" not in yarn.read("similar_items")["neighbour"].to_pylist()
