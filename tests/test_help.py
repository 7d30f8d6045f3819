import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from nearkin.cli.app import make_app
from tests.conftest import PROJECT

VERBS = get_command(make_app()).commands
# These need a server, or minutes.
ONLY_PARSED = {"serve", "doctor", "pack", "compile"}


@pytest.mark.parametrize("verb", VERBS)
def test_help_is_plain_and_uses_the_width(nearkin, monkeypatch, verb):
    monkeypatch.setenv("COLUMNS", "100")
    printed = nearkin(verb, "--help").out
    assert re.search(rf"Examples:\n  nearkin {verb}\s", printed)
    assert not re.search(r"<\w+|None|[│╭]", printed)
    described = [line for line in printed.splitlines() if not line.startswith("  nearkin")]
    assert max(map(len, described)) <= 100
    assert max(len(line) - len(line.lstrip()) for line in described) <= 30
    for parameter in VERBS[verb].params:
        assert parameter.help
        assert parameter.param_type_name == "argument" or f"\n  {parameter.opts[0]} " in printed


def test_recommend_leads_with_the_options_that_most_runs_need(nearkin):
    first, *later = nearkin("recommend", "--help").out.partition("Arguments:")[2].split("\n\n")[1:]
    options = re.findall(r"^  (--\S+)", first, re.MULTILINE)
    assert first.startswith("Most used:")
    assert (len(options), options[:3]) == (10, ["--output", "--similarity", "--catalogue"])
    assert not {*options} & {*re.findall(r"^  (--\S+)", "\n".join(later), re.MULTILINE)}


def test_every_example_works(nearkin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("leavers.txt").write_text("7\n")
    for name, verb in VERBS.items():
        for example in verb.examples:
            arguments = shlex.split(example)[2:]
            if name in ONLY_PARSED:
                assert bool(verb.make_context(name, arguments.copy()).params) == bool(arguments)
            else:
                nearkin(name, *arguments, *["--users", 300] * (name == "sample"))
    assert Path("lists.csv").read_text().startswith("user,rank,item,score\n")


def test_the_reference_of_options_is_current():
    made = runpy.run_path(PROJECT / "docs/make_options.py")["page"]()
    assert (PROJECT / "docs/options.md").read_text() == made, "Run make docs."


def test_a_verb_imports_no_other_pipeline_and_nothing_heavy():
    program = (
        "import sys; from nearkin.cli import run_command; run_command(['recommend', '--help']);"
        "print({'nearkin.items.settings', 'nearkin.friends.settings', 'numpy'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.endswith("{'nearkin.items.settings'}\n")


def test_a_mistyped_verb_gets_a_suggestion(nearkin):
    assert "recommend" in nearkin.refuses("recomend").partition("recomend")[2]
