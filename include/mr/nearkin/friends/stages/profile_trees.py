"""Vectors and groups in; a search tree of all distinct profiles, and one of each group's, out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.friends.inputs import numbers_of
from nearkin.friends.matrix import INDEX
from nearkin.friends.profiles import FOREST, Profiles, open_forest
from nearkin.friends.settings import FriendSettings
from nearkin.groups.stages.groups import ASSIGNED
from nearkin.ingest.profiles.users import USERS, Users
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.tree import Tree
from nearkin.storage import Location

_USUAL_WIDTH = 11


@dataclass(frozen=True)
class PlantTrees(Job[Location]):
    """Writes the forest. Notes where its trees end, and the seconds that a search for every profile would take."""

    users: list[Location]
    """The file of the profiles' vectors, if there are any."""
    assigned: list[Location]
    """The file of their groups, if there are any."""
    index: Location

    def splits(self) -> list[Location]:
        return self.users

    def map(self, split: Location, task: Task) -> Note:
        users = Users.from_bytes(split.view())
        everybody = Block.read(self.index).arrow("users")
        # Integer ids order differently if another input makes them text, so the profiles are numbered anew.
        numbers = numbers_of(users.ids, everybody)
        order = np.argsort(numbers, kind="stable")
        renumbered = Users.of(users.ids, users.vectors[order])
        points = renumbered.points()
        profile_of = np.full(len(everybody), ABSENT)
        profile_of[numbers[order]] = renumbered.point_of
        groups = np.ones(len(points.vectors), np.int32)
        for file in self.assigned:
            groups[renumbered.point_of] = Block.read(file)["groups"][users.point_of[order]]

        ends = [0]
        seconds = 0.0
        places = np.empty(len(groups), np.uint32)
        with task.create(FOREST) as forest:
            for chosen in _subsets(groups):
                task.heartbeat()
                tree = Tree.build(points.vectors[chosen], np.arange(len(chosen) + 1), chosen)
                places[tree.members] = np.arange(len(chosen))
                tree.to_block().write(forest)
                ends.append(forest.tell())
                seconds = seconds or tree.seconds_per_query(partial(tree.nearest, count=_USUAL_WIDTH))
            members = numbers[order][points.members]
            Profiles(points.vectors, groups, points.offsets, members, profile_of, places).to_block().write(forest)
        task.count("TREES", len(ends) - 1)
        return {"ends": ends, "search_seconds": seconds * len(groups)}


def _subsets(groups: Array) -> Iterator[Array]:
    """The profiles of each tree: all of them, and then each group's if there are several."""
    yield np.arange(len(groups))
    if groups.max() > 1:
        by_group = np.argsort(groups, kind="stable")
        yield from (by_group[start:stop] for start, stop in pairwise(offsets_of(np.bincount(groups)[1:])))


def run(context: Context[FriendSettings]) -> Facts:
    vectors = context.work("preparevectors")
    users = vectors.files(USERS) if vectors.facts["users"] else []
    job = PlantTrees(users, context.work("groups").files(ASSIGNED), context.work("user_index").file(INDEX))
    return next(iter(context.run(job).mapped), {"ends": [], "search_seconds": 0})


def records(inspection: Inspection) -> Iterator[Record]:
    work = inspection.works["profile_trees"]
    for file in work.files(FOREST):
        for number, tree in enumerate(open_forest(file.view(), work.facts["ends"]).trees):
            yield Record(number or "all", {"profiles": len(tree.vectors), "leaves": len(tree.leaf_starts) - 1})
