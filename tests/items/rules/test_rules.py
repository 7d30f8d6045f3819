"""The rules, against a plain walk down the unruled scores."""

import io
import json
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

from nearkin.formats.conditions import parse_conditions
from nearkin.items.rules.cells import Cells
from tests.items.model.reference import tasteful
from tests.items.reference import both_tables, explained, list_of, table_rows, write_rows

ROWS = tasteful(0, days=20)
MISSING = 7
# Two tags each, and one brand for two thirds of the items, so that a cap must reach far down.
CATALOGUE = {
    item: {"brand": "big" if item % 3 else f"b{item % 12}", "tags": f"t{item % 4}|t{item % 7}", "stock": item % 5}
    for item in range(120)
    if item != MISSING
}
RULES = {"only": "stock>0", "at_most": "brand=1", "boost": "tags=t1|t2:1.5"}
SMALL = "1,a 2,a 2,b 2,c 2,d 3,a 3,b 3,c 4,a 4,b"


@pytest.fixture
def catalogue(tmp_path):
    rows = [(item, f"Thing {item}", *cells.values()) for item, cells in CATALOGUE.items()]
    return write_rows(tmp_path / "catalogue.csv", rows, ["item", "title", "brand", "tags", "stock"])


def factor(item):
    return 1.5 if {"t1", "t2"} & {*CATALOGUE[item]["tags"].split("|")} else 1


def walked(scores, top, listed=(), had=(), most_again=1000, shelf=None):
    offered = [(item, score * factor(item)) for item, score in scores if CATALOGUE.get(item, {}).get("stock")]
    listed = list(listed)
    for item, score in sorted(offered, key=lambda entry: (-entry[1], entry[0])):
        if len(listed) == top:
            break
        others = [other for other, _ in listed]
        fits = all(CATALOGUE[other]["brand"] != CATALOGUE[item]["brand"] for other in others)
        fits &= item not in had or sum(other in had for other in others) < most_again
        if fits and (shelf is None or shelf in CATALOGUE[item]["tags"].split("|")):
            listed.append((item, score))
    return listed


def by_owner(rows):
    lists = defaultdict(list)
    for owner, _, member, value, *_ in rows:
        lists[owner].append((member, value))
    return lists


@pytest.mark.parametrize("partitions", [1, 3])
def test_every_table_is_the_best_that_the_rules_allow(recommend, catalogue, partitions):
    model = {"keep_owned": True, "neighbours": 30}
    rows = [row for row in ROWS if row[0] < 60]
    scores, neighbours = map(by_owner, both_tables(recommend(rows, top=120, **model)))
    ruled = {"max_repurchases": 0.34, "shelves": "Tags", "fallback": True, "partitions": partitions}
    output = recommend(rows, top=3, catalogue=catalogue, **model, **RULES, **ruled)
    assert "lacks 1 of the input's" in recommend.messages
    had, users = defaultdict(set), Counter(item for _, item in {row[:2] for row in rows})
    for user, item, *_ in rows:
        had[user].add(item)

    def expected(user, shelf=None):
        own = walked(scores[user], 3, (), had[user], 1, shelf)
        return own + [(item, 0.0) for item, _ in walked(users.items(), 3, own, had[user], 1, shelf)[len(own) :]]

    lists, similar = map(by_owner, both_tables(output))
    assert lists == {user: expected(user) for user in had}
    assert {len(one) for one in lists.values()} == {3}
    shelves = by_owner(((user, shelf), *rest) for user, shelf, *rest in table_rows(output / "shelves"))
    wanted = {(user, f"t{tag}"): expected(user, f"t{tag}") for user in had for tag in range(7)}
    assert shelves == {key: one for key, one in wanted.items() if one}
    assert any(not score for one in shelves.values() for _, score in one)
    for item, column in neighbours.items():
        others = [(other, dict(column)[other]) for other, _ in walked(column[1:], 100)]
        assert similar[item] == column[:1] * bool(CATALOGUE.get(item, {}).get("stock")) + others
    assert [row[1] for row in table_rows(output / "popular_items")] == [item for item, _ in walked(users.items(), 200)]


@pytest.mark.parametrize("model", [{"popularity": 0.3}, {"ranker": "trees"}], ids=["popularity", "ranker"])
def test_lists_stay_full_and_are_explained_whole(nearkin, recommend, catalogue, model, monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 10)
    output = recommend(ROWS, top=4, similarity="cosine", catalogue=catalogue, shelves="tags", **model, **RULES)
    rows = both_tables(output)[0]
    assert (output / "reasons").exists() == ("ranker" in model)
    for items in by_owner(rows).values():
        assert len({CATALOGUE[item]["brand"] for item, _ in items if CATALOGUE[item]["stock"]}) == len(items) == 4
    assert all(shelf in CATALOGUE[item]["tags"] for _, shelf, _, item, _ in table_rows(output / "shelves"))
    user, _, item, _ = next(row for row in rows if factor(row[2]) > 1)
    assert explained(nearkin, output, user)[0] == list_of(rows, user)
    said = nearkin("explain", output, "--user", user, "--item", item, "--format", "titles").out
    assert f"Thing {item} [{item}]" in said
    assert "from a boost of 1.5" in said


def test_a_changed_rule_reuses_the_model(nearkin, catalogue, tmp_path):
    run = "recommend", write_rows(tmp_path / "in.csv", ROWS), "--output", tmp_path / "out", "--catalogue", catalogue
    nearkin(*run, "--only", "stock>0")
    assert "cooccurrence: reused" in nearkin(*run, "--only", "stock>3").err
    assert {row[2] % 5 for table in both_tables(tmp_path / "out") for row in table} == {4}


def test_evaluate_shows_what_the_rules_cost(nearkin, catalogue, tmp_path):
    run = "evaluate", write_rows(tmp_path / "in.csv", ROWS), "--catalogue", catalogue, "--format", "json"
    plain, ruled = (json.loads(nearkin(*run, *rules).out) for rules in ((), ("--only", "stock>3")))
    assert 0 < ruled["methods"].pop("model with rules")["ndcg"] < plain["methods"]["model"]["ndcg"]
    assert ruled == plain


def test_a_dated_catalogue_gives_each_day_its_stock(nearkin, tmp_path):
    source = write_rows(tmp_path / "in.csv", [row.split(",") for row in SMALL.split()])
    for day, item in (("2026-03-01", "c"), ("2026-03-02", "d")):
        write_rows(tmp_path / f"stock/dt={day}/part.csv", [(one, int(one == item)) for one in "abcd"], ["sku", "stock"])
    for day, item in (("2026-03-01", "c"), ("2026-03-02", "d")):
        rules = "--catalogue", tmp_path / "stock", "--only", "stock>0", "--ready", "exists"
        nearkin("recommend", source, "--output", tmp_path / "out", "--day", day, *rules)
        assert {row[2] for row in both_tables(tmp_path / "out", day)[0]} == {item}


@pytest.mark.parametrize(
    ("condition", "passing"),
    [("t=a", [0, 1]), ("t!=a", [2]), ("t=b|c", [1, 2]), ("t!=b|c", [0]), ("t=A", [0, 1]), ("t=''", [])],
)
def test_cells_with_several_values(condition, passing):
    cells = Cells.of(pa.array(["a", "b | a|a", "c", "", "|"]))
    assert cells.passing(*parse_conditions([condition]), "UTC").nonzero()[0].tolist() == passing


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        (["--only", "price<2"], ["b"]),
        (["--only", "SKU!=b", "--only", "since>=2026-01-01"], ["d"]),
        (["--boost", "since>2026-02-01 10:30:9"], ["d", "b", "c"]),
        (["--only", "colour=red"], "no column 'colour'. In --only give one of: "),
        (["--at-most", "colour=1"], "no column 'colour'. In --at-most"),
        (["--only", "name>1"], "the name of a 'Ale' is not a number"),
        (["--only", "price>100"], "No item of the catalogue passes --only price>100"),
        (["--at-most", "name"], "as in brand=2"),
        (["--boost", "name=Ale:0"], "as in brand=Acme:1.5"),
        (["--max-repurchases", "0.5"], "without --keep-owned"),
    ],
)
def test_a_catalogue_as_a_spreadsheet_saves_it(nearkin, tmp_path, options, outcome):
    text = "sku;name;price;since\na;Ale;3,5;\nb;Bun;1,25;2026-01-05\nc;Cod;;2025-01-01\nd;Dal;12;2026-03-01\n"
    (tmp_path / "items.csv").write_text(text)
    source = write_rows(tmp_path / "in.csv", [row.split(",") for row in SMALL.split()])
    run = "recommend", source, "--output", tmp_path / "out", "--catalogue", tmp_path / "items.csv", *options
    if isinstance(outcome, str):
        assert outcome in nearkin.refuses(*run)
    else:
        nearkin(*run)
        assert [item for item, _ in list_of(both_tables(tmp_path / "out")[0], 1)] == outcome


def test_titles_are_for_terminals_and_stay_text(nearkin, recommend, tmp_path, monkeypatch):
    (tmp_path / "items.csv").write_text('item,title\nb,"Bun\n\x1b[2J"\nc,\n')
    output = recommend(SMALL, catalogue=tmp_path / "items.csv", top=2)
    (tmp_path / "items.csv").unlink()
    assert nearkin("show", output, "--user", 1).out == "1\t[b:3.0,c:2.0]\n"
    monkeypatch.setattr(io, "StringIO", type("Terminal", (io.StringIO,), {"isatty": lambda _: True}))
    assert nearkin("show", output, "--user", 1).out.split() == [
        "User",
        "1",
        "1.",
        "Bun",
        r"\x1b[2J",
        "[b]",
        "3",
        "2.",
        "c",
        "2",
    ]
    assert nearkin("explain", output, "--user", 1).out.startswith(r"1. Bun \x1b[2J [b]: score 3")
