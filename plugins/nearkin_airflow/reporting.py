"""What a task tells those who watch it: a stage's progress, and why it isn't done."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
)

from nearkin.contract.progress import Progress
from nearkin.errors import InputError, NearkinError, RefusalError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.form import in_form_words
from nearkin_airflow.request import day_of, is_experiment
from nearkin_airflow.trouble import TROUBLE_KEY, Kind, Trouble

_SECONDS_BETWEEN_LINES = 5


class LogProgress(Progress):
    def __init__(self, log: Any, on_link: Callable[[str], None]) -> None:
        self._log = log
        self._on_link = on_link
        self._last_line = ""
        self._next_time = 0.0

    def advance(self, job: str, mapped: float, reduced: float | None) -> None:
        line = f"{job}: map {mapped:.0%}" + ("" if reduced is None else f", reduce {reduced:.0%}")
        finished = mapped == 1 and reduced in (None, 1)
        if line != self._last_line and (finished or time.monotonic() >= self._next_time):
            self._log.info("%s", line)
            self._last_line, self._next_time = line, time.monotonic() + _SECONDS_BETWEEN_LINES

    def tell(self, message: str) -> None:
        self._log.info("%s", message)

    def link(self, url: str) -> None:
        self._log.info("Running at %s", url)
        self._on_link(url)


@contextmanager
def reporting_trouble(deployment: Deployment, context: Context) -> Iterator[None]:
    """Leaves a failure's cause in XCom. Bad input is not retried."""
    try:
        yield
    except (AirflowRescheduleException, AirflowSkipException):
        raise
    except InputError as error:
        message = in_form_words(str(error), deployment.pipeline.settings)
        report(deployment, context, "refused" if isinstance(error, RefusalError) else "failed", message)
        raise AirflowFailException(message) from None
    except (NearkinError, OSError, AirflowSensorTimeout) as error:
        report(deployment, context, "failed", str(error))
        raise
    except Exception as error:
        # A library's message may hold a password, which Airflow masks only in logs.
        report(deployment, context, "failed", f"{type(error).__name__}. The task's log has the details.")
        raise


def report(deployment: Deployment, context: Context, kind: Kind, message: str) -> None:
    dag_run, day = context["dag_run"], None
    with suppress(InputError):
        asked = (dag_run.conf or {}).get("day")
        day = day_of(dag_run, asked, deployment.timezone, scheduled=bool(deployment.entry.schedule))
    trouble = Trouble(kind, message, day.isoformat() if day else None, is_experiment(deployment, dag_run))
    context["ti"].xcom_push(TROUBLE_KEY, asdict(trouble))
