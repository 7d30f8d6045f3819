"""Runs the commands of the README and the guides, and holds what they print against what the pages show."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.conftest import PROJECT
from tests.serving import served

DATES = re.compile(r"\d{4}-\d\d-\d\d(T[\d:+]+)?")
RUN_BY_OTHER_TESTS = ("pip ", "make ")


def words_of(command):
    """As a shell would pass them."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command.removesuffix(' &')}"], text=True)
    return printed.split("\0")[:-1]


def is_shown(printed, text):
    shown, real = (DATES.sub("", "".join(one.split())) for one in (text, printed))
    return re.fullmatch(re.escape(shown).replace(r"\.\.\.", ".*"), real)


def has_the_shape(printed, text):
    """For a block that ``varies`` with the date or the processor: each line is there, but for figures and products."""

    def shapes(lines):
        nameless = re.sub(r"(?<=\d\. ).*?\]|(?<=\d)  [a-z].*", "", lines)
        return {"".join(re.sub(r"-?[\d.,]+", "0", line).split()) for line in nameless.splitlines()}

    return shapes(text) <= shapes(printed)


@pytest.mark.parametrize(
    ("page", "blocks"), [("README.md", 2), ("docs/guides/shop.md", 8), ("docs/guides/network.md", 5)]
)
def test_the_page(nearkin, executable, tmp_path, monkeypatch, page, blocks):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(PROJECT / "examples")
    for name in ("NEARKIN_ROOT", "NEARKIN_ENGINE", "NEARKIN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    printed, everything, exact, varying, client = "", "", 0, [], None
    with ExitStack() as running:
        for language, text in re.findall(r"```([\w ]+)\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL):
            if language == "toml":
                Path("nearkin.toml").write_text(text)
            elif language == "sh":
                printed = ""
                for command in text.replace("\\\n", "").splitlines():
                    if command.startswith("curl "):
                        path = words_of(command)[-1].removeprefix("http://localhost:8700")
                        printed += client.get(path).raise_for_status().text
                    elif command.startswith("nearkin serve "):
                        client = running.enter_context(served(executable, *words_of(command)[1:]))
                    elif command.startswith("nearkin split "):
                        printed += nearkin(*words_of(command)[1:]).err
                    elif command.startswith("nearkin "):
                        printed += nearkin(*words_of(command)[1:]).out
                    elif not command.startswith(RUN_BY_OTHER_TESTS):
                        subprocess.run(["bash", "-c", command], check=True)
                everything += printed
            elif language == "text":
                assert is_shown(printed, text), printed
                exact += 1
            elif language == "text varies":
                varying.append(text)
    for text in varying:
        assert has_the_shape(everything, text), everything
    assert exact + len(varying) == blocks
