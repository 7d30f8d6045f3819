"""Files of friendships or follows in; blocks of parsed rows out. Links before the window count too."""

from collections.abc import Iterator
from dataclasses import replace

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import InputError
from nearkin.formats.columns.columns import Columns
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.columns.roles import LINKS, Names, words_of
from nearkin.formats.conditions import parse_conditions
from nearkin.formats.sources.detect import open_table
from nearkin.friends.inputs import pair_records
from nearkin.friends.settings import LINK_ROLES, FriendSettings
from nearkin.ingest.events.reading import Reading, read_rows
from nearkin.ingest.events.settings import parse_roles
from nearkin.ingest.sources import database_table

_ONE_WAY = {"follower", "followee", "followed", "following", "follows"}
# A column named user is whichever end the other column isn't.
_FOLLOWS = replace(
    LINKS,
    names={
        **LINKS.names,
        "user": Names("follower from src source fromuser user1 userid1 id1", "subscriber fan truster", is_id=True),
        "item": replace(LINKS.names["item"], certain=f"{LINKS.names['item'].certain} follows followed following"),
    },
)


def reading(settings: FriendSettings) -> Reading:
    """How the settings say to read the friendships, or the follows."""
    chosen = parse_roles(settings.link_columns, *LINK_ROLES)
    where = parse_conditions(settings.link_where)
    source, roles = ("follows", _FOLLOWS) if settings.has_follows else ("links", LINKS)
    return Reading(source, Choices(roles, chosen, settings.header, where, "--link-where"), settings.max_bad_rows)


def run(context: Context[FriendSettings]) -> Facts:
    settings = context.settings
    links = reading(context.settings)
    if not (settings.has_follows or settings.link_columns):
        _refuse_follows(context)
    facts = read_rows(context, links)
    if settings.has_links and not facts["blocks"]:
        context.tell(f"--{links.source} has no rows to use.")
    return facts | {"directed": settings.has_follows}


def _refuse_follows(context: Context[FriendSettings]) -> None:
    """Refuse ``--links`` whose header shows them to be follows.

    Taken as friendships, they would hide everybody who could be followed back.
    """
    table = database_table(context.settings, "links")
    files = context.files("links")
    tables = [table] if table else filter(None, map(open_table, [*files[:5], *files[5:][-5:]]))
    for one in tables:
        columns = Columns.of(one, context.settings.header, (), _FOLLOWS.names.values()) or Columns(one, header=False)
        for name in columns.names:
            if _ONE_WAY.intersection(words_of(name)) and set(words_of(name)) <= {*_ONE_WAY, "id", "user"}:
                raise InputError(
                    f"{one.file} has a column {name!r}, but --links takes every link as mutual. Give it as --follows "
                    "instead. If the links are mutual, name their columns with --link-columns."
                )


def records(inspection: Inspection) -> Iterator[Record]:
    return pair_records(inspection, "read_links")
