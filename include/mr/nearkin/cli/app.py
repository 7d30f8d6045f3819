"""The verbs."""

from collections.abc import Callable

import typer

from nearkin import __version__
from nearkin.cli.doctor import doctor, pack
from nearkin.cli.erase import erase
from nearkin.cli.evaluate import evaluate
from nearkin.cli.explain import explain
from nearkin.cli.export import export
from nearkin.cli.help import Verb, Verbs
from nearkin.cli.jobs import job_command
from nearkin.cli.rollback import rollback
from nearkin.cli.sample import sample
from nearkin.cli.serve import serve
from nearkin.cli.show import show
from nearkin.distances.pipeline import USER_DISTANCES
from nearkin.friends.pipeline import FRIEND_RECOMMENDATIONS
from nearkin.groups.pipeline import USER_GROUPS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS

_FIRST_LISTS = "nearkin recommend shop/orders --catalogue shop/catalogue.csv --similarity auto --output lists"

app = typer.Typer(
    cls=Verbs,
    epilog=f"nearkin sample shop\n{_FIRST_LISTS}\nnearkin show lists --user 7",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nearkin {__version__}")
        raise typer.Exit


@app.callback()
def nearkin(
    version: bool = typer.Option(False, "--version", callback=_print_version),
) -> None:
    """Item and friend recommendations, on this machine or on Hadoop."""


def _add(heading: str, command: Callable[..., None], *examples: str, help: str | None = None) -> None:
    """The examples work on what ``nearkin sample`` writes, each after those above it."""
    name = examples[0].split()[1]
    app.command(name, cls=Verb, help=help, epilog="\n".join(examples), rich_help_panel=heading)(command)


_add("Start", sample, "nearkin sample shop", "nearkin sample club --kind readers")
_add(
    "Compute",
    job_command(ITEM_RECOMMENDATIONS),
    _FIRST_LISTS,
    "nearkin recommend shop/orders --catalogue shop/catalogue.csv --only 'stock>0' --keep-owned --output lists",
    help="Recommend items to each user, from ratings, orders or other events.",
)
_add(
    "Compute",
    job_command(FRIEND_RECOMMENDATIONS),
    "nearkin friends --links club/friendships.csv --interests club/ratings --output people",
    help="Suggest friends, from links, interests and profiles.",
)
_add(
    "Compute",
    job_command(USER_GROUPS),
    "nearkin groups club/profiles --output groups",
    help="Find groups of users with similar profiles.",
)
_add(
    "Compute",
    job_command(USER_DISTANCES),
    "nearkin distances club/profiles --scale log --nearest 5 --output pairs",
    help="List pairs of users in order of the distance between their profiles.",
)
_add("Look", show, "nearkin show lists --user 7", "nearkin show lists --table bought_together --item 1136")
_add("Look", explain, "nearkin explain lists --user 7")
_add(
    "Look",
    evaluate,
    "nearkin evaluate shop/orders --similarity cosine --keep-owned",
    "nearkin evaluate --links club/friendships.csv --ranker none",
)
_add("Deliver", serve, "nearkin serve lists --port 8700")
_add("Deliver", export, "nearkin export lists --to lists.csv", "nearkin export lists --to sqlite:///shop.db")
_add("Take back", rollback, "nearkin rollback lists", "nearkin rollback lists --undo")
_add("Take back", erase, "nearkin erase lists --users leavers.txt")
_add("Prepare Hadoop", doctor, "nearkin doctor hdfs://namenode:8020/nearkin")
_add("Prepare Hadoop", pack, "nearkin pack hdfs://namenode:8020/nearkin/python.tar")
