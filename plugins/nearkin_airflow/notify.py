"""Tells Airflow's notifiers of a run that failed, or whose result was refused or flagged."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urljoin

from airflow.sdk import BaseNotifier, BaseXCom, Context, conf

from nearkin.app.config import NotifyConfig
from nearkin.errors import InputError
from nearkin_airflow.links import airflow_url, page_url
from nearkin_airflow.purpose import PURPOSE_KEY, RECORDING_TASKS, Purpose
from nearkin_airflow.trouble import TROUBLE_KEY

FLAGS_KEY = "flags"
_GONE = "The task that failed is no longer in the DAG. The run's page has its log."
_STOPPED = "The task was stopped before it could say why. It may have run out of memory, or lost its worker."
_AIRFLOWS_DEFAULT_HOST = "http://localhost:8080/"
_TEXT = "{{ nearkin.title }}\n{{ nearkin.message }}\n{{ nearkin.log_url }}"
_HTML = (
    "<p>{{ nearkin.title | e }}</p><p>{{ nearkin.message | e }}</p>"
    '<p><a href="{{ nearkin.log_url | e }}">The log of {{ (nearkin.task or "the run") | e }}</a></p>'
    '<p><a href="{{ nearkin.page_url | e }}">The results page</a></p>'
)
# By the names that providers give them. Left alone, a notifier wouldn't say the cause.
_WORDING = {
    **dict.fromkeys(("subject", "title", "summary"), "{{ nearkin.title }}"),
    **dict.fromkeys(("text", "body", "message"), _TEXT),
    "html_content": _HTML,
}

_log = logging.getLogger(__name__)


def make_notifier(wanted: NotifyConfig) -> BaseNotifier:
    try:
        kind = resolve_name(wanted.notifier)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Can't import the notifier {wanted.notifier}: {error}. Is its provider installed?") from None
    if not (isinstance(kind, type) and issubclass(kind, BaseNotifier)):
        raise InputError(f"{wanted.notifier} is not one of Airflow's notifiers.")
    taken = inspect.signature(kind).parameters.keys() & kind.template_fields
    wording = {} if "template" in wanted.arguments else {name: _WORDING[name] for name in taken & _WORDING.keys()}
    arguments: dict[str, Any] = wording | wanted.arguments
    try:
        return kind(**arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"The notifier {wanted.notifier} doesn't take these arguments: {error}") from None


@dataclass(frozen=True)
class Notify:
    """Callbacks that send only of a pipeline's own runs. Whoever tries something out, or mistypes, is watching."""

    wanted: Sequence[NotifyConfig]

    def of_failure(self, context: Context) -> None:
        """The DAG's callback. A task's own would be lost with a task that is killed, and sent twice if two fail."""
        if (task := context.get("ti")) is None:
            self._send(context, "failed", "failed", _GONE)
            return
        left = _xcom(context, task.task_id, TROUBLE_KEY)
        kind, message = (left["kind"], left["message"]) if left and left["kind"] != "waiting" else ("failed", _STOPPED)
        self._send(context, kind, "was refused" if kind == "refused" else f"failed in {task.task_id}", message)

    def of_flags(self, context: Context) -> None:
        """The callback of ``publish``, so that it is sent once for a result, whatever becomes of the exports."""
        if flags := _xcom(context, context["ti"].task_id, FLAGS_KEY):
            self._send(context, "flagged", "was published, but flagged", " ".join(flags))

    def _send(self, context: Context, kind: str, outcome: str, message: str) -> None:
        name, task = context["dag"].dag_id, context.get("ti")
        # Any task may find out that the request was a mistake.
        tasks = (task.task_id, *RECORDING_TASKS) if task else RECORDING_TASKS
        purpose = Purpose.first_of(_xcom(context, one, PURPOSE_KEY) for one in tasks) or Purpose("own")
        if purpose.kind != "own":
            return
        host = conf.get("api", "base_url", fallback="") or _AIRFLOWS_DEFAULT_HOST
        facts = {
            "kind": kind,
            "title": f"Nearkin: {name}{f' for {purpose.day}' if purpose.day else ''} {outcome}",
            "message": message,
            "day": purpose.day,
            "task": task.task_id if task else None,
            "log_url": task.log_url if task else urljoin(host, airflow_url(f"dags/{name}/runs/{context['run_id']}")),
            "page_url": urljoin(host, page_url(name, day=purpose.day if kind == "flagged" else None)),
        }
        for wanted in self.wanted:
            if kind in wanted.on:
                try:
                    make_notifier(wanted)(context | {"nearkin": facts})
                except Exception:
                    _log.exception("The notifier %s failed.", wanted.notifier)


def _xcom(context: Context, task_id: str, key: str) -> Any:
    """Airflow gives a callback no task instance if the failed task has left the DAG."""
    if task := context.get("ti"):
        return task.xcom_pull(task_ids=task_id, key=key)
    try:
        return BaseXCom.get_one(key=key, dag_id=context["dag"].dag_id, task_id=task_id, run_id=context["run_id"])
    except Exception:
        _log.exception("Can't read the XCom %s of %s. The notice goes without it.", key, task_id)
        return None
