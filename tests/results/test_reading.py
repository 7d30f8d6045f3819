"""A reader sees one result whole, writes nothing, and waits for nobody."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from nearkin.errors import NearkinError
from nearkin.items.contents import CONTENTS
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.rollback import roll_back, undo_rollback
from nearkin.storage import locate
from tests.items.reference import write_rows
from tests.runs.outputs import DAYS, at_step, chain

pytest_plugins = ["tests.buckets"]


@pytest.fixture(params=["folder", "bucket"])
def folder(request, tmp_path):
    return locate(str(tmp_path / "out")) if request.param == "folder" else request.getfixturevalue("bucket")


@pytest.fixture
def publish(nearkin, tmp_path, folder):
    """Every number gives parts of the same names and sizes, with other rows."""

    def run(number, *options):
        file = write_rows(tmp_path / "in.csv", chain(30, 100 * number), ("user", "item"))
        nearkin("recommend", file, "--output", folder, "--partitions", 3, *options)
        return tables(Result.open(folder))

    return run


def tables(result):
    return [result.read(name).to_pydict() for name in ("recommendations", "similar_items")]


def test_a_result_that_is_replaced_while_it_is_read_goes_on_or_says_so(publish, folder):
    first = publish(1)
    result = Result.open(folder)
    batches = result.batches("recommendations")
    items = next(batches)["item"].to_pylist()
    assert len(items) < len(first[0]["item"])
    assert publish(2) != first
    assert items + [item for batch in batches for item in batch["item"].to_pylist()] == first[0]["item"]
    publish(3, "--keep-replaced", 0)
    with pytest.raises(NearkinError, match="replaced while it was being read"):
        tables(result)


@pytest.mark.parametrize("days", [[], DAYS[:2]], ids=["undated", "dated"])
def test_at_every_step_of_a_swap_whose_writer_holds_the_lease(publish, folder, monkeypatch, days):
    both = [publish(number, *(["--day", days[number]] if days else [])) for number in (0, 1)]
    opened_before, seen = Result.open(folder), []

    def read():
        assert tables(opened_before) == both[1]
        seen.append(both.index(tables(Result.open(folder))))

    at_step(monkeypatch, 0, read)
    roll_back(Output(folder), CONTENTS)
    assert seen == sorted(seen, reverse=True)
    assert {*seen} == {0, 1}


def test_beside_a_writer_that_swaps_to_and_fro(publish, folder):
    both, done = [publish(1), publish(2)], Event()

    def read():
        seen = set()
        while not done.is_set():
            seen.add(both.index(tables(Result.open(folder))))
        return seen

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            for command in [roll_back, undo_rollback] * (5 if Output(folder).index() else 20):
                command(Output(folder), CONTENTS)
        finally:
            done.set()
        assert reader.result()
