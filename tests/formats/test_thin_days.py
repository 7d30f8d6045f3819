"""A day with few rows, or none, is read as the others are."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.expected import ONES, written

DAYS = "--day", "2024-01-02", "--ready", "exists"


def two_days(folder, first, second):
    for day, content in enumerate((first, second), 1):
        (file := folder / f"in/dt=2024-01-0{day}/part").parent.mkdir(parents=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, file)
        else:
            file.write_text(content)
    return folder / "in"


@pytest.mark.parametrize(
    "empty",
    [
        "customer,sku,ordered_at\n",
        "customer,sku,ordered_at\r\n,,\r\n",
        "sku,customer_id,note\n",
        pa.table(dict.fromkeys(["customer", "sku", "ordered_at"], pa.array([], pa.string()))),
    ],
    ids=["csv", "blank row", "other columns", "parquet"],
)
def test_a_day_with_no_rows_adds_nothing(run, tmp_path, empty):
    source = two_days(tmp_path, written("customer,sku,ordered_at", "{u},{i},2024-01-01 10:0{n}"), empty)
    assert run("recommend", source, *DAYS) == ONES


def test_a_header_of_unknown_names_is_known_from_the_other_days(run, tmp_path):
    assert run("recommend", two_days(tmp_path, written("kunde,artikel", "{u},{i}"), "kunde,artikel\n"), *DAYS) == ONES
    assert "from 7 ratings" in run.said


def test_a_day_of_one_row_has_the_roles_of_the_others(run, tmp_path):
    header = "buchung,kunde,artikel"
    source = two_days(tmp_path, written(header, "x{n}y,{u},{i}"), f"{header}\nx9y,4,74\n")
    assert run("recommend", source, *DAYS) == ONES + "4\t[72:1.0,73:1.0]\n"


def test_words_above_words_are_a_row_only_if_one_comes_again(run):
    rows = "ana,tea\nbo,tea\nbo,jam\n"
    assert run("recommend", rows) == "ana\t[jam:1.0]\n"
    assert "could be a header or a row" in run.refused("recommend", "kunde,artikel\n" + rows)
    assert run("recommend", "kunde,artikel\n" + rows, *run.remedies()[0]) == "ana\t[jam:1.0]\n"
    assert "from 3 ratings" in run.said
    run("recommend", "cy,ale\n" + rows * 100 + "bo,ale\n")
    assert "(no header)" in run.said


def test_a_day_whose_dates_read_two_ways_has_the_order_of_the_others(run, tmp_path):
    first = written("user,item,date", "{u},{i},31/12/2023 10:0{n}")
    source = two_days(tmp_path, first, "user,item,date\n4,74,02/01/2024 09:00\n")
    assert run("recommend", source, *DAYS, "--where", "date<2024-01-03") == ONES + "4\t[72:1.0,73:1.0]\n"
