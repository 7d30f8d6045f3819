from tests.items.baskets.test_bought_together import HEADER, orders
from tests.items.reference import write_rows
from tests.items.test_products import ROWS, catalogue


def test_rules_and_bought_together_give_the_local_engines_rows(on_both_engines, each_job_once, tmp_path):
    rows = orders(400)
    items = [(item, item.title(), len(item)) for item in sorted({row[2] for row in rows})]
    listed = write_rows(tmp_path / "items.csv", items, ["sku", "title", "size"])
    rules = "--catalogue", listed, "--only", "sku!=milk", "--at-most", "size=2", "--shelves", "size"
    _, yarn = on_both_engines("recommend", write_rows(tmp_path / "orders.csv", rows, HEADER), *rules, "--partitions", 2)
    assert "wrap" in yarn.read("bought_together")["neighbour"].to_pylist()
    assert "milk" not in yarn.read("similar_items")["neighbour"].to_pylist()


def test_variants_returns_and_profiles_give_the_local_engines_rows(on_both_engines, each_job_once, tmp_path):
    bought = [(user, item, time, 1) for user, item, time, _ in ROWS]
    returned = [(user, item, time + 60, -1) for user, item, time, _ in ROWS[::7]]
    source = write_rows(tmp_path / "orders.csv", bought + returned, ["user", "item", "time", "quantity"])
    # A user's first item tells which others they have.
    kinds = {user: int(item[1:3]) // 4 for user, item, *_ in reversed(ROWS)} | {900: 0, 901: 3}
    people = write_rows(tmp_path / "people.csv", [(user, f"k{kind}") for user, kind in kinds.items()], ["user", "kind"])
    options = "--catalogue", catalogue(tmp_path / "items.csv"), "--product", "style", "--returns", "quantity<0"
    dropped = "--drop-users", write_rows(tmp_path / "dropped.txt", [[5]])
    _, yarn = on_both_engines("recommend", source, *options, "--profiles", people, *dropped, "--keep-owned")
    listed = {(row["user"], row["item"][:3]) for row in yarn.read("recommendations").to_pylist()}
    assert listed and not listed & {(user, item[:3]) for user, item, *_ in returned}
    assert set(yarn.read("newcomers")["user"].to_pylist()) == {"900", "901"}
