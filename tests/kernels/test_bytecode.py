import dataclasses

import pytest

from nearkin.kernels import bytecode


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Makes a dataclass as a new process would, and says how many sources that compiled."""
    monkeypatch.setattr(bytecode, "FOLDER", tmp_path / "cache")
    monkeypatch.setattr(bytecode, "_FILE", tmp_path / "cache/bytecode")
    sources = []
    monkeypatch.setattr(bytecode, "compile", lambda *given: sources.append(given) or compile(*given), raising=False)

    def make(default):
        sources.clear()
        with bytecode.cached_dataclasses():
            point = dataclasses.make_dataclass("Point", ["x", ("y", int, default)], frozen=True)
        assert dataclasses.astuple(point(1)) == (1, default) and point(1) == point(1, default) != point(2)
        assert "exec" not in vars(dataclasses)
        return len(sources)

    return make


def test_methods_are_compiled_once_and_keep_their_own_defaults(compiled):
    assert compiled(5) > 0
    assert compiled(6) == 0


def test_a_damaged_or_unwritable_cache_only_costs_time(compiled):
    count = compiled(5)
    bytecode._FILE.write_bytes(bytecode._FILE.read_bytes()[:-9])
    assert [compiled(5), compiled(5)] == [count, 0]
    bytecode._FILE.unlink()
    bytecode._FILE.mkdir()
    assert [compiled(5), compiled(5)] == [count, count]
