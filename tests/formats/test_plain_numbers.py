import numpy as np
import pyarrow as pa
import pytest

from nearkin.formats.text.plain_numbers import parse_plain

TYPES = {0: pa.int64(), 2: pa.float64()}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_numbers_are_those_that_python_reads(line_end):
    random = np.random.default_rng(0)
    ids = [0, 10**18 - 1, *(random.integers(10 ** random.integers(1, 19, 998))).tolist()]
    digits = [f"{value:015d}"[: random.integers(1, 16)] for value in random.integers(10**15, size=1000)]
    ratings = [f"{text[:at]}.{text[at:]}".rstrip(".") for text in digits for at in [random.integers(1, 16)]]
    text = "".join(f"{one}\t07\t{rating}{line_end}" for one, rating in zip(ids, ratings, strict=True))
    columns = parse_plain(text.encode(), "\t", 3, TYPES)
    assert {at: column.to_pylist() for at, column in columns.items()} == {0: ids, 2: [*map(float, ratings)]}


@pytest.mark.parametrize(
    "row",
    [
        *(f"{one},2,3\n" for one in ("07", "-1", "+1", "1.0", " 1", '"1"', "", "0x7", "1" * 19)),
        *(f"1,2,{one}\n" for one in ("", "1e3", "1.2.3", ".", "0." + "3" * 15, "3 ", "3,4", "3\r1,2,3")),
        *("1,2\n", "\n", "1,2,3", "1;2;3\n"),
    ],
)
def test_anything_else_is_left_to_the_general_parser(row):
    assert parse_plain(f"1000,2000,3\n{row}".encode(), ",", 3, TYPES) is None
