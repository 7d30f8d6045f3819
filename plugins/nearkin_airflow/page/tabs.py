"""What each tab of a pipeline's page is given, besides the frame that they share."""

from typing import Any

from nearkin.errors import NearkinError
from nearkin.results.result import Result
from nearkin_airflow.page import charts, groups, lifts
from nearkin_airflow.page.address import Address
from nearkin_airflow.page.browsing.compare import compare, rivals, why_no_rival
from nearkin_airflow.page.browsing.lists import LINES_AT_ONCE
from nearkin_airflow.page.browsing.look_up import look_up, sample_users
from nearkin_airflow.page.browsing.visit import visit_of
from nearkin_airflow.page.figures import figures, reported, settings_used
from nearkin_airflow.page.results import Results


def content(
    results: Results, result: Result, address: Address, days: list[str], experiments: list[str]
) -> dict[str, Any]:
    deployment, manifest = results.deployment, result.manifest
    match address.tab:
        case "look-up":
            found, users = look_up(result, address), sample_users(deployment, result)
            return {"found": found, "sample_users": users, "at_once": LINES_AT_ONCE}
        case "visit":
            return {"visit": visit_of(result, address, deployment.values.get("signal", ()))}
        case "compare":
            return _comparing(results, result, address, experiments)
        case "run":
            return {"settings": settings_used(deployment, manifest), "stages": charts.stages(results, manifest, days)}
    return {
        "split_test": lifts.split_test(manifest),
        "trends": list(charts.trends(results, manifest, days)),
        "figures": [one for one in figures(results, manifest).values() if not one.trend and one.value is not None],
        "settings": settings_used(deployment, manifest),
        "ranker": reported(manifest, "learn_ranker"),
        "histogram": charts.histogram(manifest),
        "groups": groups.first_groups(result),
        "plots": groups.plots(result),
    }


def _comparing(results: Results, result: Result, address: Address, experiments: list[str]) -> dict[str, Any]:
    choices, comparison, problem = rivals(results, result, experiments), None, ""
    against = address.against or next(iter(choices), "")
    try:
        if against in choices:
            comparison = compare(results, result, against, address)
        elif against:
            problem = why_no_rival(results, result, against)
    except NearkinError as error:
        problem = str(error)
    return {
        "choices": choices,
        "against": against,
        "comparison": comparison,
        "problem": problem,
        "sample_users": sample_users(results.deployment, result),
        "at_once": LINES_AT_ONCE,
    }
