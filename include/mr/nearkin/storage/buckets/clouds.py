"""Makes obstore's client of a bucket, with its cloud's usual credentials."""

import errno
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import GCSStore, S3Store

from nearkin.errors import InputError
from nearkin.extras import needing
from nearkin.storage.buckets.login import Login

Store = S3Store | GCSStore

_TIMEOUT = timedelta(minutes=2)
# These take a few seconds, and spare a large upload a new start. The client waits out what lasts longer.
_RETRIES: Any = {"max_retries": 8, "retry_timeout": _TIMEOUT, "backoff": {"max_backoff": timedelta(seconds=5)}}
# botocore renews credentials a quarter of an hour before they expire, and obstore asks five minutes early.
_ASK_AGAIN = timedelta(minutes=10)


def open_store(scheme: str, bucket: str, login: Login) -> Store:
    variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(("AWS_", "GOOGLE_")))
    return _shared_store(scheme, bucket, login, tuple(variables))


def options_of(store: Store) -> dict[str, str]:
    """The same login, for another library that is built on ``object_store``."""
    options: dict[str, Any] = {**store.config, "allow_http": (store.client_options or {}).get("allow_http")}
    if isinstance(store, S3Store):
        provide: Any = store.credential_provider
        options |= {f"aws_{name}": value for name, value in provide().items() if name != "expires_at"}
        options["aws_endpoint_url"] = options.pop("aws_endpoint_url_s3", None) or options.pop("endpoint_url_s3", None)
    return {name: str(value) for name, value in options.items() if value}


@lru_cache(32)
def _shared_store(scheme: str, bucket: str, login: Login, _variables: object) -> Store:
    try:
        return _s3(bucket, login) if scheme == "s3" else _google(bucket, login)
    except (BaseError, ValueError) as error:
        if kind := re.search(r"unknown variant `(\w+)`", str(error)):
            raise InputError(
                f"Can't log in to {scheme}://{bucket} with a key file of the type {kind[1]}. Give one of the type "
                "service_account or authorized_user, or use the instance's account."
            ) from None
        # Its own words may quote a key.
        where = "the AWS_ variables" if scheme == "s3" else "the service account's key, the GOOGLE_ variables"
        raise InputError(f"Can't log in to {scheme}://{bucket}. Check {where} and any Airflow connection.") from None


def _google(bucket: str, login: Login) -> Store:
    given: Any = _present(service_account=login.key_file, service_account_key=login.key_json)
    # It is only ever plain HTTP where the key itself names such a server.
    client: Any = {"timeout": _TIMEOUT, "allow_http": True}
    return GCSStore(bucket, config=given, client_options=client, retry_config=_RETRIES)


def _s3(bucket: str, login: Login) -> Store:
    """obstore reads no profile, and would ask the instance whatever ``AWS_EC2_METADATA_DISABLED`` says."""
    keys = login.key_id, login.secret, login.session_token
    if not (login.key_id or login.profile):
        keys = _variable("ACCESS_KEY_ID"), _variable("SECRET_ACCESS_KEY"), _variable("SESSION_TOKEN")
    region = login.region or _variable("REGION") or _variable("DEFAULT_REGION")
    # Importing botocore takes a quarter of a second.
    credentials, profile = (lambda: keys, {}) if keys[0] and keys[1] and region else _found(bucket, login, keys)
    endpoint = login.endpoint or _variable("ENDPOINT_URL_S3") or _variable("ENDPOINT_URL") or _variable("ENDPOINT")
    if endpoint := endpoint or profile.get("endpoint_url"):
        parts = urlsplit(endpoint)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in endpoint or " " in endpoint:
            raise InputError(f"The endpoint of s3://{bucket} must be like https://HOST:PORT. See AWS_ENDPOINT_URL.")
        endpoint = endpoint.rstrip("/")

    def provide() -> Any:
        key_id, secret, token = credentials()
        expiry = datetime.now(UTC) + _ASK_AGAIN
        return {"access_key_id": key_id, "secret_access_key": secret, "token": token, "expires_at": expiry}

    if not all(part.isascii() and part.isprintable() for part in credentials() if part):
        raise InputError(f"The key for s3://{bucket} holds a line break or another stray character. Copy it again.")
    given: Any = _present(region=region or profile.get("region"), aws_endpoint_url_s3=endpoint)
    client: Any = {"timeout": _TIMEOUT, "allow_http": bool(endpoint)}
    client |= _trust(_variable("CA_BUNDLE") or profile.get("ca_bundle") if login.verify is None else login.verify)
    return S3Store(bucket, config=given, client_options=client, retry_config=_RETRIES, credential_provider=provide)


def _trust(verify: str | bool | None) -> dict[str, Any]:
    """The client's options for botocore's ``verify``: the file of further authorities, or False for no check."""
    if str(verify).lower() == "false":
        return {"allow_invalid_certificates": True}
    if not verify or str(verify).lower() == "true":
        return {}
    try:
        return {"root_certificate": Path(str(verify)).expanduser().read_bytes()}
    except OSError as error:
        raise InputError(
            f"Can't read the certificates in {verify}: {error.strerror}. See AWS_CA_BUNDLE, or the connection's verify."
        ) from None


_Keys = tuple[str | None, str | None, str | None]


def _found(bucket: str, login: Login, keys: _Keys) -> tuple[Callable[[], _Keys], dict[str, str]]:
    """Credentials as the AWS command line finds them, and the profile's settings."""
    with needing("An s3:// path", "cloud"):
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

    try:
        session = Session(profile=login.profile)
        if keys[0] and keys[1]:
            session.set_credentials(*keys)
        if found := session.get_credentials():
            found.get_frozen_credentials()
            return lambda: tuple(found.get_frozen_credentials()[:3]), session.get_scoped_config()
        cause = "there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    except (BotoCoreError, ClientError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
    raise PermissionError(errno.EACCES, f"Can't log in to s3://{bucket}: {cause}.")


def _variable(name: str) -> str | None:
    return os.environ.get(f"AWS_{name}") or None


def _present(**settings: str | None) -> dict[str, str]:
    return {name: value for name, value in settings.items() if value}
