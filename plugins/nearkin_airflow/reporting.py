"""What a task tells those who watch it: what its run is, a stage's progress, and why it isn't done."""

import textwrap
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

from nearkin.app.config import Config
from nearkin.contract.progress import Progress
from nearkin.errors import BeforeInputError, InputError, NearkinError, RefusalError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.form import in_form_words
from nearkin_airflow.purpose import PURPOSE_KEY, Purpose
from nearkin_airflow.request import MistakeError, Request, day_of, read_request
from nearkin_airflow.trouble import TROUBLE_KEY, Kind, Trouble

_SECONDS_BETWEEN_LINES = 5
_LOG_WIDTH = 56
_ASKED_BY_A_PERSON = "manual", "backfill"


class LogProgress(Progress):
    def __init__(self, log: Any, deployment: Deployment, on_link: Callable[[str], None]) -> None:
        self._log = log
        self._model = deployment.pipeline.settings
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
        self._log.info("%s", in_form_words(message, self._model))

    def link(self, url: str) -> None:
        self._log.info("Running at %s", url)
        self._on_link(url)


def wrapped(message: str) -> str:
    """In lines that fit Airflow's view of a log in a small window. It cuts longer ones off at the edge."""
    return textwrap.fill(message, _LOG_WIDTH, break_long_words=False, break_on_hyphens=False)


def take_request(deployment: Deployment, site: Config, context: Context) -> Request:
    """Reads the run's request, and records its purpose. A run whose request can't be read is the pipeline's own."""
    dag_run = context["dag_run"]
    try:
        request = read_request(deployment, site, dag_run)
    except Exception:
        day = None
        with suppress(InputError):
            asked = (dag_run.conf or {}).get("day")
            day = day_of(dag_run, asked, deployment.timezone, scheduled=deployment.is_nightly)
        _record(context, Purpose("own", day.isoformat() if day else None))
        raise
    _record(context, request.purpose)
    return request


@contextmanager
def reporting_trouble(deployment: Deployment, context: Context, log: Any) -> Iterator[None]:
    """Leaves a failure's cause in XCom and in a line of the log. Bad input is not retried."""
    try:
        yield
    except (AirflowRescheduleException, AirflowSkipException):
        raise
    except InputError as error:
        message = in_form_words(str(error), deployment.pipeline.settings)
        # Airflow's log shows the first error too, whatever is raised from it.
        error.args = (message,)
        log.error("%s", wrapped(message))
        report(context, "refused" if isinstance(error, RefusalError) else "failed", message)
        # A request that another DAG sent has nobody watching it.
        if isinstance(error, MistakeError | BeforeInputError) and context["dag_run"].run_type in _ASKED_BY_A_PERSON:
            _record(context, Purpose("mistake"))
        raise AirflowFailException(message) from None
    except (NearkinError, OSError, AirflowSensorTimeout) as error:
        log.error("%s", wrapped(str(error)))
        report(context, "failed", str(error))
        raise
    except Exception as error:
        # A library's message may hold a password, which Airflow masks only in logs.
        report(context, "failed", f"{type(error).__name__}. The task's log has the details.")
        raise


def report(context: Context, kind: Kind, message: str) -> None:
    context["ti"].xcom_push(TROUBLE_KEY, asdict(Trouble(kind, message)))


def _record(context: Context, purpose: Purpose) -> None:
    context["ti"].xcom_push(PURPOSE_KEY, asdict(purpose))
