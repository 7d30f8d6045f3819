"""A column's role comes from its name and its values together. These need no run, so there can be many."""

import gzip
import re
import shlex

import pytest

from nearkin.contract.inputs import InputFile, Notation
from nearkin.errors import InputError
from nearkin.formats.columns.opening import open_ratings
from nearkin.formats.columns.profiles import open_profiles
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.columns.roles import INTERESTS, LINKS, RATINGS
from nearkin.formats.sources.detect import open_table
from nearkin.ingest.events.settings import parse_roles
from nearkin.storage import locate
from tests.formats.expected import written

DAY, EPOCH = "2024-01-0{n}", "170000000{n}"


def table_of(file, **notation):
    return open_table(InputFile(locate(str(file)), file.stat().st_size, "", notation=Notation(**notation)))


def roles_in(folder, text, roles=RATINGS, chosen=None):
    """Each column's role by its first letter, or a dash."""
    (folder / "rows").write_text(text)
    (file,) = open_ratings([table_of(folder / "rows")], Choices(roles, parse_roles(chosen, *roles.words.values())))
    letters = {at: role[0] for role, at in file.positions.items()}
    return "".join(letters.get(at, "-") for at in range(file.columns.width))


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        (
            "event_time,event_type,product_id,category_id,price,user_id,user_session",
            DAY + ",view,{i},9,1.5,{u},s{u}",
            "tei--ub",
        ),
        ("timestamp,visitorid,event,itemid,transactionid", EPOCH + "000,{u},view,{i},{u}", "tueib"),
        ("reviewerID,asin,overall,unixReviewTime,reviewText", "{u},{i},{r}," + EPOCH + ",fine", "uirt-"),
        ("review_id,user_id,business_id,stars,useful,date", "r{n},{u},{i},{r},0," + DAY, "-uir-t"),
        ("Member_number,Date,itemDescription", "{u},2{n}-07-2015,milk {i}", "uti"),
        ("order_id,order_item_id,product_id,customer_id", "{u}0,{n},{i},{u}", "b-iu"),
        ("item_id,sku,customer_id", "{n},{i},{u}", "-iu"),
        ("device_id,item_id,item_name", "1{u}.34,{i},T{i}", "ui-"),
        ("order_id,product_id", "{u},{i}", "ui"),
        ("session_id,timestamp,item_id", "{u}," + EPOCH + ",{i}", "uti"),
        ("user,event", "{u},{i}", "ui"),
        ("user_id,event_id", "{u},{i}", "ui"),
        ("id,kunde,artikel,preis", "{n},{u},{i},{r}.99", "-ui-"),
        ("buchung,kunde,artikel,wann", "x{n}y,{u},{i},1{n}.01.2024", "-uit"),
        ("customer,line,dish,qty", "{u},L{n},{i},{r}", "u-i-"),
        (",0,1,2", "{n},{u},{i},{r}.5", "-ui-"),
        ("user,item,average_rating,birth_date", "{u},{i},{r}.5,199{u}-01-01", "ui--"),
        ("user,item,watch_time,seen", "{u},{i},{r}0," + DAY, "ui-t"),
        ("user,item,time,seen", "{u},{i},{r}0," + DAY, "ui-t"),
        ("user,item,date,timestamp", "{u},{i}," + DAY + "," + EPOCH, "ui-t"),
        ("user,item,what", "{u},{i},add_to_cart", "uie"),
        ("user,item,title,content", "{u},{i},T{i},nice", "ui--"),
        ("", "{u},{i}," + DAY, "uit"),
        ("", "{u} {i} {r} " + DAY + " 10:00:0{n}", "uirtc"),
        ("", "{u},{i},{r}," + EPOCH + ",note", "uirt-"),
        ("", "user{u},item{i}", "ui"),
        ("", "auth0|{u},{i},{r}", "uir"),
        ("", "auth0|{u},{i}", "ui"),
        ("", "{u}|{i}|{r},5", "uir"),
        ("", "{u}|Heat, The {i}|{r}", "uir"),
        ("", "{u},a;{i},{r}", "uir"),
        ("", "{u};a,{i};{r}", "uir"),
        ("", "Std::{u},{i},{r}", "uir"),
        ("", "{u} {i} {r},5", "uir"),
        ("", "{u} {i}\t{r}", "uir"),
        ("", "  {u}   {i}\t {r} ", "uir"),
        ("", "{u}\x01{i}\x01{r}", "uir"),
        ("", "#50{u},{i}", "ui"),
        ("# made up, for a test\n# item\tuser", "{i}\t{u}", "iu"),
        ("% a comment\nitem user", "{i} {u}", "iu"),
    ],
)
def test_roles(tmp_path, header, line, expected):
    assert roles_in(tmp_path, written(header, line)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,wer,wen\n7,1,2\n8,2,3\n", "-ui"),
        ("state,a,b\nok,1,2\nok,2,3\n", "-ui"),
        ("left_user_id,right_user_id,since\n1,2,2024-01-01\n", "uit"),
        ("SOURCE,TARGET,RATING,TIME\n1,2,-1,1700000000\n", "uirt"),
        ("user1,user2\nuser2,user3\n", "ui"),
        ("# Directed graph\n# Nodes: 3\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", "ui"),
    ],
)
def test_roles_of_links(tmp_path, text, expected):
    assert roles_in(tmp_path, text, LINKS) == expected


@pytest.mark.parametrize(
    ("text", "roles", "offered"),
    [
        (written("user,artist,song_id", "{u},a{u},{i}"), RATINGS, "u-i"),
        (written("user,item,Order Date,Ship Date", "{u},{i}," + DAY + "," + DAY), RATINGS, "uit-"),
        (written('"who, really",it\'s,x=y', "{u},{i},{r}"), RATINGS, "ui-"),
        (written("order_id,product_id,position,reordered", "{u},{i},{r},1"), RATINGS, "ui--"),
        (written("", "{u},{i},4{u},pv," + EPOCH), RATINGS, "uiret"),
        (written("", "{n},{u},{i},{r}"), RATINGS, "-uir"),
        (written("", DAY + ",{u},{i}"), INTERESTS, "tui"),
        (written("ticket,customer_id,total", "{n},{u},{r}"), RATINGS, "iu-"),
        (written("user,dish,course", "{u},{i},c{r}"), RATINGS, "ui-"),
        ("".join(f"{['web', 'app'][n % 2]},{n % 40},{n % 70}\n" for n in range(200)), RATINGS, "-ui"),
        ("1 71 72\n2 71 73\n3 72 73\n", RATINGS, "uir"),
        ("901,1,2\n902,2,3\n903,3,4\n", LINKS, "-ui"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_where_two_readings_remain_every_remedy_works(tmp_path, text, roles, offered):
    with pytest.raises(InputError, match="Its first rows are") as refusal:
        roles_in(tmp_path, text, roles)
    remedies = map(shlex.split, re.findall(r"^  (--.*)", str(refusal.value), re.MULTILINE))
    assert offered in [roles_in(tmp_path, text, roles, chosen) for _, chosen in remedies]


@pytest.mark.parametrize("header", ["user,Alder,Birch,Cedar", ",71,72,73", "userId,71,72,73", "name,a,b,c"])
def test_a_matrix_is_refused(tmp_path, header):
    with pytest.raises(InputError, match="looks like a matrix"):
        roles_in(tmp_path, f"{header}\n1,5,,0.5\n2,2,4,\n3,,3,1\n")


def test_an_item_that_first_repeats_far_down_is_still_one(tmp_path):
    rows = "".join(f"{'ab'[n % 2]},{n // 9},{n % 5000 * 7}\n" for n in range(6000))
    with pytest.raises(InputError, match="'store' or 'dish'"):
        roles_in(tmp_path, "store,customer,dish\n" + rows)


@pytest.mark.parametrize(
    ("text", "described"),
    [
        ("age,visits,customer_id\n1,2,7\n3,4,8\n", "id = customer_id; features = age, visits"),
        (",name,x,y\n0,a,1,2\n1,b,1,4\n", "id = name; features = x, y"),
        (",x,y\n0,1.5,2\n1,2.5,4\n", "id = ; features = x, y"),
        ("id,store_id,x\n1,5,0\n2,5,1\n", "id = id; features = x; left out: store_id"),
        ("1 0.5 2\n2 1.5 3\n", "id = 1; features = 2, 3 (no header)"),
    ],
)
def test_the_id_of_profiles(tmp_path, text, described):
    (tmp_path / "rows").write_text(text)
    assert open_profiles([table_of(tmp_path / "rows")], "auto", None, None, [])[0].describe() == described


def test_a_row_number_beside_an_unknown_column_of_distinct_integers_is_asked_about(run):
    text = ",kunde,x\n0,9001,1\n1,17,4\n"
    assert "the id could be 'kunde'" in run.refused("distances", text)
    assert run("distances", text, *run.remedies()[0]) == "3.0\t17\t9001\n"


def test_all_the_public_data_reads_as_it_should(shared):
    expected = {
        "amazon-beauty/train.csv.gz": {"user": 0, "item": 1, "time": 2},
        "amazon-toys/test.csv.gz": {"user": 0, "item": 1, "time": 2},
        "epinions/train.tsv.gz": {"user": 0, "item": 1},
        "gowalla/train.csv.gz": {"user": 0, "item": 1},
        "lastfm/user_artists.dat": {"user": 0, "item": 1, "rating": 2},
        "movietweetings/ratings.dat.gz": {"user": 0, "item": 1, "rating": 2, "time": 3},
    }
    for name, positions in expected.items():
        (file,) = open_ratings([table_of(shared / "data" / name)], Choices())
        rows = sum(len(batch.users) for batch in file.read(file.table.spans(1 << 40)[0], "auto", "UTC"))
        content = (shared / "data" / name).read_bytes()
        lines = (gzip.decompress(content) if name.endswith(".gz") else content).splitlines()
        assert (file.positions, rows + file.columns.header) == (positions, len(lines))
