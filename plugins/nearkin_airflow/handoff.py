"""What the task ``plan`` hands to the later tasks of its run, through XCom."""

from dataclasses import dataclass
from typing import Self

from airflow.sdk import Context

from nearkin.errors import InputError

PLAN_TASK = "plan"


@dataclass(frozen=True)
class Handoff:
    plan_id: str
    output: str
    day: str | None
    is_experiment: bool
    fingerprints: dict[str, str]

    @classmethod
    def pull(cls, context: Context) -> Self:
        pushed = context["ti"].xcom_pull(task_ids=PLAN_TASK)
        if not pushed:
            raise InputError(f"This run has no plan. Clear the task {PLAN_TASK} with everything downstream.")
        return cls(**pushed)
