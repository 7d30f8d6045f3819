"""A shop's nights, with a fault planted in the last."""

from datetime import date, timedelta

import numpy as np
import pytest

from tests.items.reference import write_rows
from tests.runs.outputs import manifest_of, write_day

ROWS = 400


def day(number):
    return str(date(2026, 1, 1) + timedelta(number))


def orders(number, rows=ROWS):
    """600 users and 150 items, whose ids are integers from 0."""
    random = np.random.default_rng(number)
    users = random.integers(600, size=rows)
    return list(zip(users.tolist(), ((users + random.integers(8, size=rows)) % 150).tolist(), strict=True))


class Shop:
    """Six days of input, of which the last two have results."""

    def __init__(self, nearkin, folder):
        self.nearkin, self.folder = nearkin, folder
        self.stock(150)
        for number in range(6):
            write_day(folder / "in", day(number), orders(number))
        assert self.flags(4) == self.flags(5) == ""

    def stock(self, listed, in_stock=150, first=0):
        rows = [(first + item, f"Thing {item}", int(item < in_stock)) for item in range(listed)]
        write_rows(self.folder / "catalogue.csv", rows, ("item", "title", "stock"))

    def command(self, number, rows, *options):
        source = write_day(self.folder / "in", day(number), orders(number) if rows is None else rows)
        rules = "--catalogue", self.folder / "catalogue.csv", "--only", "stock>0", "--max-prefs", 100
        days = "--day", day(number), "--window-days", 5
        return "recommend", source, "--output", self.folder / "out", *rules, *days, *options

    def flags(self, number, rows=None, *options):
        self.nearkin(*self.command(number, rows, *options))
        return " ".join(manifest_of(self.folder / "out", day(number))["flags"])

    def refusal(self, number, rows=None, *options):
        return self.nearkin.refuses(*self.command(number, rows, *options))


@pytest.fixture
def shop(nearkin, tmp_path):
    return Shop(nearkin, tmp_path)


def renamed(rows, users=0, items=0):
    return [(user + users, item + items) for user, item in rows]


def test_a_bad_catalogue_is_refused_and_one_forced_night_lets_a_smaller_range_pass(shop):
    shop.stock(3)
    assert "3 rows of catalogue, and a usual one from 150" in shop.refusal(6, None, "--top", 5)
    shop.stock(150, in_stock=3)
    assert "items on some list is 3, and usually 150" in shop.refusal(6)
    shop.stock(150, first=5000)
    assert "No column of the catalogue holds the input's items" in shop.refusal(6)
    shop.stock(150, first=135)
    assert "10% of the input's items are in the catalogue, and usually 100%" in shop.refusal(6)
    shop.stock(70)
    assert "published by force" in shop.flags(6, None, "--force")
    assert shop.flags(7) == ""


def test_a_newest_day_with_strange_ids_is_refused(shop):
    rows = orders(6)
    assert "0% of the rows of input have a known item id, and usually 100%" in shop.refusal(6, renamed(rows, items=900))
    assert "known user id" in shop.refusal(6, [(1000 + row, item) for row, (_, item) in enumerate(rows)])
    assert "are the columns swapped?" in shop.refusal(6, [row[::-1] for row in rows])
    # A campaign's new customers leave as many old ones as ever.
    assert "has 8,400 rows" in shop.flags(6, rows + [(1000 + row, row % 150) for row in range(8000)])


def test_a_refused_day_vouches_for_no_id_and_a_forced_one_does(shop):
    for number in (6, 7):
        assert "On " + day(number) + ", 0%" in shop.refusal(number, renamed(orders(number), users=1000))
    shop.flags(7, renamed(orders(7), users=1000), "--force")
    assert shop.flags(8, renamed(orders(8), users=1000)) == ""


def test_a_good_night_says_that_it_holds_a_refused_days_rows(shop):
    shop.refusal(6, renamed(orders(6), users=1000))
    assert f"400 rows of input before {day(7)}, whose ids weren't judged" in shop.flags(7)


def test_new_ids_throughout_are_refused_even_by_hand_but_other_input_is_only_flagged(nearkin, tmp_path):
    def run(rows, name="in.csv"):
        return (
            "recommend",
            write_rows(tmp_path / name, rows, ("user", "item")),
            "--output",
            tmp_path / "out",
            "--fallback",
        )

    rows = orders(0, 2000)
    nearkin(*run(rows))
    assert "0% of their item ids in common" in nearkin.refuses(*run(renamed(rows, items=900)))
    assert "0% of their user ids in common" in nearkin.refuses(*run(renamed(rows, users=900)), "--top", 3)
    strangers = [(row, item) for row, (_, item) in enumerate(rows)]
    assert "items on some list is 11, and usually 150" in nearkin.refuses(*run(strangers))
    assert "would be refused" in nearkin(*run(renamed(rows, users=900), "other.csv")).err


def test_ids_of_another_type_need_one_forced_night(shop):
    def lettered(number):
        return [(f"C{user}", item) for user, item in orders(number)]

    assert "--id-type" in shop.refusal(6, lettered(6))
    shop.flags(6, lettered(6), "--force")
    assert shop.flags(7, lettered(7)) == ""


def test_a_day_of_odd_size_is_flagged(shop):
    assert shop.flags(6, orders(6, 5)) == f"{day(6)} has 5 rows of input, and a usual day has 400."
    assert shop.flags(6, orders(6, 1200)) == f"{day(6)} has 1,200 rows of input, and a usual day has 400."
    assert "Was a file delivered twice?" in shop.flags(6, orders(6, 300) * 2)


def test_days_are_told_by_a_column_of_times_too_and_a_closed_weekday_is_usual(nearkin, tmp_path):
    open_days = [number for number in range(16) if number % 7 != 1]
    rows = [(*row, f"{day(number)} 12:00:00") for number in open_days for row in orders(number)]
    rows += [(user + 1000, item, f"{day(16)} 00:00:00") for user, item in orders(16)]
    file = write_rows(tmp_path / "in.csv", rows, ("user", "item", "time"))
    run = ["recommend", file, "--output", tmp_path / "out", "--window-days", 7, "--day"]
    assert "Flagged" not in nearkin(*run, day(14)).err + nearkin(*run, day(15)).err
    assert "0% of the rows of input have a known user id" in nearkin.refuses(*run, day(16))


@pytest.mark.parametrize("users", [1, 5000])
def test_a_bots_day_never_becomes_the_standard(shop, users):
    bot = [(1000 + row % users, row * 7 % 149) for row in range(10_000)]
    assert "has 10,400 rows" in shop.flags(6, orders(6) + bot)
    assert [shop.flags(number) for number in range(7, 12)] == [""] * 5
    for number in (8, 9, 10):
        write_day(shop.folder / "in", day(number), [])
    assert "a usual one from 2,000" in shop.refusal(12)


def test_a_shorter_window_is_judged_in_proportion(shop):
    assert "a usual one from 400" in shop.refusal(6, orders(6, 150), "--window-days", 1)
    assert "only the input was judged" in shop.flags(6, None, "--window-days", 1)


def test_what_is_usual_outlives_the_results_themselves(nearkin, tmp_path):
    def run(number, rows):
        file = write_rows(tmp_path / "in.csv", orders(0, rows), ("user", "item"))
        return "recommend", file, "--output", tmp_path / "out", "--day", day(number), "--keep-results-days", 1

    for number, rows in enumerate([1000, 1001, 9000, 1002]):
        nearkin(*run(number, rows))
    assert "a usual one from 1,002" in nearkin.refuses(*run(4, 400))


def test_a_lost_list_of_erased_users_is_refused(shop):
    shop.nearkin("erase", shop.folder / "out", "--users", write_rows(shop.folder / "gone.txt", [[orders(5)[0][0]]]))
    assert shop.flags(6) == ""
    (shop.folder / "out/_erased").unlink()
    assert "_erased is gone" in shop.refusal(7)
