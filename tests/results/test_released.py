"""What earlier releases stored opens whole, and their commands go on working. This test stays for good."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from nearkin import api
from tests.results.make_released import DAYS, ERASED_USER, FOLDERS, ROOT, RUNS, USER, files_with_paths, run_arguments
from tests.runs.outputs import files_naming

RESULTS = [(version, name) for version, runs in RUNS.items() for name in runs]
each_format = pytest.mark.parametrize("version", RUNS)


@pytest.fixture(autouse=True)
def restored(tmp_path, monkeypatch, version):
    monkeypatch.chdir(
        shutil.copytree(FOLDERS[version], tmp_path / "released", ignore=shutil.ignore_patterns("format-*"))
    )
    for file in files_with_paths(Path()):
        file.write_text(file.read_text().replace(ROOT, str(Path.cwd())))


def assert_reads_as_it_did(nearkin, name):
    for reading, printed in json.loads(Path("printed.json").read_text())[name].items():
        assert printed
        assert nearkin(*reading.split(), name).out == printed, reading
    nearkin("export", name, "--to", "again.csv")
    assert Path("again.csv").read_bytes() == Path(f"{name}.csv").read_bytes()


def exported(name, *columns):
    """The user's list as the release exported it."""
    with Path(f"{name}.csv").open(newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file) if row["user"] == USER]


@pytest.mark.parametrize(("version", "name"), RESULTS)
def test_it_opens_whole_and_takes_a_next_day_a_rollback_and_an_erasure(nearkin, version, name):
    manifests = [*Path(name).glob("_manifest.json"), *Path(name).glob("_manifests/*")]
    assert {json.loads(file.read_text())["format_version"] for file in manifests} == {version}
    assert_reads_as_it_did(nearkin, name)
    before = nearkin("show", name).out

    if name == "auto":
        shutil.rmtree(f"in/ratings/dt={DAYS[2]}")
    said = nearkin(*run_arguments(version, name, None if name == "auto" else DAYS[2])).err
    assert f"Against {'the last result' if name == 'auto' else DAYS[1]}: users" in said
    assert nearkin("show", name).out != before
    if name == "auto":
        shutil.copytree(FOLDERS[version] / f"in/ratings/dt={DAYS[2]}", f"in/ratings/dt={DAYS[2]}")
    if name == "ranked-friends":
        assert not files_naming(Path(name), ERASED_USER)
    nearkin("rollback", name)
    assert_reads_as_it_did(nearkin, name)

    Path("erased.txt").write_text(USER)
    assert files_naming(Path(name), USER)
    assert "Found 1 of the 1 id" in nearkin("erase", name, "--users", "erased.txt").err
    assert not files_naming(Path(name), USER)
    assert "ann-04" in nearkin("show", name, "--limit", 1000).out


@pytest.mark.parametrize(("version", "name"), [one for one in RESULTS if one[1] in ("items", "auto", "ranked")])
def test_its_items_are_served_and_explained_or_the_reason_is_given(nearkin, version, name):
    shop = api.open(name)
    served = shop.for_user(USER)["items"]
    assert [(str(one["item"]), str(one["score"])) for one in served] == exported(name, "item", "score") != []
    # Format 1 has bestsellers only with --fallback.
    assert shop.for_user("stranger")["fallback"] == (version > 1 or name == "auto")
    assert not shop.for_cart([served[0]["item"]])["fallback"]
    shutil.rmtree("in")
    if name == "ranked":
        assert [one["title"] for one in served] == [f"Item {one['item']}" for one in served]
        assert [one["item"] for one in shop.bought_together(2)["items"]] == [3]
        # A ranker's reasons were published with its lists.
        assert_reads_as_it_did(nearkin, name)
    else:
        assert "in/ratings" in nearkin.refuses("explain", name, "--user", USER)


@pytest.mark.parametrize(("version", "name"), [(1, "friends"), (2, "ranked-friends")])
def test_its_friends_are_served_with_their_reasons(version, name):
    served = api.open(name).friends(USER)["friends"]
    assert [tuple(map(str, one.values())) for one in served] == exported(name, "friend", "score", "reason") != []


@pytest.mark.parametrize("version", [2])
def test_a_result_that_it_kept_comes_back(nearkin, version):
    all_pairs = nearkin("show", "distances", "--limit", 1000).out.splitlines()
    nearkin("rollback", "distances")
    nearest = nearkin("show", "distances", "--limit", 1000).out.splitlines()
    assert {*nearest} < {*all_pairs}
    assert len({user for line in nearest for user in line.split()[1:]}) == 14


@each_format
def test_its_results_are_a_measure_for_the_guards(nearkin, version):
    Path(f"in/ratings/dt={DAYS[2]}/part-0.csv").write_text("user,item,rating\nx,1,1\nx,2,1\ny,1,1\n")
    said = nearkin.refuses(*run_arguments(version, "items", DAYS[2]))
    assert "3 rows of input, and a usual one from 120" in said


@each_format
def test_a_publish_of_it_that_was_cut_off_reads_whole_and_is_completed(nearkin, version):
    """Just after the commit: the journal is written, and the new tables wait."""
    Path("items/_publishing/new").mkdir(parents=True)
    journal = Path(f"items/_manifests/dt={DAYS[1]}.json").rename("items/_publishing/manifest.json")
    for name, table in json.loads(journal.read_text())["tables"].items():
        Path(f"items/{name}/dt={DAYS[1]}").rename(
            f"items/_publishing/new/{table['task']}.{table['fingerprint']}.{name}"
        )
    assert_reads_as_it_did(nearkin, "items")
    nearkin(*run_arguments(version, "items", DAYS[2]))
    nearkin("rollback", "items")
    assert not Path("items/_publishing").exists()
    assert_reads_as_it_did(nearkin, "items")
