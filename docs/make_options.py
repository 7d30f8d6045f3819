"""Prints options.md, from the same texts as ``--help``. ``make docs`` saves it."""

import re
from collections.abc import Iterator
from typing import cast

from typer.main import get_command

from nearkin.cli.app import make_app
from nearkin.cli.help import Verb, Verbs

_OPENING = """\
# Commands and options

This page is made from the program by `make docs`, and `nearkin COMMAND --help` prints the same.

The options of `recommend`, `friends`, `groups`, `distances` and `split` are also the settings of a pipeline in
[`nearkin.toml`](configuration.md), on Airflow's trigger form and, but for `split`, in [Python](python.md).
There they are written with underscores, so `--keep-owned` is `keep_owned = true`. If the file turns a switch on,
`--no-keep-owned` turns it off.

A command exits with status 2 for bad input or usage, and with 1 for a fault that a retry may get past.
"""


def page() -> str:
    verbs = cast(dict[str, Verb], cast(Verbs, get_command(make_app())).commands)
    first_in: dict[tuple[str, str], str] = {}
    parts = [_OPENING, " · ".join(f"[`{name}`](#{name})" for name in verbs) + "\n"]
    for name, verb in verbs.items():
        examples = "\n".join(verb.examples)
        parts += [
            f"## {name}\n\n{_as_text(verb.help or '')}\n\n```sh\n{examples}\n```\n",
            *_tables(name, verb, first_in),
        ]
    return "\n".join(parts)


def _tables(name: str, verb: Verb, first_in: dict[tuple[str, str], str]) -> Iterator[str]:
    """An option that an earlier command has too is only named, so that its meaning stands once."""
    shared: dict[str, list[str]] = {}
    for heading, rows in verb.sections().items():
        own = []
        for typed, meaning in rows:
            first = first_in.setdefault((typed, meaning), name)
            if first == name or heading in ("Arguments", "Options"):
                own.append(f"| `{typed}` | {_as_text(meaning)} |".replace(typed, typed.replace("|", "\\|"), 1))
            else:
                shared.setdefault(first, []).append(f"`{typed.split()[0]}`")
        if own:
            yield "\n".join([f"| {heading} | |", "|---|---|", *own, ""])
    for first, names in shared.items():
        yield f"As in [`{first}`](#{first}): {', '.join(names)}.\n"


def _as_text(sentence: str) -> str:
    return re.sub(r"(?<![\w-])(--[a-z][a-z-]*|_[A-Za-z]+)", r"`\1`", sentence).replace("|", "\\|")


if __name__ == "__main__":
    print(page(), end="")
