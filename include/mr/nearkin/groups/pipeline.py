"""The stages of groups."""

from nearkin.contract.contents import Contents, Counters, Figures
from nearkin.contract.pipeline import Pipeline, Stage
from nearkin.groups.settings import GroupSettings
from nearkin.ingest.profiles.stage import preparevectors_stage
from nearkin.units import counted

GROUPING = (
    Stage(
        "nearkin.groups.stages.cutoff",
        "The distance within which users count as neighbours.",
        needs=("preparevectors",),
        settings=("grouped", "cutoff", "cutoff_percent", "max_hours"),
    ),
    Stage(
        "nearkin.groups.stages.density",
        "How crowded it is around each user.",
        needs=("preparevectors", "cutoff"),
        settings=("kernel",),
    ),
    Stage(
        "nearkin.groups.stages.delta",
        "Each user's distance to the nearest denser user.",
        needs=("preparevectors", "cutoff", "density"),
    ),
    Stage(
        "nearkin.groups.stages.groups",
        "Chooses the centres, gives each user a group, and describes the groups.",
        needs=("preparevectors", "cutoff", "delta"),
        settings=("groups", "kernel"),
        tables=("groups", "descriptions"),
    ),
)
PLOTS = Stage(
    "nearkin.groups.stages.plots",
    "Draws the decision graph and the groups.",
    needs=("preparevectors", "groups"),
    settings=("scale",),
    tables=("plots",),
)
PORTRAYALS = (*PLOTS.tables, "descriptions")
"""They name nobody, but show users' values. So an erasure removes them, until the next run."""


def _summarise_groups(counters: Counters) -> str:
    users, groups = counters["preparevectors"]["USERS"], counters["groups"]["GROUPS"]
    return f"{counted(users, 'user')} in {counted(groups, 'group')}."


def _figures(counters: Counters) -> Figures:
    profiles = counters["preparevectors"]
    return Figures(
        users=profiles["USERS"],
        input_rows={"input": profiles["ROWS_READ"]},
        rows=profiles["USERS"],
        breadth={"distinct profiles": profiles["DISTINCT_VECTORS"]},
    )


USER_GROUPS = Pipeline(
    kind="user_groups",
    settings=GroupSettings,
    summarise=_summarise_groups,
    view="nearkin.groups.view",
    contents=Contents(
        "groups",
        "groups",
        ("id", "group"),
        _figures,
        user_columns=("id",),
        id_columns={"user": ("groups", "id")},
        drawings=PORTRAYALS,
    ),
    stages=(preparevectors_stage(GroupSettings), *GROUPING, PLOTS),
)
