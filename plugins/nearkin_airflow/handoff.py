"""What the task ``plan`` hands to the later tasks of its run, through XCom."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from airflow.sdk import Context

from nearkin.errors import InputError
from nearkin_airflow.links import page_url

if TYPE_CHECKING:
    from nearkin_airflow.deployment import Deployment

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

    def results_url(self, deployment: "Deployment") -> str:
        name = deployment.experiments.name_of(deployment.config.locate(self.output)) if self.is_experiment else None
        return page_url(deployment.name, day=self.day, experiment=name)
