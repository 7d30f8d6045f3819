"""Turns a pipeline's declared stages into tasks."""

from airflow.sdk import BaseOperator

from nearkin_airflow.deployment import Deployment
from nearkin_airflow.operators import PublishOperator, StageOperator
from nearkin_airflow.operators.export import ExportOperator
from nearkin_airflow.sensors import CommitSensor


def stages_after(start: BaseOperator, deployment: Deployment) -> list[BaseOperator]:
    """An operator a stage, each followed by a sensor on its commit. Returns the sensors at the end."""
    committed: dict[str, BaseOperator] = {}
    for stage in deployment.pipeline.stages:
        parents = [committed[parent] for parent in deployment.pipeline.parents(stage.name)]
        committed[stage.name] = CommitSensor(deployment=deployment, stage=stage.name)
        (parents or [start]) >> StageOperator(deployment=deployment, stage=stage.name) >> committed[stage.name]
    return [sensor for sensor in committed.values() if not sensor.downstream_task_ids]


def publish_after(stages: list[BaseOperator], deployment: Deployment) -> None:
    """``publish``, and then the pipeline's exports."""
    publish = PublishOperator(deployment=deployment)
    stages >> publish
    for wanted in deployment.entry.exports:
        publish >> ExportOperator(deployment=deployment, wanted=wanted)
