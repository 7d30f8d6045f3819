"""A real S3 server on loopback, for modules with ``pytest_plugins = ["tests.buckets"]``.

Tests import it too, before pytest would rewrite its asserts: PYTEST_DONT_REWRITE
"""

import os
from uuid import uuid4

import pytest

from nearkin.storage import locate
from sandbox import bucket as sandbox
from sandbox.relay import relaying


def point_at(monkeypatch, endpoint, key="writer"):
    """Locations made from now on reach only this server, whatever credentials the machine has."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    for name, value in sandbox.environment(endpoint, key).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def s3_endpoint():
    if sandbox.program() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs SeaweedFS: {sandbox.INSTALL}")
    # With more, it spends much of its time on waking its threads.
    with sandbox.serving(cores=1) as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """A new, empty folder there."""
    point_at(monkeypatch, s3_endpoint)
    return locate(f"s3://{sandbox.BUCKET}/{uuid4().hex}")


@pytest.fixture
def relay(s3_endpoint, bucket, monkeypatch):
    """``bucket`` is reached through it."""
    with relaying(s3_endpoint) as relay:
        point_at(monkeypatch, relay.endpoint)
        yield relay
