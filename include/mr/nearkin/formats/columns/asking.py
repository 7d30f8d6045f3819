"""Refuses a file that could be read in several ways, with its first rows and the options that choose one."""

import shlex
from collections.abc import Iterable
from typing import NoReturn

from nearkin.errors import InputError
from nearkin.formats.columns.columns import Columns
from nearkin.formats.columns.roles import Positions, Roles

_MOST_CHOICES = 6


def ask(columns: Columns, roles: Roles, doubt: str, readings: Iterable[Positions]) -> NoReturn:
    usable = [one for one in readings if {"user", "item"} <= one.keys() and len({*one.values()}) == len(one)]
    options = dict.fromkeys(_option(columns, roles, one) for one in usable[:_MOST_CHOICES])
    if not roles.option:
        remedy = f"Keep just two columns: {', '.join(roles.words.values())}."
    elif options:
        remedy = "\n  ".join(["Say which, as in:", *options])
    else:
        remedy = f"If it has them, name them with {roles.option} user=COLUMN,{roles.words['item']}=COLUMN."
    raise InputError(f"{columns.table.file}: {doubt}. Its first rows are:\n{columns.preview()}\n{remedy}")


def _option(columns: Columns, roles: Roles, positions: Positions) -> str:
    ordered = sorted(positions, key=lambda role: (role in ("event", "basket"), positions[role]))
    value = ",".join(f"{roles.words[role]}={columns.reference(positions[role])}" for role in ordered)
    return f"{roles.option} {shlex.quote(value)}"
