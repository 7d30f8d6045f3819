"""Tells Airflow's notifiers of a run that failed, or whose result was refused."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any
from urllib.parse import urljoin

from airflow.sdk import BaseNotifier, Context

from nearkin.app.config import NotifyConfig
from nearkin.errors import InputError
from nearkin_airflow.handoff import PLAN_TASK
from nearkin_airflow.links import page_url
from nearkin_airflow.trouble import TROUBLE_KEY, Trouble

_STOPPED = "The task was stopped before it could say why. It may have run out of memory, or lost its worker."
_TEXT = "{{ nearkin.title }}\n{{ nearkin.message }}\n{{ nearkin.log_url }}"
_HTML = (
    "<p>{{ nearkin.title | e }}</p><p>{{ nearkin.message | e }}</p>"
    '<p><a href="{{ nearkin.log_url | e }}">The log of {{ nearkin.task | e }}</a></p>'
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
    """A DAG's callback. A task's own would be lost with a task that is killed, and sent twice if two fail."""

    wanted: Sequence[NotifyConfig]

    def __call__(self, context: Context) -> None:
        task = context["ti"]
        trouble = _trouble_of(context)
        # Whoever tries something out is watching, and the pipeline's result is unharmed.
        if trouble.is_experiment:
            return
        run = f"{task.dag_id} for {trouble.day}" if trouble.day else task.dag_id
        outcome = "was refused" if trouble.kind == "refused" else f"failed in {task.task_id}"
        facts = {
            "kind": trouble.kind,
            "title": f"Nearkin: {run} {outcome}",
            "message": trouble.message,
            "day": trouble.day,
            "task": task.task_id,
            "log_url": task.log_url,
            "page_url": urljoin(task.log_url, page_url(task.dag_id)),
        }
        for wanted in self.wanted:
            if trouble.kind in wanted.on:
                try:
                    make_notifier(wanted)(context | {"nearkin": facts})
                except Exception:
                    _log.exception("The notifier %s failed.", wanted.notifier)


def _trouble_of(context: Context) -> Trouble:
    task = context["ti"]
    left = task.xcom_pull(task_ids=task.task_id, key=TROUBLE_KEY)
    if left and left["kind"] != "waiting":
        return Trouble(**left)
    run = left or task.xcom_pull(task_ids=PLAN_TASK) or {}
    return Trouble("failed", _STOPPED, run.get("day"), run.get("is_experiment", False))
