"""The kernel cache, as seen by one process after another, and what passes into and out of machine code."""

import os
import subprocess
import sys
import time
from threading import Thread

import numpy as np
import pytest

from nearkin.arrays import read_only
from nearkin.kernels import cache
from nearkin.kernels.compile import kernel, kernel_writing
from nearkin.kernels.processors import runnable

KERNELS = """
import numpy as np
from nearkin.kernels.compile import kernel
from theirs import STEP, stepped

@kernel
def zeroed(x): return x + 1

@kernel
def truncated(x): return x + 2

@kernel
def flipped(x): return x + 3

@kernel
def emptied(x): return x + STEP

@kernel
def whole(x): return np.full(1, stepped(x))
"""
THEIRS = """
from nearkin.kernels.compile import inlined
STEP = {step}

@inlined
def stepped(x): return x + {inlined}
"""
PROGRAM = """
import sys, mine, theirs
from nearkin.kernels.compile import compiled
found = [mine.zeroed(1), mine.truncated(1), mine.flipped(1), mine.emptied(1), *mine.whole(1).tolist(), mine.zeroed(0.5)]
assert found == [2, 3, 4, 1 + theirs.STEP, theirs.stepped.__wrapped__(1), 1.5]
assert ("numba" in sys.modules) == bool(compiled)
print(*(name.removeprefix("mine.") for name in compiled))
"""
DAMAGE = {
    "zeroed": lambda data: bytes(len(data)),
    "truncated": lambda data: data[: len(data) // 2],
    "flipped": lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    "emptied": lambda data: b"",
}
ALL = [*DAMAGE, "whole", "zeroed"]


@pytest.fixture
def start(tmp_path):
    """Starts a process that prints the kernels that it had to compile."""
    (tmp_path / "mine.py").write_text(KERNELS)
    (tmp_path / "theirs.py").write_text(THEIRS.format(step=4, inlined=5))
    given = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    return lambda **variables: subprocess.Popen(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=given | variables, text=True, stdout=subprocess.PIPE
    )


def compiled(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.split()


def test_a_kernel_is_compiled_once_and_again_only_after_damage_or_a_change(start, tmp_path):
    together = [start(), start()]
    assert sorted(name for process in together for name in compiled(process)) == sorted(ALL)
    for name, damage in DAMAGE.items():
        for file in tmp_path.glob(f"cache/kernels/mine.{name}-*"):
            file.write_bytes(damage(file.read_bytes()))
    assert compiled(start()) == [*DAMAGE, "zeroed"]
    (tmp_path / "mine.py").write_text(f"# Only a comment is new.\n{KERNELS}")
    assert compiled(start()) == []
    (tmp_path / "theirs.py").write_text(THEIRS.format(step=6, inlined=7))
    assert compiled(start()) == ["emptied", "whole"]
    assert compiled(start(NUMBA_CPU_NAME="generic")) == ALL


@pytest.mark.skipif(len(runnable()) < 3, reason="needs an x86-64 processor with AVX2")
def test_code_for_a_level_serves_any_processor_of_that_level(start):
    own, *_, oldest = runnable()
    assert compiled(start(**oldest.environment)) == ALL
    assert compiled(start()) == []
    # Asked for by name, as by `nearkin compile`, a processor gets code of its own.
    assert compiled(start(**own.environment)) == ALL


def test_no_level_is_used_whose_instructions_are_missing(monkeypatch):
    nehalem = "+cx16,+sahf,+popcnt,+sse3,+sse4.1,+sse4.2,+ssse3,-avx,-avx2"
    for features, levels in ((nehalem, ["x86-64-v2"]), (nehalem.replace("+popcnt", "-popcnt"), []), ("+neon", [])):
        monkeypatch.setattr("nearkin.kernels.processors._host_features", lambda features=features: features)
        assert [processor.name for processor in runnable()[1:]] == levels


def test_compile_refuses_at_once_if_nothing_could_be_kept(nearkin, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "file/kernels")
    outcome = nearkin.attempt("compile")
    assert (outcome.code, "Set NUMBA_CACHE_DIR" in outcome.err) == (1, True)


def test_kernels_run_with_nowhere_to_keep_them(start, tmp_path):
    assert compiled(start(NUMBA_CACHE_DIR=str(tmp_path / "mine.py"))) == ALL


def test_code_that_others_could_have_written_is_not_loaded(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cache, "FOLDER", folder := tmp_path / "kernels")
    assert cache.cached("code", lambda: "first") == cache.cached("code", lambda: "second") == "first"
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o775)
    assert cache.cached("code", lambda: "third") == cache.cached("code", lambda: "fourth") == "third"
    assert folder.stat().st_mode & 0o777 == 0o700
    (folder / "code").chmod(0o666)
    assert cache.cached("code", lambda: "fifth") == cache.cached("code", lambda: "sixth") == "fifth"
    if os.geteuid() == 0:
        os.chown(folder, 4242, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 4242)
    assert [cache.cached("code", lambda: "uncached") for _ in range(2)] == ["uncached"] * 2
    assert capsys.readouterr().err.count("Another user can write") == 1


@kernel
def _corner(values):
    return values[0, 1], np.empty(values[0, 0], np.uint8)


def test_each_type_and_layout_of_array_has_code_of_its_own():
    values = np.arange(16).reshape(4, 4)
    assert [_corner(one)[0] for one in (values, values.T, values[:, ::2], values.astype(np.uint8))] == [1, 4, 2, 1]


def test_an_error_in_machine_code_is_raised():
    with pytest.raises(MemoryError):
        _corner(np.full((2, 2), 2**60))


def test_what_the_cache_could_not_tell_apart_is_refused():
    with pytest.raises(TypeError, match="not list"):
        _corner([[1, 2]])
    with pytest.raises(TypeError, match="wouldn't notice a change"):
        kernel(lambda: os.EX_OK)()


@kernel
def _hold(state, rounds):
    state[0] = 1
    for _ in range(rounds):
        state[2 + state[1]] += 1
        if state[3]:
            break


def test_other_threads_run_during_a_kernel():
    state = np.zeros(4, np.int64)
    thread = Thread(target=_hold, args=(state, 2**33))
    thread.start()
    while thread.is_alive() and not state[0]:
        time.sleep(0.001)
    state[1] = 1
    thread.join()
    assert state[3] == 1


@kernel_writing("target")
def _doubled(source, target):
    for place in range(len(source)):
        target[place] = 2 * source[place]


def test_a_kernel_that_names_what_it_writes_has_one_code_for_any_array_that_it_reads():
    source, targets = np.arange(3.0), np.zeros((2, 3))
    _doubled(source, targets[0])
    _doubled(read_only(source), targets[1])
    assert (targets.tolist(), len(_doubled._linked)) == ([[0, 2, 4]] * 2, 1)
    _doubled(np.arange(6, dtype=np.int32)[::2], targets[0])
    assert (targets[0].tolist(), len(_doubled._linked)) == ([0, 4, 8], 2)
