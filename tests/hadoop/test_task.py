"""The real Pydoop program, driven by a file of Java's commands instead of a cluster."""

import io
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest
from pydoop import sercore
from pydoop.config import PIPES_EXTERNALSPLITS_URI
from pydoop.mapreduce import binary_protocol as protocol
from pydoop.mapreduce.pipes import OpaqueSplit

from nearkin.contract.block import Block
from nearkin.engines.hadoop import shuffle
from nearkin.engines.hadoop.bundle import ORDER, Order
from nearkin.engines.hadoop.scratch import Exit, Scratch
from nearkin.errors import InputError
from nearkin.storage import locate
from tests.conftest import PROJECT
from tests.hadoop.jobs import Faulty, Silent

UPLINK_FIELDS = {protocol.PARTITIONED_OUTPUT: "ibb", protocol.PROGRESS: "f", protocol.DONE: ""}


@dataclass
class Attempt:
    status: int
    stderr: str
    done: bool
    """Whether Java was told of success."""
    signs_of_life: int = field(default=0, compare=False)


def commands(kind, number, ending):
    conf = {
        "mapreduce.task.attempt.id": f"attempt_{kind}_{number}",
        "mapreduce.task.partition": "0",
        PIPES_EXTERNALSPLITS_URI: "given",
    }
    words = [word for pair in conf.items() for word in pair]
    yield "ibb", (protocol.AUTHENTICATION_REQ, b"", b"")
    yield "ii", (protocol.START, 0)
    yield "ii" + "s" * len(words), (protocol.SET_JOB_CONF, len(words), *words)
    if kind == "m":
        split = io.BytesIO()
        OpaqueSplit(pickle.dumps([(0, 0)])).write(split)
        yield "ibii", (protocol.RUN_MAP, split.getvalue(), 1, 0)
    else:
        yield "iii", (protocol.RUN_REDUCE, 0, 1)
        yield "ib", (protocol.REDUCE_KEY, shuffle.record_key(0, 0, 0))
        for value in shuffle.to_values(Block(values=np.arange(3))):
            yield "ib", (protocol.REDUCE_VALUE, value)
        if ending is not None:
            yield "i", (ending,)


@pytest.fixture
def scratch(tmp_path):
    return Scratch(locate(str(tmp_path / "scratch")))


@pytest.fixture
def attempt(tmp_path, scratch):
    def run(job, kind, number=0, ending=protocol.CLOSE, plan=None, program=("-m", "nearkin.engines.hadoop.task")):
        (tmp_path / ORDER).write_bytes(pickle.dumps(Order(job, "fingerprint", scratch, plan)))
        with sercore.FileOutStream(str(tmp_path / "commands")) as stream:
            for form, fields in commands(kind, number, ending):
                stream.write_tuple(form, fields)
        environment = {"mapreduce.pipes.commandfile": "commands", "PYTHONPATH": f"{PROJECT}:{PROJECT / 'include/mr'}"}
        finished = subprocess.run(
            [sys.executable, *program],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        said = []
        with (
            sercore.FileInStream(str(tmp_path / "commands.out")) as stream,
            pytest.raises(OSError, match="end of file"),
        ):
            while True:
                said.append(stream.read_vint())
                stream.read_tuple(UPLINK_FIELDS[said[-1]])
        return Attempt(finished.returncode, finished.stderr, protocol.DONE in said, said.count(protocol.PROGRESS))

    return run


def committed(scratch):
    return [entry.name for entry in (scratch.folder / "committed").entries()]


@pytest.mark.parametrize(("kind", "files"), [("m", ["closed", "mapped"]), ("r", ["reduced"])])
def test_of_two_whole_attempts_one_counts(attempt, scratch, tmp_path, kind, files):
    assert [attempt(Faulty(None), kind, number) for number in (0, 1)] == [Attempt(0, "", done=True)] * 2
    (task,) = committed(scratch)
    (report,) = scratch.collect(task, locate(str(tmp_path / "work"))).reports.values()
    assert sorted(report.parts) == sorted(file.name for file in (tmp_path / "work").iterdir()) == files


@pytest.mark.parametrize(
    ("job", "kind", "status", "cause"),
    [
        (Faulty("map"), "m", Exit.BUG, "ZeroDivisionError: in map"),
        (Faulty("combine"), "m", Exit.BUG, "ZeroDivisionError: in combine"),
        (Faulty("reduce"), "r", Exit.BUG, "ZeroDivisionError: in reduce"),
        (Faulty("map", StopIteration), "m", Exit.BUG, "StopIteration: in map"),
        (Faulty("reduce", StopIteration), "r", Exit.BUG, "StopIteration: in reduce"),
        (Faulty("import"), "m", Exit.BUG, "No module named 'nowhere_to_be_found'"),
        (Faulty("commit"), "m", Exit.BUG, "not JSON serializable"),
        (Faulty("closing a file"), "m", Exit.MAY_PASS, "Bad file descriptor"),
    ],
    ids=lambda value: getattr(value, "place", ""),
)
def test_a_failure_shows_its_cause_and_commits_nothing(attempt, scratch, job, kind, status, cause):
    ended = attempt(job, kind)
    assert (ended.status, ended.done, committed(scratch)) == (status, False, [])
    assert "Traceback" in ended.stderr and cause in ended.stderr


def test_a_failure_as_the_task_closes_is_not_swallowed(attempt, scratch):
    (scratch.folder / "committed").write_bytes(b"a file in the folder's way")
    ended = attempt(Faulty(None), "r")
    assert ended.status != 0 and not ended.done
    assert "committed" in ended.stderr


def test_a_task_is_kept_alive_only_while_it_works(attempt):
    often = "-c", "from nearkin.engines.hadoop import task; task._ALIVE_SECONDS = 0.2; task.main()"
    working, stuck = (attempt(Silent(works), "m", int(works), program=often) for works in (True, False))
    assert working.done and stuck.done
    assert stuck.signs_of_life + 3 <= working.signs_of_life


def test_bad_input_leaves_only_its_message(attempt, tmp_path):
    assert attempt(Faulty("map", InputError), "m") == Attempt(Exit.BAD_INPUT, "", done=False)
    assert (tmp_path / "bad-input").read_text() == "ratings.csv, line 7: «é» is no rating."


def test_a_task_that_an_erasure_overtook_stores_nothing(attempt, scratch, tmp_path):
    ended = attempt(Faulty(None), "m", plan=locate(str(tmp_path / "deleted-plan.json")))
    assert (ended.status, ended.done) == (Exit.BAD_INPUT, False)
    assert not [file for file in (tmp_path / "scratch").rglob("*") if file.is_file()]


@pytest.mark.parametrize("ending", [None, protocol.ABORT])
def test_input_that_java_cuts_short_commits_nothing_and_may_be_retried(attempt, scratch, ending):
    ended = attempt(Faulty(None), "r", ending=ending)
    assert (ended.status, ended.done, committed(scratch)) == (Exit.MAY_PASS, False, [])
