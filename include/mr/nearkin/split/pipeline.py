"""The stages of a split test."""

from nearkin.contract.contents import Contents, Counters, Figures, share
from nearkin.contract.pipeline import Pipeline, Stage
from nearkin.contract.settings import bad_rows_table
from nearkin.ingest.events.settings import ROW_READING, reads_table
from nearkin.split.settings import SplitSettings, moved_users
from nearkin.units import counted

_DIVIDING = ("name", "arm")


def _summarise(counters: Counters) -> str:
    assigned, lists = counters["assign"], counters["lists"]
    return (
        f"{counted(assigned['USERS'], 'user')} in {assigned['ARMS']} arms, with "
        f"{counted(lists.get('RECOMMENDATIONS', 0), 'recommendation')} for {lists.get('USERS_WITH_LIST', 0):,} of them."
    )


def _figures(counters: Counters) -> Figures:
    assigned, lists = counters["assign"], counters["lists"]
    matched = share(assigned.get("CUSTOMERS_IN_RESULTS"), assigned.get("CUSTOMERS", 0))
    return Figures(
        users=lists.get("USERS_WITH_LIST", 0),
        input_rows={"orders": counters["read_orders"].get("ROWS_USED", 0)},
        rows=lists.get("RECOMMENDATIONS", 0),
        matched={"the customers in the orders are known to the arms' results": matched},
    )


SPLIT_TEST = Pipeline(
    kind="split_test",
    settings=SplitSettings,
    summarise=_summarise,
    view="nearkin.split.view",
    conflict=moved_users,
    contents=Contents(
        "recommendations",
        "lists",
        ("user", "item"),
        _figures,
        user_columns=("user",),
        id_columns={"user": ("arms", "user")},
    ),
    stages=(
        Stage(
            "nearkin.split.stages.read_orders",
            "Parses the orders, if there are any. Each day's files are parsed once.",
            settings=("orders", *ROW_READING),
            volatile=reads_table,
            tables=(bad_rows_table("orders"),),
        ),
        Stage(
            "nearkin.split.stages.assign",
            "Puts everyone whom the arms' results or the orders know into an arm.",
            needs=("read_orders",),
            settings=(*_DIVIDING, "drop_users"),
            tables=("arms",),
        ),
        Stage(
            "nearkin.split.stages.lists",
            "Takes each user's list from their arm.",
            needs=("assign",),
            settings=(*_DIVIDING, "drop_users"),
            tables=("recommendations", "popular_items", "withheld", "items"),
        ),
        Stage(
            "nearkin.split.stages.outcomes",
            "With orders: each arm's buyers and value, and how sure its difference from the first arm is.",
            needs=("read_orders", "assign"),
            settings=(*_DIVIDING, "since", "value", "day", "timezone"),
            tables=("outcomes",),
        ),
    ),
)
