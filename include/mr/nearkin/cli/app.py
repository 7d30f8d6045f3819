"""The verbs. Only the one that runs is imported, with its settings."""

from pkgutil import resolve_name
from typing import NamedTuple

import typer

from nearkin import __version__
from nearkin.cli.help import Verb, Verbs
from nearkin.cli.jobs import job_command
from nearkin.contract.pipeline import Pipeline

_FIRST_LISTS = "nearkin recommend shop/orders --catalogue shop/catalogue.csv --similarity auto --output lists"


class _Entry(NamedTuple):
    heading: str
    source: str
    """A function, or a pipeline."""
    examples: list[str]
    """They work on what ``nearkin sample`` writes, each after those above it."""
    help: str | None = None
    most_used: tuple[str, ...] = ()
    """The settings that its help starts with, if it has too many to read through."""

    @property
    def name(self) -> str:
        return self.examples[0].split()[1]


_ENTRIES = [
    _Entry("Start", "cli.sample:sample", ["nearkin sample shop", "nearkin sample club --kind readers"]),
    _Entry(
        "Compute",
        "items.pipeline:ITEM_RECOMMENDATIONS",
        [
            _FIRST_LISTS,
            "nearkin recommend shop/orders --catalogue shop/catalogue.csv --only 'stock>0' --keep-owned --output lists",
        ],
        "Recommend items to each user, from ratings, orders or other events.",
        ("output", "similarity", "catalogue", "top", "keep_owned", "repeats", "fallback", "only", "columns", "events"),
    ),
    _Entry(
        "Compute",
        "friends.pipeline:FRIEND_RECOMMENDATIONS",
        ["nearkin friends --links club/friendships.csv --interests club/ratings --output people"],
        "Suggest friends, from links, interests and profiles.",
    ),
    _Entry(
        "Compute",
        "groups.pipeline:USER_GROUPS",
        ["nearkin groups club/profiles --output groups"],
        "Find groups of users with similar profiles.",
    ),
    _Entry(
        "Compute",
        "distances.pipeline:USER_DISTANCES",
        ["nearkin distances club/profiles --scale log --nearest 5 --output pairs"],
        "List pairs of users in order of the distance between their profiles.",
    ),
    _Entry(
        "Compute",
        "split.pipeline:SPLIT_TEST",
        ["nearkin split spring --arm bestsellers=popular:50 --arm personal=lists:50 --output test"],
        "Divide users between results, and measure from their orders which earns more.",
        ("name", "arm", "output", "orders", "since", "value"),
    ),
    _Entry(
        "Look",
        "cli.show:show",
        ["nearkin show lists --user 7", "nearkin show lists --table bought_together --item 1136"],
    ),
    _Entry("Look", "cli.explain:explain", ["nearkin explain lists --user 7"]),
    _Entry(
        "Look",
        "cli.evaluate:evaluate",
        [
            "nearkin evaluate shop/orders --similarity cosine --keep-owned",
            "nearkin evaluate --links club/friendships.csv --ranker none",
        ],
    ),
    _Entry("Deliver", "cli.serve:serve", ["nearkin serve lists --port 8700"]),
    _Entry(
        "Deliver",
        "cli.export:export",
        ["nearkin export lists --to lists.csv", "nearkin export lists --to sqlite:///shop.db"],
    ),
    _Entry("Take back", "cli.rollback:rollback", ["nearkin rollback lists", "nearkin rollback lists --undo"]),
    _Entry("Take back", "cli.erase:erase", ["nearkin erase lists --users leavers.txt"]),
    _Entry("Prepare", "cli.compile:compile_kernels", ["nearkin compile"]),
    _Entry("Prepare", "cli.doctor:doctor", ["nearkin doctor hdfs://namenode:8020/nearkin"]),
    _Entry("Prepare", "cli.doctor:pack", ["nearkin pack hdfs://namenode:8020/nearkin/python.tar"]),
]


def make_app(verb: str | None = None) -> typer.Typer:
    """With only that verb if it is one, and otherwise with all."""
    app = typer.Typer(
        cls=Verbs,
        callback=_nearkin,
        epilog=f"nearkin sample shop\n{_FIRST_LISTS}\nnearkin show lists --user 7",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )
    for entry in [entry for entry in _ENTRIES if entry.name == verb] or _ENTRIES:
        source = resolve_name(f"nearkin.{entry.source}")
        add = app.command(
            entry.name, cls=Verb, help=entry.help, epilog="\n".join(entry.examples), rich_help_panel=entry.heading
        )
        add(job_command(source, entry.most_used) if isinstance(source, Pipeline) else source)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nearkin {__version__}")
        raise typer.Exit


def _nearkin(version: bool = typer.Option(False, "--version", callback=_print_version)) -> None:
    """Item and friend recommendations, on this machine or on Hadoop."""
