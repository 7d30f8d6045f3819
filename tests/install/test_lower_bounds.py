"""Installs the oldest version of each package that pyproject.toml allows, and uses Nearkin with those."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.conftest import PROJECT

EXTRAS = ("postgres", "mysql", "redis")
MEMBERS = "examples/members.csv"
RUNS = [
    ["recommend", "examples/worked-example.csv"],
    ["recommend", "{ratings}", "--similarity", "auto", "--ranker", "none"],
    ["recommend", "{ratings}", "--ranker", "trees"],
    ["distances", "examples/Users.xml", "--nearest", "2"],
    ["groups", "examples/Users.xml"],
    ["friends", "--profiles", MEMBERS, "--interests", "examples/interests.csv", "--links", "examples/friendships.csv"],
]


def oldest(requirement):
    (bound,) = (clause.version for clause in requirement.specifier if clause.operator == ">=")
    return f"{requirement.name}[{','.join(requirement.extras)}]=={bound}"


@pytest.fixture(scope="module")
def old_python(tmp_path_factory):
    folder, project = tmp_path_factory.mktemp("oldest"), tomllib.loads((PROJECT / "pyproject.toml").read_text())
    declared = project["project"]["dependencies"]
    declared += [line for extra in EXTRAS for line in project["project"]["optional-dependencies"][extra]]
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = [*(oldest(Requirement(line)) for line in declared), "pytest", "hypothesis"]
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--only-binary", ":all:", *packages], check=True)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(PROJECT / "include/mr"), "NUMBA_CACHE_DIR": str(folder / "cache")}
        command = [folder / "bin/python", "-m", *arguments]
        done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def ratings(tmp_path):
    rows = (f"{user},{(user % 7 * 9 + step * step * user) % 61}\n" for user in range(600) for step in range(8))
    (file := tmp_path / "ratings.csv").write_text("".join(rows))
    return file


@pytest.mark.parametrize("arguments", RUNS, ids=lambda arguments: " ".join(arguments)[:40])
def test_the_rows_are_those_of_todays_packages(nearkin, old_python, ratings, tmp_path, monkeypatch, arguments):
    arguments = [argument.format(ratings=ratings) for argument in arguments]
    monkeypatch.chdir(PROJECT)
    old_python("nearkin", *arguments, "--output", tmp_path / "old")
    nearkin(*arguments, "--output", tmp_path / "new")
    assert old_python("nearkin", "show", tmp_path / "old") == nearkin("show", tmp_path / "new").out != ""


def test_help_and_exports_work(old_python):
    assert "--output" in old_python("nearkin", "recommend", "--help")
    old_python("pytest", "-q", "-p", "no:cacheprovider", "tests/app/exports")
