"""Runs the commands of the README and the guides, and holds what they print against what the pages show."""

import re
import subprocess
import time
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


def curl(client, command):
    _, url, *posted = words_of(command)
    path = re.sub(r"^http://localhost:\d+", "", url)
    return (client.post(path, content=posted[1]) if posted else client.get(path)).raise_for_status().text


def is_shown(printed, text):
    shown, real = (DATES.sub("", "".join(one.split())) for one in (text, printed))
    # Dots at the end of a JSON object stand for the rest of that object alone, and never for further items.
    return re.fullmatch(re.escape(shown).replace(r"\.\.\.\}", r"[^{}]*\}").replace(r"\.\.\.", ".*"), real)


def has_the_shape(printed, text):
    """For a block that ``varies`` with the date or the processor: each line is there, but for figures and products."""

    def shapes(lines):
        nameless = re.sub(r"(?<=\d\. ).*?\]|(?<=\d)  [a-z].*", "", lines)
        return {"".join(re.sub(r"-?[\d.,]+", "0", line).split()) for line in nameless.splitlines()}

    return shapes(text) <= shapes(printed)


@pytest.mark.parametrize(
    ("page", "blocks"), [("README.md", 2), ("docs/guides/shop.md", 13), ("docs/guides/network.md", 5)]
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
                is_awaited = False
                for command in re.split(r"\n(?! )", text.replace("\\\n", "").strip()):
                    if command.startswith("curl "):
                        printed += curl(client, asked := command)
                    elif command.startswith("sleep "):
                        is_awaited = True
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
                deadline = time.monotonic() + 30 * is_awaited
                while not is_shown(printed, text) and time.monotonic() < deadline:
                    time.sleep(0.1)
                    printed = curl(client, asked)
                assert is_shown(printed, text), printed
                exact += 1
            elif language == "text varies":
                varying.append(text)
    for text in varying:
        assert has_the_shape(everything, text), everything
    assert exact + len(varying) == blocks
