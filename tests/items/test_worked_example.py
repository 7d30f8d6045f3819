import json

import pyarrow.parquet as pq
import pytest

FIVE_LINES = (
    "1\t[104:33.5,106:18.0,105:15.5,107:5.0]\n"
    "2\t[106:20.5,105:15.5,107:4.0]\n"
    "3\t[103:26.5,102:20.0,106:17.5]\n"
    "4\t[102:37.0,105:26.0,107:9.5]\n"
    "5\t[107:11.5]\n"
)


@pytest.fixture(scope="module")
def result(nearkin, worked_example, tmp_path_factory):
    output = tmp_path_factory.mktemp("worked") / "out"
    run = nearkin("recommend", worked_example, "--output", output, "--partitions", 2)
    assert run.out == ""
    assert "14 recommendations for 5 of 5 users, from 21 ratings of 7 items." in run.err
    return output


def test_the_five_lines(nearkin, result):
    assert nearkin("show", result).out == FIVE_LINES


def test_the_join_record(nearkin, result):
    assert nearkin("show", result, "--stage", "join").out.splitlines()[0] == (
        "101\t{column:{101:5,102:3,103:4,104:4,105:2,106:2,107:1},users:[1,2,3,4,5],ratings:[5.0,2.0,2.5,5.0,4.0]}"
    )


def test_the_combined_vectors(nearkin, result):
    assert nearkin("show", result, "--stage", "partial_multiply", "--limit", 2).out == (
        "1\t{101:44.0,102:31.5,103:39.0,104:33.5,105:15.5,106:18.0,107:5.0}\n"
        "2\t{101:45.5,102:32.5,103:41.5,104:36.0,105:15.5,106:20.5,107:4.0}\n"
    )


@pytest.mark.parametrize(
    ("stage", "last"),
    [
        ("read_ratings", {"key": 5, "value": {"106": 4.0}}),
        ("item_index", {"key": 107, "value": 6}),
        ("user_vectors", {"key": 5, "value": {"101": 4, "102": 3, "103": 2, "104": 4, "105": 3.5, "106": 4}}),
        ("cooccurrence", {"key": 107, "value": {"101": 1, "104": 1, "105": 1, "107": 1}}),
        ("wrap_columns", {"key": 107, "value": {"column": {"101": 1, "104": 1, "105": 1, "107": 1}}}),
        ("split_preferences", {"key": 107, "value": {"users": [3], "ratings": [5.0]}}),
    ],
)
def test_other_stages_records(nearkin, result, stage, last):
    assert json.loads(nearkin("show", result, "--stage", stage, "--format", "json").out.splitlines()[-1]) == last


def test_counters(nearkin, result):
    counters = json.loads(nearkin("show", result, "--counters").out)
    assert counters["user_vectors"].items() >= {"USERS": 5, "RATINGS": 21, "REPEATS": 0}.items()
    assert counters["partial_multiply"].items() >= {"RECOMMENDATIONS": 14, "USERS_WITHOUT_LIST": 0}.items()


def test_one_user_or_item_in_each_format(nearkin, result):
    assert nearkin("show", result, "--user", 5).out == "5\t[107:11.5]\n"
    assert nearkin("show", result, "--user", 5, "--format", "csv").out == "user,rank,item,score\n5,1,107,11.5\n"
    row = json.loads(nearkin("show", result, "--user", 5, "--format", "json").out)
    assert row == {"user": 5, "rank": 1, "item": 107, "score": 11.5}
    assert nearkin("show", result, "--item", 107).out == "107\t[101:1.0,104:1.0,105:1.0]\n"
    assert nearkin("show", result, "--stage", "user_vectors", "--user", 1).out == "1\t{101:5.0,102:3.0,103:2.5}\n"


@pytest.mark.parametrize("user", ["6", "05", "five", "9" * 30])
def test_an_unknown_user_gets_a_message(nearkin, result, user):
    shown = nearkin("show", result, "--user", user)
    assert shown.out.startswith(f"{user}\t[101:0.0,")
    assert shown.err == f"The result doesn't know the user {user!r}, who is served these popular items.\n"


def test_unknown_names_list_the_known(nearkin, result):
    assert "partial_multiply" in nearkin.refuses("show", result, "--stage", "multiply")
    assert "similar_items" in nearkin.refuses("show", result, "--table", "things")


def test_the_tables_are_plain_parquet(result):
    columns = {name: pq.read_table(result / name).schema for name in ("recommendations", "similar_items")}
    assert columns["recommendations"].names == ["user", "rank", "item", "score"]
    assert columns["similar_items"].names == ["item", "rank", "neighbour", "similarity"]
    assert [str(kind) for kind in columns["recommendations"].types] == ["int64", "int32", "int64", "double"]
