"""The layout of ``--help``. The reference of options in the docs is made from the same sections."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

_NAMES_WIDTH = 24

Sections = dict[str, list[tuple[str, str]]]
"""Under each heading: what to type, and what it means."""


def with_default(meaning: str | None, default: object) -> str:
    if default is None or default is False or default == ():
        return meaning or ""
    return f"{meaning} Default: {f'{default:g}' if isinstance(default, float) else default}."


class Verb(TyperCommand):
    """Its ``epilog`` holds its examples, one a line."""

    @property
    def examples(self) -> list[str]:
        return (self.epilog or "").splitlines()

    def sections(self) -> Sections:
        sections: Sections = defaultdict(list)
        parameter: Any
        for parameter in self.params:
            meaning = with_default(parameter.help, parameter.default)
            if parameter.param_type_name == "argument":
                typed = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs < 0)
                sections["Arguments"].append((typed, meaning))
            else:
                typed = parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {parameter.metavar}"
                sections[parameter.rich_help_panel or "Options"].append((typed, meaning))
        return {heading: sections[heading] for heading in ("Arguments", "Options", *sections) if heading in sections}

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections = self.sections()
        formatter.write_usage(
            ctx.command_path, " ".join([*(typed for typed, _ in sections.get("Arguments", [])), "[OPTIONS]"])
        )
        _write(formatter, self.help, sections, self.examples)


class Verbs(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: Sections = defaultdict(list)
        verb: Any
        for name, verb in self.commands.items():
            sections[verb.rich_help_panel].append((name, verb.help))
        sections["Options"] = [
            ("COMMAND --help", "Print a command's examples and options."),
            ("--version", "Print the version."),
        ]
        formatter.write_usage(ctx.command_path, "COMMAND [OPTIONS]")
        _write(formatter, self.help, sections, (self.epilog or "").splitlines())


def _write(formatter: Any, summary: str | None, sections: Sections, examples: list[str]) -> None:
    formatter.write_paragraph()
    formatter.write_text(summary)
    with formatter.section("Examples"):
        # Never wrapped, so that they can be pasted.
        formatter.write("".join(f"  {example}\n" for example in examples))
    width = min(_NAMES_WIDTH, max((len(typed) for rows in sections.values() for typed, _ in rows), default=0))
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl([(typed.ljust(width), meaning) for typed, meaning in rows], col_max=width)
