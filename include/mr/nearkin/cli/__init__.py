"""The ``nearkin`` command: a module a verb. Nothing heavy is imported until a verb runs."""

import sys
from collections.abc import Sequence

from nearkin.cli.process import own_process
from nearkin.errors import InputError, NearkinError


def main() -> None:
    own_process(lambda: run_command(sys.argv[1:]))


def run_command(arguments: Sequence[str]) -> int:
    """The exit status: 2 for bad input or usage, and 1 for a fault that may pass."""
    from nearkin.cli.app import make_app

    try:
        make_app(*arguments[:1])(list(arguments), prog_name="nearkin")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except (NearkinError, OSError) as error:
        from nearkin.cli.terminal import printable

        message = str(error).removeprefix(f"[Errno {error.errno}] " if isinstance(error, OSError) else "")
        print(f"nearkin: {printable(message)}", file=sys.stderr)
        return 2 if isinstance(error, InputError | PermissionError) else 1
    return 0
