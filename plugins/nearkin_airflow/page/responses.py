"""Turns templates and errors into pages."""

from typing import Any, NamedTuple

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from nearkin.errors import NearkinError
from nearkin.units import counted
from nearkin_airflow.links import airflow_url, page_url
from nearkin_airflow.page import wording

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src 'self'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.globals |= {"page_url": page_url, "airflow_url": airflow_url, "counted": counted, "wording": wording}
_templates.filters |= {name: getattr(wording, name) for name in ("number", "percent", "seconds", "label", "width")}


class Link(NamedTuple):
    words: str
    url: str


class PageError(Exception):
    def __init__(self, status: int, heading: str, advice: str, link: Link | None = None, cause: str = "") -> None:
        self.status, self.heading, self.advice, self.link, self.cause = status, heading, advice, link, cause


def render(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(**values), status, HEADERS)


def error_page(request: Request, error: Exception) -> HTMLResponse:
    page = _explained(error)
    return render("error.html", page.status, error=page, pipelines=())


def _explained(error: Exception) -> PageError:
    match error:
        case PageError():
            return error
        case RequestValidationError():
            cause = " ".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors())
            return PageError(400, "This address has a mistake", "Mend it, or start again.", cause=cause)
        case HTTPException():
            return PageError(error.status_code, "There is no such page", "Check the address, or start again.")
        case NearkinError() | OSError():
            advice = "Airflow's API server must be able to read the root. Reload this page once it can."
            return PageError(503, "The results can't be read", advice, cause=str(error))
    advice = "The log of Airflow's API server has the cause. Runs and published results aren't affected."
    return PageError(500, "This page failed", advice)
