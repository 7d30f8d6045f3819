"""What is known of how to reach a bucket. Whatever isn't given comes from the cloud's usual places."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Login:
    key_id: str | None = None
    secret: str | None = None
    session_token: str | None = None
    profile: str | None = None
    region: str | None = None
    endpoint: str | None = None
    verify: str | bool | None = None
    """The file of the authorities that may sign an S3 server's certificate, or False to take any certificate."""
    key_file: str | None = None
    """The path of a Google service account's key."""
    key_json: str | None = None
    """The content of such a file."""


LogIn = Callable[[], Login]
"""It is first called when a bucket is first asked something, so never while a DAG is parsed."""
