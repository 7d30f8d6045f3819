"""Airflow takes a day for done once any run has its partition date. So only a pipeline's own runs keep theirs."""

from typing import Any

from airflow.listeners import hookimpl


@hookimpl
def on_dag_run_success(dag_run: Any) -> None:
    _give_up_the_day(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: Any) -> None:
    _give_up_the_day(dag_run)


def _give_up_the_day(dag_run: Any) -> None:
    """The run is the scheduler's own row, and is saved with its new state. Its partition key still names the day."""
    if dag_run.partition_date is None or dag_run.run_type not in ("manual", "backfill", "operator_triggered"):
        return
    from sqlalchemy.orm import object_session

    from nearkin_airflow.purpose import PURPOSE_KEY, RECORDING_TASKS, Purpose

    session = object_session(dag_run)
    tasks = (dag_run.get_task_instance(name, session=session) for name in RECORDING_TASKS)
    purpose = Purpose.first_of(
        task.xcom_pull(task.task_id, key=PURPOSE_KEY, session=session) for task in tasks if task is not None
    )
    if purpose and purpose.kind != "own":
        dag_run.partition_date = None
