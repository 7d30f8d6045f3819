"""The stages of friend recommendations, which begin with those of groups."""

from collections.abc import Mapping, Sequence

from nearkin.contract.contents import Contents, Counters, Figures, share
from nearkin.contract.inputs import InputFile
from nearkin.contract.pipeline import Pipeline, Stage
from nearkin.contract.settings import bad_rows_table
from nearkin.friends.settings import INTEREST_READING, LINK_READING, FriendSettings
from nearkin.groups.pipeline import GROUPING, PLOTS, PORTRAYALS
from nearkin.ingest.events.settings import READING
from nearkin.ingest.profiles.stage import preparevectors_stage
from nearkin.units import counted

SCORING = ("profile_trees", "connections")
"""The stages whose work a task needs in order to score users."""

READERS = (
    Stage(
        "nearkin.friends.stages.read_interests",
        "Parses the interests into blocks.",
        settings=INTEREST_READING,
        volatile=lambda settings: settings.interest_table is not None,
        tables=(bad_rows_table("interests"),),
    ),
    Stage(
        "nearkin.friends.stages.read_links",
        "Parses the friendships, or the follows.",
        settings=LINK_READING,
        volatile=lambda settings: bool(settings.link_table or settings.follow_table),
        tables=(bad_rows_table("links"), bad_rows_table("follows")),
    ),
    Stage("nearkin.friends.stages.read_exclude", "Parses the pairs never to suggest.", settings=("exclude", *READING)),
)


def blending(readers: Sequence[Stage], *holding_out: str) -> tuple[Stage, ...]:
    """The stages from parsed rows to the learned ranker, after these ``readers``.

    An evaluation has a further reader, and names the settings that hold links out.
    """
    parsed = tuple(reader.name for reader in readers)
    return (
        Stage(
            "nearkin.friends.stages.user_index",
            "Numbers the users of all the inputs.",
            needs=("preparevectors", *parsed),
        ),
        Stage(
            "nearkin.friends.stages.connections",
            "Each user's friends, interests and blocks, and each item's users.",
            needs=(*parsed, "user_index"),
            settings=("repeats", "links_add_up", *holding_out),
        ),
        Stage(
            "nearkin.friends.stages.profile_trees",
            "A search tree of each group's profiles.",
            needs=("preparevectors", "groups", "user_index"),
        ),
        Stage(
            "nearkin.friends.stages.blend",
            "Weighs links, interests and profiles by how well they predict held-out links.",
            needs=("user_index", *SCORING),
            settings=("weights", "max_shared", "max_hours"),
        ),
        Stage(
            "nearkin.friends.stages.learn_ranker",
            "Learns trees that rank each user's candidates, and checks them against the blend.",
            needs=("user_index", *SCORING, "blend"),
            settings=("ranker", "signal", "weights", "max_shared"),
        ),
    )


def _summarise_friends(counters: Counters) -> str:
    lists = counters["friend_lists"]
    return (
        f"{counted(lists['SUGGESTIONS'], 'suggestion')} for {lists['USERS_WITH_LIST']:,} of "
        f"{counted(counters['user_index']['USERS'], 'user')}. "
        f"The most-suggested user is on {counted(lists['MOST_SUGGESTED'], 'list')}."
    )


def _figures(counters: Counters) -> Figures:
    lists = counters["friend_lists"]
    read = {
        "profiles": counters["preparevectors"]["ROWS_READ"],
        "interests": counters["read_interests"]["ROWS_USED"],
        # Friendships don't expire.
        "links": counters["read_links"]["ROWS_USED"] + counters["read_links"].get("ROWS_BEFORE_WINDOW", 0),
        "exclude": counters["read_exclude"]["ROWS_USED"],
    }
    profiled = counters["preparevectors"]["USERS"]
    active = counters["user_index"].get("USERS_WITH_ROWS", 0)
    in_both = profiled + active - counters["user_index"]["USERS"]
    return Figures(
        users=lists["USERS_WITH_LIST"],
        input_rows=read,
        rows=lists["SUGGESTIONS"],
        coverage=share(lists["USERS_SUGGESTED"], counters["user_index"]["USERS"]),
        concentration=share(lists["MOST_SUGGESTED"], lists["USERS_WITH_LIST"]),
        breadth={"users who are suggested": lists["USERS_SUGGESTED"], "suggestions": lists["SUGGESTIONS"]},
        matched={"the users with links or interests have a profile": share(in_both, active if profiled else 0)},
    )


def _has_times(settings: FriendSettings, files: Mapping[str, Sequence[InputFile]]) -> bool:
    """Whether a run's day may cut the links or the interests. A database's table is taken to have times."""
    from nearkin.friends.stages import read_interests, read_links

    if settings.link_table or settings.follow_table or settings.interest_table:
        return True
    readings = (reader.reading(settings) for reader in (read_interests, read_links))
    return any("time" in file.positions for reading in readings for file in reading.open(files[reading.source][:10]))


FRIEND_RECOMMENDATIONS = Pipeline(
    kind="friend_recommendations",
    settings=FriendSettings,
    summarise=_summarise_friends,
    view="nearkin.friends.view",
    contents=Contents(
        "friends",
        "lists",
        ("user", "friend"),
        _figures,
        user_columns=("id", "user", "friend"),
        id_columns={"user": ("friends", "user")},
        drawings=PORTRAYALS,
        user_reports=("most_suggested_user",),
    ),
    has_times=_has_times,
    stages=(
        preparevectors_stage(FriendSettings),
        *GROUPING,
        PLOTS,
        *READERS,
        *blending(READERS),
        Stage(
            "nearkin.friends.stages.friend_lists",
            "Scores each user's candidates, drops friends and blocks, keeps the best and says why.",
            needs=("user_index", *SCORING, "blend", "learn_ranker"),
            settings=("top", "max_lists", "weights", "max_shared"),
            tables=("friends",),
        ),
    ),
)
