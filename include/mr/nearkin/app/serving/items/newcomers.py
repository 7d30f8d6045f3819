"""Scores the items for someone with no history, by their profile."""

import numpy as np

from nearkin.app.serving.lists import IdIndex
from nearkin.app.serving.requests import Request
from nearkin.items.newcomers.people import values_of
from nearkin.items.newcomers.profiles import Profiles
from nearkin.items.tables import PROFILES
from nearkin.kernels.sparse import Rows
from nearkin.results.result import Result


class Newcomers:
    def __init__(self, result: Result) -> None:
        profiles = Profiles.open(lambda name: result.view(PROFILES, name))
        self._tastes, self._values, self._users = profiles.tastes, profiles.values, IdIndex(profiles.users)

    def scores(self, request: Request) -> Rows | None:
        """One row, by the request's profile or else by its user's. None if that says nothing."""
        if request.profile:
            found = values_of(self._tastes.columns, request.profile)
            values = Rows.of_ones(np.array([0, len(found)]), found)
        elif request.user is not None and (row := self._users.find(request.user)) is not None:
            values = self._values.part(row, row + 1)
        else:
            return None
        return self._tastes.scores(values) if len(values.columns) and len(self._tastes.lifts) else None
