"""The stages of user distances."""

from nearkin.contract.contents import Contents, Counters, Figures
from nearkin.contract.pipeline import Pipeline, Stage
from nearkin.distances.settings import DistanceSettings
from nearkin.ingest.profiles.stage import preparevectors_stage
from nearkin.units import counted


def _summarise(counters: Counters) -> str:
    found = counters["pairwise_distance"]
    return f"{counted(found['REDUCE_COUNTER'], 'pair')} of {counted(found['MAP_COUNTER'], 'user')}."


def _figures(counters: Counters) -> Figures:
    found = counters["pairwise_distance"]
    return Figures(
        users=found["MAP_COUNTER"],
        input_rows={"input": counters["preparevectors"]["ROWS_READ"]},
        rows=found["REDUCE_COUNTER"],
        breadth={"distinct profiles": counters["preparevectors"]["DISTINCT_VECTORS"]},
    )


USER_DISTANCES = Pipeline(
    kind="user_distances",
    settings=DistanceSettings,
    summarise=_summarise,
    view="nearkin.distances.view",
    contents=Contents(
        "distances",
        "pairs",
        ("id1", "id2"),
        _figures,
        user_columns=("id", "id1", "id2", "other"),
        id_columns={"user": ("vectors", "id")},
    ),
    stages=(
        preparevectors_stage(DistanceSettings),
        Stage(
            "nearkin.distances.stages.pairwise_distance",
            "Every pair of users once, or only the near ones, in order of distance.",
            needs=("preparevectors",),
            settings=("max_distance", "nearest", "max_hours"),
            tables=("distances", "nearest"),
        ),
    ),
)
