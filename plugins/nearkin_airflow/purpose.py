"""What a run was, as its first tasks recorded it. The configuration may have changed since, so nothing else can say."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

from nearkin_airflow.handoff import PLAN_TASK

PURPOSE_KEY = "nearkin_purpose"
"""The scheduler looks for it in the runs of every DAG, so no other's may have this name."""
INPUT_TASK = "wait_for_input"
RECORDING_TASKS = PLAN_TASK, INPUT_TASK
"""Those that read the request. The later has the last word, since it can be cleared alone."""


@dataclass(frozen=True)
class Purpose:
    kind: Literal["own", "experiment", "mistake"]
    """The pipeline's own run, an experiment, or a person's request that can't be meant as it stands."""
    day: str | None = None
    experiment: str | None = None
    """The experiment's name."""

    @classmethod
    def first_of(cls, xcoms: Iterable[Any]) -> Self | None:
        """From the XComs of the ``RECORDING_TASKS``. An XCom backend of the user's may leave a reference instead."""
        return next((cls(**value) for value in xcoms if isinstance(value, dict)), None)
