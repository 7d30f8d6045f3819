import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.errors import InputError
from tests.friends.reference import friends_only, lists, table, write_profiles, write_rows

CHAIN = [("ann", "bo"), ("bo", "cy"), ("cy", "di")]
SUGGESTED = {"ann": ["cy"], "bo": ["di"], "cy": ["ann"], "di": ["bo"]}


@pytest.mark.parametrize(
    "text",
    [
        "ann,bo\nbo,cy\ncy,di\n",
        "ann,bo\nbo,ann\nbo,cy\ncy,bo\ncy,di\ndi,cy\ncy,di\ncy,cy\n",
        "\ufeffSource;Target\r\nann;bo\r\nbo;cy\r\n\r\ncy;di\r\n",
        "id,Friend ID,note,User ID\n1,bo,x,ann\n2,cy,y,bo\n3,di,z,cy\n",
        "user1\tuser2\nann\tbo\nbo\tcy\ncy\tdi\n",
        "ann,bo,1700000000\nbo,cy,1700000001\ncy,di,1700000002\n",
    ],
)
def test_links_as_people_save_them(befriend, tmp_path, text):
    (tmp_path / "l.csv").write_bytes(text.encode())
    output, manifest = befriend(links=tmp_path / "l.csv")
    assert friends_only(output) == SUGGESTED
    assert manifest.counters["connections"]["FRIENDSHIPS"] == 3


def test_columns_can_be_named(befriend, tmp_path):
    rows = write_rows(tmp_path / "l.csv", [(7, *pair) for pair in CHAIN], "n,who,whom")
    assert friends_only(befriend(links=rows, link_columns="user=who,friend=3")[0]) == SUGGESTED
    output, _ = befriend(interests=rows, interest_columns="user=whom,item=n")
    assert friends_only(output)["bo"] == ["cy", "di"]


@pytest.mark.parametrize("blocks", ["cy,ann\nu1,u2\nu3,u4\n", "blocker,blocked\nann,cy\n", "who,whom\nann,cy\n"])
def test_a_block_works_both_ways_and_is_never_lost_as_a_header(befriend, tmp_path, blocks):
    (tmp_path / "x.csv").write_text(blocks)
    links = write_rows(tmp_path / "l.csv", CHAIN, "a,b")
    output, _ = befriend(links=links, exclude=tmp_path / "x.csv", header="yes")
    assert friends_only(output) == {"bo": ["di"], "di": ["bo"]}


def test_text_ids_among_the_blocks_leave_the_ids_integers(befriend, tmp_path):
    links = write_rows(tmp_path / "l.csv", [(1, 2), (2, 3), (3, 4)])
    output, _ = befriend(links=links, exclude=write_rows(tmp_path / "x.csv", [(1, 3), ("2x", 4), ("x", 2**70)]))
    assert friends_only(output) == {2: [4], 4: [2]}


def test_one_text_id_makes_all_inputs_ids_text(befriend, tmp_path):
    profiles = write_profiles(tmp_path / "p.csv", [0, 0, 0, 9], [2, 10, 100, 30])
    output, _ = befriend(profiles=profiles, links=write_rows(tmp_path / "l.csv", [(30, "007")]), groups=2, top=1)
    assert friends_only(output) == {"10": ["100"], "100": ["2"], "2": ["10"], "30": ["10"]}
    assert table(output, "groups")["group"] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        (pa.int16(), [1, 2, 3]),
        (pa.int32(), [1, 2, 3]),
        (pa.uint64(), [1, 2, 2**64 - 1]),
        (pa.binary(), [b"a", b"b", b"c"]),
    ],
)
def test_parquet_ids_keep_their_type(befriend, tmp_path, kind, ids):
    pq.write_table(pa.table({"a": pa.array(ids[:2], kind), "b": pa.array(ids[1:], kind)}), tmp_path / "l.parquet")
    output, _ = befriend(links=tmp_path / "l.parquet", exclude=write_rows(tmp_path / "x.csv", [(2**40 + 1, 3)]))
    assert friends_only(output) == {ids[0]: [ids[2]], ids[2]: [ids[0]]}
    assert pq.read_table(output / "friends").schema.field("friend").type == kind


@pytest.mark.parametrize(("repeats", "weight"), [("latest", 5), ("sum", 9)])
def test_repeated_interests(befriend, tmp_path, repeats, weight):
    others = [(1, "b", 2, 10), (2, "a", 1, 10)]
    repeated = [(1, "a", 3, 20), (1, "a", 5, 20), (1, "a", 1, 10), *others]
    found, expected = (
        lists(befriend(interests=write_rows(tmp_path / "i.csv", rows, "user,item,plays,time"), repeats=repeats)[0])
        for rows in (repeated, [(1, "a", weight, 10), *others])
    )
    assert found == expected != {}


def test_a_dropped_user_is_in_no_list_and_no_mutual_friend(befriend, tmp_path):
    output, manifest = befriend(
        links=write_rows(tmp_path / "l.csv", [(1, 9), (9, 2), (3, 4), (4, 5)]),
        interests=write_rows(tmp_path / "i.csv", [(9, 1), (3, 1), (3, 9), (6, 9)]),
        drop_users=write_rows(tmp_path / "drop.txt", [(9,)]),
    )
    assert friends_only(output) == {3: [5, 6], 5: [3], 6: [3]}
    assert manifest.counters["user_index"]["USERS"] == 4


def test_a_day_has_its_window_of_interests_and_all_friendships_so_far(befriend, tmp_path):
    days = {
        "2026-01-01": {"links": [(1, 2)], "interests": [(7, 70), (8, 70)]},
        "2026-01-02": {"links": [(2, 3)], "interests": [(1, 50), (2, 50), (5, 50)]},
        "2026-01-03": {"links": [(1, 3)], "interests": [(6, 50)]},
    }
    for day, inputs in days.items():
        for name, rows in inputs.items():
            write_rows(tmp_path / name / f"dt={day}" / "part.csv", rows).with_name("_SUCCESS").touch()
    output, _ = befriend(links=tmp_path / "links", interests=tmp_path / "interests", day="2026-01-02", window_days=1)
    assert friends_only(output) == {1: [3, 5], 2: [5], 3: [1], 5: [1, 2]}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,2\n", [], "at least one of --profiles, --interests and --links"),
        ("", ["--links"], "The input has no users"),
        ("1\n2\n", ["--links"], "has one column"),
        ("1,2\n3,\n", ["--links"], "line 2: the friend is missing"),
        ("user,source,friend\n1,2,3\n", ["--links"], "--link-columns user=source,friend=friend"),
        ("1,2\n", ["--link-columns", "user=1,item=2", "--links"], "write user=A,friend=B"),
        ("1,2,3\n2,2,many\n", ["--interests"], "line 2: the weight"),
        ("1,2,1700000000\n", ["--interests"], "--interest-columns user=1,item=2,time=3"),
        ("1,2\n", ["--weights", "interests=2", "--links"], "there is no --interests"),
        ("1,2\n", ["--weights", "links=nan", "--links"], "give each weight once"),
        ("1,2\n", ["--weights", "link=1", "--links"], "write links=1"),
    ],
)
def test_refusals_name_the_cause(nearkin, tmp_path, text, options, cause):
    (tmp_path / "rows.csv").write_text(text)
    file = [tmp_path / "rows.csv"] * bool(options)
    assert cause in nearkin.refuses("friends", "--output", tmp_path / "out", *options, *file)


def test_an_evaluation_with_nothing_to_predict_is_refused(evaluate, tmp_path):
    links = write_rows(tmp_path / "l.csv", CHAIN)
    with pytest.raises(InputError, match="nothing to measure"):
        evaluate(links=links, test=links)


def test_a_block_between_ids_that_hold_bars(befriend, tmp_path):
    links = write_rows(tmp_path / "l.csv", [(f"auth0|{a}", f"auth0|{b}") for a, b in ["ac", "cb", "bd"]])
    output, _ = befriend(links=links, exclude=write_rows(tmp_path / "x.csv", [("auth0|a", "auth0|b")]))
    assert friends_only(output) == {"auth0|c": ["auth0|d"], "auth0|d": ["auth0|c"]}
    output, _ = befriend(links=links, drop_users=write_rows(tmp_path / "drop", [("auth0|a",)]))
    assert friends_only(output) == {"auth0|c": ["auth0|d"], "auth0|d": ["auth0|c"]}


@pytest.mark.parametrize("setting", ["where", "link_where"])
def test_links_are_filtered(befriend, tmp_path, setting):
    rows = [*((*pair, "accepted") for pair in CHAIN), ("ann", "cy", "pending")]
    (tmp_path / "l.csv").write_text("user,friend,status\n" + "".join(",".join(row) + "\n" for row in rows))
    assert friends_only(befriend(links=tmp_path / "l.csv", **{setting: "status=accepted"})[0]) == SUGGESTED


def ring(users, first=0):
    return [(first + user, first + (user + 1) % users) for user in range(users)]


@pytest.mark.parametrize("option", ["--links", "--follows"])
def test_days_that_each_hold_the_whole_graph_are_not_added_up_unasked(nearkin, tmp_path, option):
    for day, links in enumerate([[*ring(8), (0, 2)], ring(8)], 1):
        write_rows(tmp_path / f"links/dt=2026-03-0{day}/part.csv", links, ("user", "friend"))
    run = ["friends", "--output", tmp_path / "out", "--day", "2026-03-02", "--ready", "exists", option]
    assert f"{option} repeat 89% of the links" in nearkin.refuses(*run, tmp_path / "links")
    for source, more, is_offered in [("links/dt={day}", [], True), ("links", ["--links-add-up"], False)]:
        nearkin(*run, tmp_path / source, *more)
        assert ("0\t2\t" in nearkin("show", tmp_path / "out").out) == is_offered


def test_a_day_of_new_links_that_came_twice_stops_no_run(nearkin, tmp_path):
    for day, first in enumerate([0, 10, 10], 1):
        write_rows(tmp_path / f"links/dt=2026-03-0{day}/part.csv", ring(8, first), ("user", "friend"))
    nearkin("friends", "--links", tmp_path / "links", "--output", tmp_path / "out", "--ready", "exists")
    assert len(nearkin("show", tmp_path / "out", "--limit", 100).out.splitlines()) == 32


def test_a_block_holds_in_another_spelling_and_a_list_of_strangers_is_refused(nearkin, tmp_path):
    links = write_rows(tmp_path / "links.csv", [("Ann", "bo"), ("bo", "007"), ("bo", "cy")], ("user", "friend"))
    run = ["friends", "--links", links, "--output", tmp_path / "out", "--exclude"]
    nearkin(*run, write_rows(tmp_path / "blocks.csv", [("ann", 7)]))
    assert friends_only(tmp_path / "out")["Ann"] == ["cy"]
    assert "None of the 50 rows" in nearkin.refuses(*run, write_rows(tmp_path / "blocks.csv", ring(50, 100)))
