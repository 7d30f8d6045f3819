"""The rules of a published result, rebuilt from its table ``items``."""

import pyarrow as pa

from nearkin.arrays import to_numpy
from nearkin.items.rule_texts import most_repurchases, parse_cap
from nearkin.items.rules.rules import Rules
from nearkin.items.tables import ITEMS
from nearkin.ranking.popular import Popular
from nearkin.results.result import Result


def published_rules(result: Result) -> tuple[pa.Array, Rules, Popular]:
    """The items' ids, the rules over their positions, and the popular items in the order in which they fill lists."""
    settings, rows = result.manifest.settings, result.read(ITEMS)
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    limits = [parse_cap(text)[1] for text in settings["at_most"]]
    rules = Rules.of(columns, limits, most_repurchases(settings["max_repurchases"], settings["top"]))
    return columns["item"], rules, rules.fillers(Popular.of(to_numpy(columns["share"]), rules.allowed))
