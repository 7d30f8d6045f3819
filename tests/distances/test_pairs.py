import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from nearkin.app.printing import select
from nearkin.results.result import Result
from nearkin.results.selection import Selection
from nearkin.storage import locate
from nearkin.storage.local import LocalLocation
from tests.distances.reference import JAVA_FILTER, assert_same_pairs, expected_pairs, read_table, rows, write_users

RANDOM = np.random.default_rng(0)
IDS = RANDOM.permutation(2000)[:400] - 100
USERS = {
    "distinct": (IDS, RANDOM.lognormal(size=(400, 4))),
    "half are twins": (IDS, RANDOM.integers(0, 6, (400, 3)) * (RANDOM.random((400, 1)) < 0.5)),
    "text ids": ([f"u{user}" for user in IDS], RANDOM.integers(0, 4, (400, 9))),
}
SEARCHES = [
    {},
    {"max_distance": 2},
    {"max_distance": 0},
    {"nearest": 3},
    {"nearest": 5, "max_distance": 1},
    {"nearest": 999},
]


def options(search):
    return [word for name, value in search.items() for word in (f"--{name.replace('_', '-')}", value)]


@pytest.mark.parametrize("users", USERS)
@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_pairs_are_scipys_in_order_for_any_partitions(nearkin, tmp_path, users, search):
    file, expected = write_users(tmp_path / "users.csv", *USERS[users]), expected_pairs(*USERS[users], **search)
    reported = []
    for partitions in (1, 13):
        output = tmp_path / str(partitions)
        nearkin("distances", file, "--output", output, "--partitions", partitions, *options(search))
        assert_same_pairs(read_table(output), expected)
        manifest = Result.open(locate(str(output))).manifest
        reported.append((manifest.counters, manifest.stages["pairwise_distance"].reported))
    assert reported[0] == reported[1]
    counters = reported[0][0]["pairwise_distance"]
    assert (counters["MAP_COUNTER"], counters["MAP_OUT_COUNTER"], counters["REDUCE_COUNTER"]) == (
        400,
        *[len(expected)] * 2,
    )


@pytest.mark.parametrize("search", [{}, {"max_distance": 1}], ids=str)
def test_ties_at_zero_are_cut_into_parts_that_fit_a_small_memory(nearkin, tmp_path, search):
    vectors = np.random.default_rng(1).integers(0, 9, (4000, 2)) * (np.arange(4000)[:, None] % 3 == 0)
    file = write_users(tmp_path / "users.csv", range(4000), vectors)
    nearkin("distances", file, "--output", tmp_path / "out", "--memory", "64M", *options(search))
    expected = expected_pairs(range(4000), vectors, **search)
    assert_same_pairs(read_table(tmp_path / "out"), expected)
    fits_a_task = (48 << 20) // 24
    assert (expected["distance"].to_numpy() == 0).sum() > fits_a_task
    assert max(pq.read_metadata(part).num_rows for part in (tmp_path / "out/distances").iterdir()) < fits_a_task


def test_more_users_than_16_bits_can_number(nearkin, tmp_path):
    users = np.arange(65_537)
    file = write_users(tmp_path / "users.csv", users, (users**2)[:, None])
    nearkin("distances", file, "--output", tmp_path / "out", "--nearest", 1)
    assert rows(read_table(tmp_path / "out")) == [(2 * user + 1, user, user + 1) for user in range(65_536)]


def test_work_that_wont_fit_is_refused_with_its_size_and_the_ways_out(nearkin, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalLocation, "free_bytes", lambda _: 10 << 30)
    file = write_users(tmp_path / "users.csv", range(65_537), np.zeros((65_537, 1)))
    message = nearkin.refuses("distances", file, "--output", tmp_path / "out")
    assert all(part in message for part in ("2,147,516,416 pairs", "GiB", "--nearest", "--max-distance", "--where"))
    assert "2,147,516,416" in nearkin.refuses("distances", file, "--output", tmp_path / "out", "--max-distance", 1)


def test_a_search_that_would_take_too_long_is_refused(profiles):
    assert "--max-hours" in profiles.refused("1,0\n2,1\n", "--nearest", 1, "--max-hours", 1e-15)


@pytest.mark.parametrize(("one", "other"), [(20851, 20852), (1e8, 1e8 + 1)])
def test_large_features_lose_no_digit(profiles, one, other):
    assert profiles.pairs(f"1,{one}\n2,{other}\n") == [(1.0, 1, 2)]


@pytest.mark.parametrize("content", ["id,x\n1,5\n", "1,5\n1,5\n"])
def test_fewer_than_two_users_give_an_empty_table_and_a_message(profiles, content):
    assert profiles.pairs(content) == []
    assert "a pair needs two users" in profiles.said
    assert read_table(profiles.output).column_names == ["distance", "id1", "id2"]


def test_the_stack_exchange_users(nearkin, shared, tmp_path):
    file = shared / "data/stackexchange/Users.xml"
    assert "47,176,041 pairs" in nearkin("distances", file, "--output", tmp_path).err
    assert sum(pq.read_metadata(part).num_rows for part in (tmp_path / "distances").iterdir()) == 47_176_041
    nearkin("distances", file, "--output", tmp_path, *JAVA_FILTER)
    ids, *features = read_table(tmp_path, "vectors").columns
    assert len(read_table(tmp_path)) == 17_766
    assert_same_pairs(read_table(tmp_path), expected_pairs(ids.to_numpy(), np.column_stack(features)))


def test_a_dated_run_reads_that_days_snapshot(nearkin, tmp_path):
    for day in (1, 2, 3):
        (folder := tmp_path / f"in/dt=2025-01-0{day}").mkdir(parents=True)
        write_users(folder / "users.csv", [1, 2], [[0], [day]])
        (folder / "_SUCCESS").touch()
    nearkin("distances", tmp_path / "in", "--output", tmp_path / "out", "--day", "2025-01-02")
    assert rows(read_table(tmp_path / "out", "distances/dt=2025-01-02")) == [(2.0, 1, 2)]


def test_show_prints_the_nearest_pairs_a_users_pairs_and_each_stage(nearkin, profiles):
    profiles.pairs("".join(f"{user},{user * user}\n" for user in range(10)))

    def show(*options):
        return nearkin("show", profiles.output, *options).out.splitlines()

    assert (len(show()), len(show("--limit", 99)), show()[:2]) == (20, 45, ["1.0\t0\t1", "3.0\t1\t2"])
    assert show("--user", 3, "--limit", 2) == ["5.0\t2\t3", "7.0\t3\t4"]
    assert show("--user", "nobody") == show("--user", 10) == []
    assert show("--stage", "preparevectors", "--user", 3) == ["3\t[9.0]"]
    assert show("--stage", "pairwise_distance", "--user", 3)[:2] == ["9.0\t[0,3]", "8.0\t[1,3]"]
    assert json.loads("".join(show("--counters")))["pairwise_distance"]["MAP_COUNTER"] == 10


@pytest.mark.parametrize("users", USERS)
def test_a_long_look_up_reads_only_the_row_groups_that_it_needs(nearkin, tmp_path, monkeypatch, users):
    monkeypatch.setattr("nearkin.distances.by_user.MOST_PER_USER", 2)
    file = write_users(tmp_path / "users.csv", *USERS[users])
    nearkin("distances", file, "--output", tmp_path / "out", "--partitions", 40)
    result, pairs = Result.open(locate(str(tmp_path / "out"))), rows(read_table(tmp_path / "out"))
    read, real = [], pq.ParquetFile.read_row_group

    def spy(reader, *arguments):
        group = real(reader, *arguments)
        read.extend([rows(group)] if "id1" in group.column_names else [])
        return group

    monkeypatch.setattr(pq.ParquetFile, "read_row_group", spy)
    for user in list(USERS[users][0])[:8]:
        read.clear()
        found = [row for batch in select(result, Selection(user=str(user), limit=3))[1] for row in rows(batch)]
        assert found == [pair for pair in pairs if user in pair[1:]][:3]
        assert len(read) <= 4
    everything = [row for batch in select(result, Selection(user=str(user)))[1] for row in rows(batch)]
    assert everything == [pair for pair in pairs if user in pair[1:]]


@pytest.mark.parametrize("users", ["half are twins", "text ids"])
@pytest.mark.parametrize("search", SEARCHES[:-1], ids=str)
def test_a_look_up_reads_neither_the_vectors_nor_the_pairs(nearkin, tmp_path, monkeypatch, users, search):
    file = write_users(tmp_path / "users.csv", *USERS[users])
    nearkin("distances", file, "--output", tmp_path / "out", "--partitions", 3, *options(search))
    result, pairs = Result.open(locate(str(tmp_path / "out"))), rows(read_table(tmp_path / "out"))
    monkeypatch.delattr(Result, "batches")
    for user in list(USERS[users][0])[:8]:
        found = [row for batch in select(result, Selection(user=str(user), limit=50))[1] for row in rows(batch)]
        assert found == [pair for pair in pairs if user in pair[1:]][:50]


def test_a_look_up_goes_on_past_erased_users(nearkin, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.distances.by_user.MOST_PER_USER", 2)
    file = write_users(tmp_path / "users.csv", np.arange(6), np.arange(6.0)[:, None])
    nearkin("distances", file, "--output", tmp_path / "out")
    (tmp_path / "leavers").write_text("1\n2\n")
    nearkin("erase", tmp_path / "out", "--users", tmp_path / "leavers")
    assert not {1, 2} & set(read_table(tmp_path / "out", "nearest")["other"].to_pylist())
    shown = [nearkin("show", tmp_path / "out", "--user", user, "--limit", 2).out for user in (0, 3)]
    assert shown == ["3.0\t0\t3\n4.0\t0\t4\n", "1.0\t3\t4\n2.0\t3\t5\n"]
