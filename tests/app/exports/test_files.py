import csv
import json
import os

import pytest

from nearkin.app.exports import export
from nearkin.results.result import Result
from nearkin.storage import locate


def test_each_text_format(nearkin, recommended, tmp_path):
    for name in ("lists.csv", "lists.jsonl", "lists.txt"):
        nearkin("export", recommended, "--to", tmp_path / name)
    assert (tmp_path / "lists.txt").read_text() == nearkin("show", recommended).out
    table = (tmp_path / "lists.csv").read_text().splitlines()
    objects = [json.loads(line) for line in (tmp_path / "lists.jsonl").read_text().splitlines()]
    assert (table[:2], len(table)) == (["user,rank,item,score", "1,1,104,33.5"], 15)
    assert (objects[0], len(objects)) == ({"user": 1, "rank": 1, "item": 104, "score": 33.5}, 14)
    nearkin("export", recommended, "--to", tmp_path / "lists.txt", "--table", "similar_items", "--format", "csv")
    assert (tmp_path / "lists.txt").read_text().startswith("item,rank,neighbour,similarity\n")


def test_every_row_is_exported_though_show_prints_few(nearkin, distances_of, tmp_path):
    nearkin("export", distances_of(range(-1, 299)), "--to", tmp_path / "pairs.csv")
    lines = (tmp_path / "pairs.csv").read_text().splitlines()
    assert (len(lines), lines[-1]) == (1 + 300 * 299 // 2, "299.0,-1,298")


def test_csv_runs_no_formula_and_json_changes_no_id(nearkin, distances_of, tmp_path):
    formulas, harmless = ["=1+1", "+1", "-1+1", "@SUM(A1)", '=A("b,c")', "\uff1d1"], ["007", 'a"b', "a,b", "é", "a;b"]
    result = distances_of(formulas + harmless)
    for name in ("ids.csv", "ids.jsonl"):
        said = nearkin("export", result, "--to", tmp_path / name, "--table", "vectors").err
        assert ("6 values got an apostrophe" in said) == ("JSON Lines" in said) == (name == "ids.csv")
    assert "60 values got an apostrophe" in nearkin("show", result, "--format", "csv", "--limit", 99).err
    cells = {row["id"] for row in csv.DictReader((tmp_path / "ids.csv").read_text().splitlines())}
    assert cells == {*(f"'{formula}" for formula in formulas), *harmless}
    assert {json.loads(line)["id"] for line in (tmp_path / "ids.jsonl").read_text().splitlines()} == {
        *formulas,
        *harmless,
    }


def test_a_link_stays_and_its_file_is_replaced(nearkin, recommended, tmp_path):
    (file := tmp_path / "lists.csv").write_text("old\n")
    file.chmod(0o640)
    (link := tmp_path / "current.csv").symlink_to("lists.csv")
    nearkin("export", recommended, "--to", link)
    assert (link.is_symlink(), len(file.read_text().splitlines()), file.stat().st_mode & 0o777) == (True, 15, 0o640)


def test_no_result_or_input_is_overwritten(nearkin, distances_of, recommended, tmp_path):
    result = distances_of([1, 2])
    (tmp_path / "link").symlink_to(tmp_path / "in")
    os.mkfifo(tmp_path / "pipe")
    files = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    targets = ["in/users.csv", "link/users.csv", "in/new.csv", "out/_manifest.json", "out/distances/a", "out", "pipe"]
    for target in [*(tmp_path / name for name in targets), recommended / "_manifest.json"]:
        assert str(target) in nearkin.refuses("export", result, "--to", target, "--format", "csv")
    assert files == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


def test_an_input_given_by_a_relative_path_is_known_from_anywhere(nearkin, distances_of, tmp_path, monkeypatch):
    distances_of([1, 2])
    monkeypatch.chdir(tmp_path)
    nearkin("distances", "./in/", "--output", "out")
    monkeypatch.chdir(tmp_path / "in")
    assert "input" in nearkin.refuses("export", "../out", "--to", "new.csv")
    nearkin("export", "../out", "--to", "../new.csv")


def test_a_failed_export_leaves_the_old_file(nearkin, distances_of, tmp_path, monkeypatch):
    result, real = distances_of(range(300)), Result.batches
    (target := tmp_path / "exports/pairs.csv").parent.mkdir()
    target.write_text("old")

    def failing(*arguments):
        yield from real(*arguments)
        raise OSError("No space left on device")

    monkeypatch.setattr(Result, "batches", failing)
    assert nearkin.attempt("export", result, "--to", target).code == 1
    assert {file.name: file.read_text() for file in target.parent.iterdir()} == {"pairs.csv": "old"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["lists.xlsx"], "--format"),
        (["lists", "--format", "xml"], "no format 'xml'"),
        (["lists.seq"], "nearkin distances"),
        (["lists.csv", "--table", "friends"], "recommendations"),
        (["lists.csv", "--into", "lists"], "URL"),
    ],
)
def test_what_cant_be_exported_is_explained(nearkin, recommended, tmp_path, options, cause):
    assert cause in nearkin.refuses("export", recommended, "--to", tmp_path / options[0], *options[1:])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.jsonl", "pairs.seq"])
def test_no_rows_replace_some_only_by_force(nearkin, distances_of, no_pairs, tmp_path, name):
    file = tmp_path / name
    for _ in range(2):
        nearkin("export", no_pairs, "--to", file)
    bare = file.stat().st_size
    nearkin("export", distances_of([1, 2]), "--to", file)
    full = file.read_bytes()
    assert f"would empty {file}" in nearkin.refuses("export", no_pairs, "--to", file)
    assert file.read_bytes() == full
    export(Result.open(locate(str(no_pairs))), locate(str(file)), force=True)
    assert file.stat().st_size == bare < len(full)


def test_a_replaced_file_keeps_its_mode(nearkin, recommended, tmp_path):
    (tmp_path / "lists.csv").touch(0o600)
    nearkin("export", recommended, "--to", tmp_path / "lists.csv")
    assert (tmp_path / "lists.csv").stat().st_mode & 0o777 == 0o600
