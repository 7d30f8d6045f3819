"""What a result of item recommendations holds."""

from nearkin.contract.contents import Contents, Counters, Figures, share


def _figures(counters: Counters) -> Figures:
    lists, index = counters["partial_multiply"], counters["item_index"]
    uncatalogued = index.get("ITEMS_NOT_IN_CATALOGUE")
    catalogued = None if uncatalogued is None else index["ITEMS"] - uncatalogued
    return Figures(
        users=lists["USERS_WITH_LIST"],
        input_rows={
            "input": counters["read_ratings"]["ROWS_USED"],
            "catalogue": counters.get("read_catalogue", {}).get("ITEMS", 0),
        },
        rows=lists["RECOMMENDATIONS"],
        coverage=share(lists.get("ITEMS_LISTED"), index["ITEMS"]),
        concentration=share(lists.get("BESTSELLERS_LISTED"), lists["RECOMMENDATIONS"]),
        breadth={
            "items on some list": lists.get("ITEMS_LISTED"),
            "items that --only offers": counters.get("rules", {}).get("ITEMS_OFFERED"),
            "recommendations": lists["RECOMMENDATIONS"],
        },
        matched={"the input's items are in the catalogue": share(catalogued, index["ITEMS"])},
    )


CONTENTS = Contents(
    "recommendations",
    "lists",
    ("user", "item"),
    _figures,
    user_columns=("user",),
    user_blocks=("histories-", "latest", "people"),
    id_columns={"user": ("recommendations", "user"), "item": ("similar_items", "item")},
)
