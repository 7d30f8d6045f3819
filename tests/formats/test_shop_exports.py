"""Orders and catalogues as shops export them give the right lists, or a refusal whose remedy does."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.formats.catalogues.catalogue import Catalogue
from nearkin.formats.text.json_array import array_lines
from tests.formats.test_guessing import table_of
from tests.formats.test_sources import as_workbook

PLAIN = "[B:4.0,C:3.0,D:2.0,E:1.0]"
ORDERS = {1: "A", 2: "ABCDE", 3: "ABCD", 4: "ABC", 5: "AB"}
THINGS = {item: f"Thing {item}" for item in "ABCDE"}


def only(items):
    return "[" + ",".join(f"{item}:{5.0 - 'ABCDE'.index(item)}" for item in items) + "]"


def list_for(shown, user="1"):
    return dict(line.split("\t") for line in shown.splitlines()).get(user)


def table(run, name):
    return pq.read_table(run.output / name).to_pylist()


def titles(run):
    return {row["item"]: row["title"] for row in table(run, "items")}


def catalogue(header, *cells):
    return f"sku,title,{header}\n" + "".join(f'{i},Thing {i},"{cell}"\n' for i, cell in zip(THINGS, cells, strict=True))


def lines(header, line):
    rows = (line.format(u=user, i=item, n=n) for user, items in ORDERS.items() for n, item in enumerate(items, 1))
    return "\n".join([header, *rows]) + "\n"


SHOPIFY = """Handle,Title,Vendor,Tags,Variant SKU,Variant Inventory Qty,Image Src
a,Thing A,Elm,new,A,1,a.jpg
shirt,Shirt,Alder,"adult, sale",B,0,b.jpg
shirt,,,,C,40,
shirt,,,,,,b2.jpg
d,Thing D,Birch,sale,D,2,d.jpg
e,Thing E,Cedar,,E,2,e.jpg
"""


@pytest.mark.parametrize(
    ("file", "rule", "items"),
    [
        ("comma-tags-a.csv", "--only Tags!=adult", "DE"),
        ("comma-tags-a.csv", "--only Tags=SALE", "BDE"),
        ("comma-tags-a.csv", "--at-most Tags=1", "B"),
        (catalogue("Schlagwort", "x", "adult; sale", "y", "y", "y"), "--only Schlagwort!=adult", "CDE"),
        (catalogue("maker", "x", "Acme, Inc.", "Bolt, Inc.", "Acme, Inc.", "y"), "--at-most maker=1", "BCE"),
        (catalogue("sizes", "1", "38, 40", "40", "38", "42"), "--only sizes=40", "BC"),
        ("repeated-rows-a.csv", "--at-most Vendor=1", "BDE"),
        (
            "sku,title,stock\n" + "".join(f"{i},Thing {i},{n}\n" for i, n in zip("ABCDEBC", "1400001", strict=True)),
            "--only stock>0",
            "BC",
        ),
        ("cap-spelling-a.csv", "--at-most brand=1", "BDE"),
        ("cap-spelling-a.csv", "--only brand=ALDER", "BC"),
        ("cap-spelling-a.csv", "--only sku!=b", "BCDE"),
        (catalogue("brand", "x", "Caf\u00e9 Noir", "cafe\u0301  noir", "Cafe Noir", "y"), "--at-most brand=1", "BDE"),
        ("catalogue-dates-a.csv", "--only expires>2026-06-01", "CE"),
        (
            catalogue("ends", *["01/02/2026"] * 3, *["01/07/2026"] * 2),
            "--only ends>2026-06-01 --time-format %d/%m/%Y",
            "DE",
        ),
        ("currency-a.tsv", "--only price>10", "BCE"),
        (catalogue("price", "$1", "$1,019.90", "12.00 USD", "$9.90", ""), "--only price>10", "BC"),
        (catalogue("price", "1 €", "0,00 €", "1.200,50 €", "9,90 €", "0 €"), "--only price!=0", "CD"),
        (catalogue("state", "", "out of stock", "in_stock", "Out_of_Stock", "x"), "--only state!=out_of_stock", "CE"),
        (json.dumps({"products": [{"id": i, "title": THINGS[i]} for i in THINGS]}, indent=1), "--only id!=C", "BDE"),
        ("empty-id-a.csv", "", "BCDE"),
        ("other-id-a.csv", "", "BCDE"),
        ("feed-xml-a.xml", "", "BCDE"),
        ("json-array-a.json", "--only category=cards", "BCDE"),
        (
            json.dumps([{"title": THINGS[i], "variants": [{"sku": i, "n": int(i < "D")}]} for i in THINGS], indent=1),
            "--only variants.n>0",
            "BC",
        ),
        (catalogue("x", *"12345").replace("\n", "\n'").removesuffix("'").encode("utf-16"), "", "BCDE"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_catalogues(run, file, rule, items):
    assert list_for(run("recommend", "orders-a.csv", "--catalogue", file, *rule.split())) == only(items)
    assert titles(run) == THINGS


def test_variants_have_what_their_product_says_once(run):
    assert list_for(run("recommend", "orders-a.csv", "--catalogue", SHOPIFY, "--only", "Tags!=adult")) == only("DE")
    assert titles(run) == THINGS | {"B": "Shirt", "C": "Shirt"}
    rules = "--only", "Variant Inventory Qty>0", "--shelves", "vendor"
    assert list_for(run("recommend", "orders-a.csv", "--catalogue", SHOPIFY, *rules)) == only("CDE")
    assert {row["shelf"] for row in table(run, "shelves") if row["item"] == "C"} == {"Alder"}


def test_a_shelf_has_all_spellings_under_the_commonest(run):
    run(
        "recommend",
        "orders-a.csv",
        "--catalogue",
        catalogue("aisle", "x", "tea", "TEA", "tea", "x"),
        "--shelves",
        "aisle",
    )
    assert [row["item"] for row in table(run, "shelves") if (row["user"], row["shelf"]) == (1, "tea")] == list("BCD")


def test_the_id_is_not_a_column_that_matches_by_chance_and_two_that_match_are_refused(run):
    orders = "user,item\n1,1\n2,1\n2,2\n2,3\n"
    run("recommend", orders, "--catalogue", "stock,id,name\n3,1,Ale\n2,2,Bun\n1,4,Cod\n")
    assert titles(run) == {1: "Ale", 2: "Bun", 3: "", 4: "Cod"}
    assert "No column" in run.refused("recommend", orders, "--catalogue", "sku,stock\nx,1\ny,2\nz,2\n")
    both = "ID,SKU,Name\n1,3,Ale\n2,1,Bun\n3,2,Cod\n"
    assert "'SKU' and 'ID' both hold" in run.refused("recommend", orders, "--catalogue", both)
    run("recommend", orders, "--catalogue", both.replace("ID", "item"))
    assert titles(run)[1] == "Ale"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("sku,title\nwoo-a,Thing A\n", "No column of the catalogue holds the input's items, such as 'A'"),
        ("sku,title\n", "It has 0 rows"),
        ("Details,,Values\n" + catalogue("price", *"12345"), "a header of two rows"),
    ],
)
def test_a_catalogue_of_no_use_is_refused(run, file, cause):
    assert cause in run.refused("recommend", "orders-a.csv", "--catalogue", file)


def test_two_currencies_are_not_compared(run):
    mixed = catalogue("price", "1 USD", "2 USD", "900 JPY", "4 USD", "5 USD")
    assert "price of C '900 JPY' is not" in run.refused(
        "recommend", "orders-a.csv", "--catalogue", mixed, "--only", "price>3"
    )


def test_each_file_has_its_own_encoding_delimiter_and_times(run):
    files = "recommend", "encoding-a.orders.csv", "--catalogue", "encoding-a.csv"
    assert "--encoding cp1252" in run.refused(*files)
    assert list_for(run(*files, "--encoding", "cp1252", "--delimiter", ","), "zoé") == PLAIN
    assert titles(run)["A"] == "Crème A"
    files = "recommend", lines("user,item,time", "{u},{i},170000000{n}"), "--only", "ends>2026-06-01", "--catalogue"
    ends = catalogue("ends", *["01/02/2026"] * 3, *["01/07/2026"] * 2)
    assert "--time-format '%d/%m/%Y'" in run.refused(*files, ends)
    assert list_for(run(*files, ends, "--time-format", "%d/%m/%Y")) == only("DE")


def events(user, items):
    first = {"event_name": "page_view", "event_timestamp": 1772359200000000, "user_pseudo_id": user, "items": []}
    entries = [{"item_id": item, "item_name": f"Thing {item}", "quantity": 1} for item in items]
    return [first, first | {"event_name": "purchase", "items": entries, "params": [{"key": "page", "value": "x"}]}]


GA4 = [event for user, items in ORDERS.items() for event in reversed(events(user, items))]


def cells(header, write):
    return f"{header}\n" + "".join(f'{user},"{write(items)}"\n' for user, items in ORDERS.items())


@pytest.mark.parametrize(
    "file",
    [
        "list-cell-a.csv",
        cells("user,item", " ".join),
        cells("user,skus", lambda items: str(list(items))),
        cells("user_pseudo_id,Items", "; ".join),
        "nested-items-a.jsonl",
        "".join(json.dumps(events(user, items)[1]) + "\n" for user, items in ORDERS.items()),
        lines("app_id,user_id,domain_userid,ti_sku,ti_name", "shop,NULL,{u},{i},Thing {i}"),
        lines("Email,Lineitem name,Lineitem sku,Billing Name", "{u},{i},,Ann {u}"),
        "".join(json.dumps(event) + "\n" for event in GA4),
        pa.Table.from_pylist(GA4),
        json.dumps([{"customer": {"id": user}, "skus": list(items)} for user, items in ORDERS.items()], indent=2),
        lines("user,item,created_at", "{u},{i},2026-03-01 10:00:0{n}.5 +0000 UTC"),
        lines("user,item,created_at", "{u},{i},2026-03-01 10:00:00 -0700 PDT"),
        lines("Customer ID,Email,SKU,Rating,Date", ",{u},{i},,"),
        lines("order,status,customer,dish,kind", "{u}0,done,{u},{i},food"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_orders(run, file):
    assert list_for(run("recommend", file)) == PLAIN


def test_the_other_keys_of_an_arrays_entry_stay_with_its_item(run):
    rows = [{"user": user, "lines": [{"sku": item, "n": int(item != "C")} for item in ORDERS[user]]} for user in ORDERS]
    for file in (pa.Table.from_pylist(rows), "".join(json.dumps(row) + "\n" for row in rows)):
        assert list_for(run("recommend", file, "--where", "lines.n>0")) == only("BDE")


def test_titles_with_commas_are_no_lists_and_a_doubt_is_asked_about(run):
    films = 'user,movies\n1,Up\n2,Up\n2,Heat\n2,"Matrix, The"\n'
    assert list_for(run("recommend", films)) == '[Heat:1.0,"Matrix, The":1.0]'
    paths = "user,item\n1,7\n2,7\n2,7|8\n2,7|8|9\n"
    assert list_for(run("recommend", paths)) == "[8:1.0,9:1.0]"
    assert list_for(run("recommend", paths, "--id-type", "string")) == "[7|8:1.0,7|8|9:1.0]"
    doubtful = 'user,item\n1,Tea\n2,Tea\n2,"Shirt, blue"\n3,"Shirt, red, XL"\n'
    counted = cells("user,products", lambda items: ", ".join(f"{n} x {item}" for n, item in enumerate(items, 1)))
    assert "several items a cell" in run.refused("recommend", counted)
    assert "several items a cell" in run.refused("recommend", doubtful)
    assert list_for(run("recommend", doubtful, *run.remedies()[0])) == '["Shirt, blue":1.0]'


def test_an_empty_column_is_no_basket_and_an_orders_name_is(run):
    run("recommend", "empty-basket-a.csv")
    pair = next(row for row in table(run, "bought_together") if row["item"] == "A")
    assert (pair["neighbour"], pair["baskets"], round(pair["lift"], 2)) == ("B", 6, 3.33)


def test_a_column_that_is_first_filled_far_down_has_its_role(run):
    run("recommend", "user,item,order_id\n" + "".join(f"{n},{n % 7},\n" for n in range(300)) + "1,2,9\n")
    assert "basket = 'order_id'" in run.said


@pytest.mark.parametrize("guest", ["0", "0.0", "-1", "NULL", "guest"])
def test_guests_are_not_one_user(run, guest):
    text = Path(__file__).with_name("files").joinpath("guest-zero-a.csv").read_text()
    assert list_for(run("recommend", text.replace(",0,", f",{guest},")), "7") == "[E:1.0]"
    assert "4 rows of guests" in run.said


def test_user_0_is_real_unless_it_has_far_the_most_orders(run):
    real = "order_id,customer_id,sku\n1,0,A\n2,7,A\n3,0,B\n"
    assert list_for(run("recommend", real), "7") == "[B:1.0]"
    assert run("recommend", real + "".join(f"{n},0,C\n" for n in range(4, 20)) + "30,8,A\n30,8,E\n") == "7\t[E:1.0]\n"


def test_the_address_is_the_user_and_a_lines_number_no_item(run):
    assert list_for(run("recommend", "remedy-a.csv"), "c1@example.com") == PLAIN
    orders = lines("Order Number,Who,Town,Email (Billing),SKU", "10{u},NULL,T{u},c{u}@example.com,{i}")
    assert "Who" not in run.refused("recommend", orders).split("Say which")[1]
    assert list_for(run("recommend", orders, *run.remedies()[0]), "c1@example.com") == PLAIN


def test_a_row_number_is_no_user(run):
    assert "only counts the rows" in run.refused("recommend", "row-number-a.tsv")
    assert list_for(run("recommend", "row-number-a.tsv", *run.remedies()[0]), "U1") == "[NB:4.0,NC:3.0,ND:2.0,NE:1.0]"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("line-columns-a.csv", "has items in several columns"),
        ("customer_id,sku,sku2\n1,A,\n2,A,B\n3,B,A\n", "has items in several columns"),
        (cells("user,items", lambda items: json.dumps([{"sku": i} for i in items]).replace('"', '""')), "JSON inside"),
        (lines("user,item\nCustomer,Product", "{u},{i}"), "a header of two rows"),
        (lines("Who,,When\nkunde,artikel,datum", "{u},{i},2026-03-0{n}"), "a header of two rows"),
        (lines("type,userId,order_total", "track,{u},{n}"), "no column looks like the item"),
        ('[{"user": 1, "item": 2},\n{"user": 1, "it', "entry 2: not a whole JSON value"),
    ],
    ids=lambda value: value[:24],
)
def test_refused_with_its_cause_and_no_made_up_remedy(run, file, cause):
    assert cause in run.refused("recommend", file)
    assert not run.remedies()


@pytest.mark.parametrize("early", ["", ', "user_id": null'], ids=["absent", "null"])
def test_a_key_that_first_appears_far_down_is_read(run, early):
    visits = f'{{"anonymous_id": "v\\"user_id\\": 1", "sku": "A"{early}}}\n' * 3000
    late = "".join(f'{{"sku": "{i}", "user_id": {user}}}\n' for user, items in ORDERS.items() for i in items)
    assert list_for(run("recommend", visits + '{"user_id": 1, \n' + late, "--max-bad-rows", 1)) == PLAIN
    things = "".join(f'{{"sku": "x{n}", "about": {{"title": "X"}}}}\n' for n in range(3000))
    hidden = '{"sku": "C", "about": {"title": "C", "flags": [{"adult": true}]}}\n'
    shown = run("recommend", "orders-a.csv", "--catalogue", things + hidden, "--only", "about.flags.adult=true")
    assert list_for(shown) == only("C")


def test_a_feeds_rows_are_its_products(run):
    shipping = "<g:shipping><g:price>1 EUR</g:price></g:shipping>" * 3
    entries = [f"<entry><g:id>{i}</g:id><title><![CDATA[Thing {i}]]></title>{shipping}</entry>\n" for i in THINGS]
    entries[-1] = entries[-1].replace("<title>", "<g:adult>yes</g:adult><title>")
    feed = f'<feed xmlns:g="g"><title>Shop</title><link href="a"/><link href="b"/>{"".join(entries)}</feed>'
    rules = "--only", "adult=yes", "--only", "shipping.price<2"
    assert list_for(run("recommend", "orders-a.csv", "--catalogue", feed, *rules)) == only("E")
    assert titles(run) == THINGS


@pytest.mark.parametrize(
    ("shown_as", "item"), [("00000", "00010"), ('"A-"00\\-0', "A-01-0"), ("0.00", "10"), ("0", "10")]
)
def test_a_workbooks_id_is_as_it_is_shown(run, shown_as, item):
    book = as_workbook({"B4": shown_as}, Rows=[("user", "item"), (1, 7), (2, 7), (2, 10)])
    assert run("recommend", book) == f"1\t[{item}:1.0]\n"


def test_the_value_of_a_rating_event_is_its_rating_and_another_events_is_not(run):
    assert list_for(run("recommend", "event-value-a.csv")) == "[B:20.0,C:15.0,D:10.0,E:5.0]"
    rows = "1,A,rate,4\n2,A,click,\n2,B,purchase,99.5\n3,B,purchase,80\n"
    file, events = "user,item,event,value\n" + rows, ("--events", "rate,click,purchase,view")
    assert run("recommend", file, *events) == "1\t[B:4.0]\n3\t[A:1.0]\n"
    assert run("recommend", file.replace("rate", "view"), *events) == "1\t[B:1.0]\n3\t[A:1.0]\n"


def test_a_large_catalogue_comes_in_small_blocks_wherever_an_items_rows_lie(tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.formats.text.lines._CHUNK_BYTES", 100)
    monkeypatch.setattr("nearkin.formats.catalogues.catalogue._BLOCK_BYTES", 4000)
    products = (f"p{n},Thing {n},V{n % 3},s{n}a,1\np{n},,,s{n}b,2\n" for n in range(50))
    restocked = (f"q{n},Other,V{n % 3},s{n}b,3\n" for n in reversed(range(50)))
    (tmp_path / "items").write_text("".join(["handle,title,vendor,sku,stock\n", *products, *restocked]))
    read = Catalogue([table_of(tmp_path / "items")])
    blocks = [[column.to_pylist() for column in block] for block in read.blocks(["title", "vendor", "stock"])]
    assert len(blocks) > 5
    assert read.ids.to_pylist() == [f"s{n}{size}" for n in range(50) for size in "ab"]
    expected = [(f"Thing {n}", f"V{n % 3}", stock) for n in range(50) for stock in ("1", "2|3")]
    assert [row for block in blocks for row in zip(*block, strict=True)] == expected


def test_a_json_array_may_be_cut_anywhere_as_it_is_read():
    entries = [{"id": n, "title": "é], {" * (n % 4)} for n in range(40)]
    text = json.dumps({"products": entries}, indent=1, ensure_ascii=False).encode()
    for longest in range(90, 120):
        assert list(map(json.loads, b"".join(array_lines("f", io.BytesIO(text), longest)).splitlines())) == entries
