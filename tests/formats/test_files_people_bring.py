"""The layouts of public data sets and exports give the right lists, or a refusal whose remedy does."""

import re

import pytest

from tests.formats.expected import CHAIN, ONES, RATED, pairs


@pytest.mark.parametrize(
    ("file", "options", "shown", "said"),
    [
        ("wrong-item-a.csv", "", ONES, "time = 'InvoiceDate', basket = 'InvoiceNo'; every rating is 1; left out: 'Qu"),
        ("wrong-item-c.csv", "", RATED, "left out: 'Unnamed: 0'"),
        ("wrong-item-d.csv", "", re.sub(r"(\d)\t", r"c\1@example.com\t", ONES), "sku"),
        ("lost-rating-a.inter", "", RATED, "time = 'timestamp:float'"),
        ("lost-rating-b.csv", "", RATED, "rating = 'Book-Rating'"),
        ("lost-time-a.csv", "", ONES, "time = 't_dat'"),
        ("null-user-a.csv", "", "2\t[72:1.0]\n", "3 rows of guests"),
        ("float-id-a.csv", "", "501\t[c:1.0]\n502\t[b:1.0]\n", ""),
        ("float-id-a.csv", "--drop-users float-id-a.drop.txt --keep-owned", "502\t[a:2.0,c:2.0]\n", ""),
        ("headerless-a.csv", "--columns user=2,item=3,time=4", ONES, "left out: column 1"),
        ("jsonl-a.jsonl", "", ONES, ""),
        ("compact-time-a.csv", "--half-life 30", "1\t[d:1.0,c:0.5]\n2\t[d:1.0,b:0.25]\n3\t[c:0.5,b:0.25]\n", ""),
        ("future-time-a.csv", "--half-life 7 --max-bad-rows 1", "1\t[c:1.0]\n2\t[b:0.5]\n", "1 bad row"),
        ("spaces-a.txt", "", RATED, ""),
        ("spaces-e.txt", "", ONES, ""),
        ("late-date-a.csv", "", "2\t[72:1.0]\n", ""),
        ("late-date-a.csv", "--day 2024-03-14 --window-days 2", "2\t[72:1.0]\n", "from 3 ratings"),
        ("date-and-time-a.csv", "", ONES, "time = 'date', time of day = 'time'"),
        ("guest-rows-a.csv", "", "2\t[72:1.0]\n", "2 rows of guests"),
        ("guest-rows-b.csv", "--max-bad-rows 1", "1\t[73:4.0]\n", ""),
    ],
    ids=lambda value: value[:20],
)
def test_read(run, file, options, shown, said):
    assert run("recommend", file, *options.split()) == shown
    assert said in run.said


@pytest.mark.parametrize(
    ("file", "cause", "remedy", "shown"),
    [
        ("wrong-item-e.csv", "the item could be 'store' or 'dish'", "user=customer_id,item=dish", ONES),
        ("headerless-a.csv", "column 1 doesn't look like users", "user=2,item=3,time=4,event=1", ONES),
        ("headerless-c.dat", "column 2", "user=1,time=2,item=3", ONES.replace("7", "30000007")),
        ("headerless-d.csv", "column 3", "user=1,item=2,rating=4,event=3", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refused_with_remedies_that_work(run, file, cause, remedy, shown):
    assert cause in run.refused("recommend", file)
    assert "--decimal" not in run.said
    weights = ["--events", "read,like"] * (file == "headerless-a.csv")
    results = {options[1]: run("recommend", file, *options, *weights) for options in run.remedies()}
    assert results[remedy] == (shown or RATED.replace("7", '"Game 7').replace(":", '":'))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("recommend wide-a.csv", "looks like a matrix"),
        ("recommend future-time-a.csv --half-life 7", "line 6: the time '2099-01-01' is in the future"),
        ("recommend guest-rows-b.csv", "--max-bad-rows"),
        ("distances empty-profiles-a.csv", "is empty"),
    ],
)
def test_refused(run, arguments, cause):
    assert cause in run.refused(*arguments.split())


@pytest.mark.parametrize(
    ("file", "suggested"),
    [
        ("wrong-link-a.csv", CHAIN),
        ("wrong-link-c.csv", [["ana", "cy"], ["bo", "di"], ["cy", "ana"], ["di", "bo"]]),
        ("spaces-b.txt", CHAIN),
        ("spaces-d.mtx", CHAIN),
        ("signed-links-a.csv", [["1", "4"], ["4", "1"]]),
    ],
)
def test_links(run, file, suggested):
    assert pairs(run("friends", "--links", file)) == suggested
    assert f"of {3 if 'signed' in file else 4} users" in run.said


@pytest.mark.parametrize("file", ["profile-id-a.csv", "profile-id-c.csv"])
def test_profiles(run, file):
    assert run("distances", file) == "5.0\t17\t9001\n45.0\t17\t9002\n50.0\t9001\t9002\n"
