"""Who counts as unknown to a result of item recommendations, and so is given its popular items."""

import pyarrow as pa

from nearkin.items.tables import ITEMS, POPULAR_ITEMS, UNSERVED
from nearkin.results.manifest import Manifest
from nearkin.results.result import Result


def serves_strangers(manifest: Manifest) -> bool:
    """Whether the result names everyone that its run knew. If not, a user with no list may have the popular items."""
    return not manifest.settings["users"] and (ITEMS in manifest.tables or manifest.settings["fallback"])


def is_stranger(result: Result, user: str) -> bool:
    """Whether a user who has no list is unknown to the run."""
    is_unserved = UNSERVED in result.manifest.tables and len(result.look_up(UNSERVED, "user", user))
    return serves_strangers(result.manifest) and not is_unserved


def items_for_strangers(result: Result) -> pa.Array:
    """The ids of the most popular items that the run's rules allow, in order."""
    settings = result.manifest.settings
    if POPULAR_ITEMS in result.manifest.tables:
        return result.read(POPULAR_ITEMS)["item"].combine_chunks()[: settings["top"]]
    # These load kernels, which no other look-up needs.
    from nearkin.arrays import to_arrow
    from nearkin.items.rules.published import published_rules

    items, rules, fillers = published_rules(result)
    return items.take(to_arrow(rules.for_strangers(fillers, len(items), settings["top"]).columns))
