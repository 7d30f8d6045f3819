import contextlib
import io
import os
import sys
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from nearkin.app.running import run_pipeline
from nearkin.cli import run_command
from nearkin.friends.evaluation import FRIEND_EVALUATION
from nearkin.friends.pipeline import FRIEND_RECOMMENDATIONS
from nearkin.groups.pipeline import PLOTS, USER_GROUPS
from tests.distances.reference import read_table, rows

settings.register_profile(
    "nearkin", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("nearkin")
# A test that names a bucket by mistake must not ask the machine's cloud for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

PROJECT = Path(__file__).parents[1]


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class CommandLine:
    """Runs ``nearkin`` in this process, so that kernels load once."""

    def attempt(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = run_command([str(argument) for argument in arguments])
        return Outcome(code, out.getvalue(), err.getvalue())

    def __call__(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.code == 0, outcome.err
        return outcome

    def refuses(self, *arguments):
        """The message with which bad input is refused."""
        outcome = self.attempt(*arguments)
        assert (outcome.code, outcome.out) == (2, ""), outcome.err
        return outcome.err


@pytest.fixture(scope="session")
def nearkin():
    return CommandLine()


@pytest.fixture(scope="session")
def executable():
    """The installed command, for tests that need a process of its own."""
    return str(Path(sys.executable).with_name("nearkin"))


@pytest.fixture(scope="session")
def worked_example():
    return PROJECT / "examples" / "worked-example.csv"


@pytest.fixture(scope="session")
def shared():
    """Public data sets, kept beside the project."""
    folder = PROJECT.parent / "shared"
    if not (folder / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the public data in {folder}")
    return folder


@pytest.fixture
def profiles(nearkin, tmp_path):
    """Runs ``nearkin distances`` on files with the given content."""
    numbers = count()

    class Profiles:
        def arguments(self, content, options):
            folder = tmp_path / f"in{next(numbers)}"
            folder.mkdir()
            for name, data in (content if isinstance(content, dict) else {"users": content}).items():
                (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
            self.output = tmp_path / f"out{next(numbers)}"
            return "distances", folder, "--output", self.output, *options

        def pairs(self, content, *options):
            self.said = nearkin(*self.arguments(content, options)).err
            return rows(read_table(self.output))

        def refused(self, content, *options):
            return nearkin.refuses(*self.arguments(content, options))

    return Profiles()


def _runner(pipeline, tmp_path_factory):
    """Runs into a new folder and returns it with the manifest. Drawing would be most of the time, so it is left out."""
    pipeline = replace(pipeline, stages=tuple(stage for stage in pipeline.stages if stage != PLOTS))

    def run(**settings):
        output = tmp_path_factory.mktemp("result")
        values = {name: str(value) if hasattr(value, "exists") else value for name, value in settings.items()}
        return output, run_pipeline(pipeline, pipeline.settings.parse({"output": str(output), **values})).manifest

    return run


@pytest.fixture(scope="session")
def group(tmp_path_factory):
    return _runner(USER_GROUPS, tmp_path_factory)


@pytest.fixture(scope="session")
def befriend(tmp_path_factory):
    return _runner(FRIEND_RECOMMENDATIONS, tmp_path_factory)


@pytest.fixture(scope="session")
def evaluate(tmp_path_factory):
    run = _runner(FRIEND_EVALUATION, tmp_path_factory)
    return lambda **settings: run(**settings)[1].stages["measure_lists"].reported
