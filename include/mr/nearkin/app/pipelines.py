"""Every kind of pipeline, by name."""

from nearkin.contract.pipeline import Pipeline
from nearkin.distances.pipeline import USER_DISTANCES
from nearkin.friends.pipeline import FRIEND_RECOMMENDATIONS
from nearkin.groups.pipeline import USER_GROUPS
from nearkin.items.pipeline import ITEM_RECOMMENDATIONS
from nearkin.split.pipeline import SPLIT_TEST

PIPELINES: dict[str, Pipeline] = {
    pipeline.kind: pipeline
    for pipeline in (ITEM_RECOMMENDATIONS, USER_DISTANCES, USER_GROUPS, FRIEND_RECOMMENDATIONS, SPLIT_TEST)
}
