"""Holds the server to its own OpenAPI description, on requests that schemathesis makes up from it."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import positive_data_acceptance

from nearkin import api
from nearkin.app.serving.following import Follower
from nearkin.app.serving.web.routes import make_app
from tests.items.baskets.test_bought_together import HEADER, orders
from tests.items.reference import write_rows

PATHS = "/recommendations", "/similar", "/bought-together"


@pytest.fixture(scope="module")
def description(nearkin, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("described"), orders(200)
    items = [(item, 1) for item in sorted({row[HEADER.index("sku")] for row in rows})]
    catalogue = write_rows(folder / "items.csv", items, ["item", "stock"])
    nearkin("recommend", write_rows(folder / "in.csv", rows, HEADER), "--output", folder / "out")
    app = make_app(Follower(api.open(folder / "out", catalogue=catalogue), print))
    # A query that is too long is refused too, with 414.
    config = schemathesis.Config.from_dict({"checks": {"negative_data_rejection": {"expected-statuses": ["4xx"]}}})
    return schemathesis.openapi.from_asgi("/openapi.json", app, config=config, headers={"Host": "localhost"})


@pytest.mark.parametrize(
    ("method", "path"),
    [*((method, path) for method in ("GET", "POST") for path in PATHS), ("GET", "/friends"), ("GET", "/health")],
)
@settings(max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_it_answers_as_described(description, method, path, data):
    mode = GenerationMode.POSITIVE if path == "/health" else data.draw(st.sampled_from(GenerationMode))
    case = data.draw(description[path][method].as_strategy(generation_mode=mode))
    # No schema can say which texts are conditions on this catalogue, or that a user and a cart don't go together.
    case.call_and_validate(base_url="http://localhost", excluded_checks=[positive_data_acceptance])
