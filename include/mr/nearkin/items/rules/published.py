"""The rules of a published result, rebuilt from its table ``items``."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from nearkin.arrays import to_arrow, to_numpy
from nearkin.items.model.products import PRODUCT, SALES, Products
from nearkin.items.rule_texts import most_repurchases, parse_cap
from nearkin.items.rules.rules import OFFERED, Rules
from nearkin.items.tables import ITEMS
from nearkin.kernels.numbering import number, positions
from nearkin.ranking.popular import Popular
from nearkin.results.result import Result


def published_products(result: Result) -> Products | None:
    """None for a run without ``--product``."""
    if not result.manifest.settings.get("product"):
        return None
    return Products.of_table(pa.concat_tables(result.batches(ITEMS, ["item", PRODUCT, SALES])))


def as_listed(result: Result) -> Callable[[pa.Array], pa.Array]:
    """A function from ids of any type to those by which the result's lists name the same products."""
    if (products := published_products(result)) is None:
        return lambda ids: ids
    leads = number(products.leads)[0]
    variants, offered = products.among(leads), None
    if OFFERED in result.manifest.tables[ITEMS].columns:
        offered = to_numpy(result.read(ITEMS)[OFFERED].combine_chunks())[positions(variants.ids, products.variants)]
    shown = variants.ids.take(to_arrow(variants.best(offered)[positions(products.leads, leads)]))
    return replace(products, leads=shown).matching_leads


def published_rules(result: Result) -> tuple[pa.Array, Rules, Popular]:
    """The items' ids, the rules over their positions, and the popular items in the order in which they fill lists."""
    settings, rows = result.manifest.settings, result.read(ITEMS)
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    limits = [parse_cap(text)[1] for text in settings["at_most"]]
    rules = Rules.of(columns, limits, most_repurchases(settings["max_repurchases"], settings["top"]))
    return columns["item"], rules, rules.fillers(Popular.of(to_numpy(columns["share"]), rules.allowed))
