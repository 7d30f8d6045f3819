import subprocess
import sys

import pytest


@pytest.mark.parametrize("verb", [[], ["recommend"], ["friends"], ["evaluate"], ["export"]])
def test_help_imports_nothing_heavy(verb):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *verb, "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "Usage" in finished.stdout
    assert "typer" in imported
    assert not imported & {"numba", "pyarrow", "numpy"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "The setting output is required"),
        (["--output", "o", "--top", "0"], "top can't be '0'"),
        (["--output", "o", "--memory", "512"], "such as 512M"),
        (["--output", "o", "--window-days", "7"], "give --day"),
        (["--output", "o", "--day", "20260230"], "day can't be"),
        (["--output", "o", "--timezone", "Mars/Olympus"], "IANA"),
        (["--output", "o", "--columns", "user=1"], "user=A,item=B"),
        (["--output", "o", "--pipeline", "shop"], "--config"),
        (["--output", "ftp://host/o"], "hdfs://"),
    ],
)
def test_bad_usage_names_the_setting(nearkin, worked_example, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in nearkin.refuses("recommend", worked_example, *options)
    assert not list(tmp_path.iterdir())


def test_a_message_cannot_steer_the_terminal(nearkin, tmp_path):
    assert "\\x1b[2J doesn't exist" in nearkin.refuses("recommend", tmp_path / "\x1b[2J", "--output", tmp_path / "out")
