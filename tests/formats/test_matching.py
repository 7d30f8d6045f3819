"""One rule says which ids of the data a listed id stands for."""

from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.digests import Digests, add_digests
from nearkin.formats.matching import match_places, matches, spellings_of
from nearkin.friends.inputs import numbers_of
from nearkin.storage import locate
from tests.items.reference import write_rows

ANN, BO, CY = (UUID(f"{digit}a3e4567-e89b-12d3-a456-42661417400f") for digit in "123")
UUIDS = [str(ANN), str(ANN).upper(), ANN.hex, ANN.hex.upper(), f"{{{ANN}}}"]
SAME = [
    *((listed, pa.array([BO.bytes, ANN.bytes], kind)) for listed in UUIDS for kind in (pa.binary(16), pa.binary())),
    *((listed, pa.array([str(BO), written])) for listed in UUIDS for written in UUIDS),
    *((listed, pa.array([10, 1], kind)) for listed in ("1", "1.0", "1.00") for kind in (pa.int16(), pa.int32(), None)),
    ("1.0", pa.array([Decimal(10), Decimal(1)], pa.decimal128(20))),
    ("18446744073709551615.0", pa.array([1, 2**64 - 1], pa.uint64())),
    ("1.0", pa.array(["01", "1"])),
    ("1", pa.array(["1.5", "1.0"])),
    ("007", pa.array(["7", "007"])),
    ("ann", pa.array(["Ann", "ann"])),
]


def listed_in(file):
    return IdList([InputFile(locate(str(file)), 0, "")])


@pytest.mark.parametrize(("listed", "column"), SAME, ids=lambda value: str(getattr(value, "type", value)))
def test_every_way_of_asking_finds_the_second_id_alone(tmp_path, listed, column):
    asked = pa.array([listed, "stranger", "99999999999999999999999"])
    add_digests(locate(str(tmp_path / "digests")), asked)
    for file in (write_rows(tmp_path / "plain", [[text] for text in asked.to_pylist()]), tmp_path / "digests"):
        assert listed_in(file).holds(column).tolist() == [False, True]
    assert matches(column, asked).tolist() == [False, True]
    assert match_places(asked, column).tolist() == numbers_of(asked, column).tolist() == [1, 2**32 - 1, 2**32 - 1]
    typed, rows = spellings_of(asked, column.type)
    found = {(value, row) for value, row in zip(typed.to_pylist(), rows, strict=True) if value in column.to_pylist()}
    assert found == {(column[1].as_py(), 0)}


def test_digests_hold_no_id_and_can_be_extended(tmp_path):
    file = locate(str(tmp_path / "erased"))
    add_digests(file, pa.array(["forget-me", "7.0"]))
    add_digests(file, pa.array([7, 8]))
    assert len(Digests.read(file).lines) == 3
    assert b"forget-me" not in file.read_bytes()
    assert listed_in(file).holds(pa.array(["8", "9", "forget-me", "7"])[1:]).tolist() == [False, True, True]
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(InputError, match="damaged"):
        listed_in(file)


def test_the_format_of_digests_stays():
    assert Digests("0" * 32).with_ids(pa.array([501])).to_bytes().decode().split() == [
        *("nearkin-id-digests", "1", "0" * 32),
        "56b74bc3cb9c5c44a78a2b5c35f0751d8924748ea3814544d59354964a6922eedd36eec3",
    ]


def test_drop_users_with_dashed_uuids_against_a_uuid_column(nearkin, tmp_path):
    users = pa.array([user.bytes for user in (ANN, ANN, BO, BO, CY)], pa.binary(16)).cast(pa.uuid())
    pq.write_table(pa.table({"user": users, "item": [1, 2, 1, 3, 1]}), tmp_path / "in")
    dropped = write_rows(tmp_path / "drop", [[str(ANN).upper()]])
    assert (
        "nobody" not in nearkin("recommend", tmp_path / "in", "--output", tmp_path / "out", "--drop-users", dropped).err
    )
    assert nearkin("show", tmp_path / "out").out == f"{CY}\t[3:1.0]\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend {rows} --drop-users {ids}", "--drop-users matches nobody in the input"),
        ("distances {rows} --drop-users {ids}", "--drop-users matches nobody in the input"),
        ("friends --links {rows} --drop-users {ids}", "--drop-users matches nobody in --links"),
        ("friends --links {rows} --exclude {pairs}", "--exclude matches nobody"),
    ],
)
def test_a_list_that_matches_nobody_is_reported(nearkin, tmp_path, command, message):
    rows = write_rows(tmp_path / "rows", [(1, 2), (2, 3), (3, 4)])
    for name, listed in {"strangers": ("91", "x"), "known": ("1.0", "3.0")}.items():
        ids, pairs = write_rows(tmp_path / "ids", [listed[:1]]), write_rows(tmp_path / "pairs", [listed])
        said = nearkin(*command.format(rows=rows, ids=ids, pairs=pairs).split(), "--output", tmp_path / name).err
        assert (message in said) == (name == "strangers")


@pytest.mark.parametrize("command", ["recommend", "distances", "friends --links"])
@pytest.mark.parametrize(("written", "typed"), [("Ann", "ann"), ("007", "7"), ("7", "007")])
def test_a_dropped_id_that_is_only_like_a_users_is_refused(nearkin, tmp_path, command, written, typed):
    def run(way, users, dropped):
        rows = write_rows(tmp_path / "rows", [(user, 20 + at) for at, user in enumerate(users)], ["user", "item"])
        ids = write_rows(tmp_path / "ids", [[one] for one in dropped])
        return way(*command.split(), rows, "--drop-users", ids, "--output", tmp_path / "out", "--force")

    run(nearkin, [1, 2, 3, written], [2])
    assert f"{written!r}, like {typed!r}" in run(nearkin.refuses, [1, 2, 3, written], [2, typed])
    # Where both are users, the one that is listed is the one that is meant.
    assert "matches nobody" not in run(nearkin, [1, 2, 3, written, typed], [typed]).err
