"""Airflow's connections as SQLAlchemy URLs and as logins to buckets."""

import json
from contextlib import suppress
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException
from pydantic import SecretStr

from nearkin.contract.settings import JobSettings, Secret
from nearkin.errors import InputError
from nearkin.storage.buckets.login import Login

# Extras that steer Airflow's own hooks, and that a driver would refuse.
_FOR_HOOKS = {"cursor", "client", "iam", "redshift", "cluster-identifier", "aws_conn_id", "placeholder", "dialect"}
# To overlook one of these would be to log in as somebody else.
_OTHER_IDENTITIES = {"role_arn", "impersonation_chain", "key_secret_name", "credential_config_file", "is_anonymous"}
_REDIS_TLS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_SOCKET_OPTIONS = {"postgresql": "host", "mysql": "unix_socket", "mariadb": "unix_socket"}


def with_secrets(settings: JobSettings) -> JobSettings:
    secrets = {
        name: SecretStr(database_url(connection))
        for name, secret in settings.marked(Secret).items()
        if (connection := getattr(settings, secret.connection))
    }
    return settings.model_copy(update=secrets)


def database_url(connection_id: str) -> str:
    """Airflow's own URI is none, once it has extras, a socket or a file."""
    from sqlalchemy import URL

    connection = _connection(connection_id)
    extras = dict(connection.extra_dejson)
    kind = extras.pop("sqlalchemy_scheme", None) or connection.conn_type
    if not kind:
        raise InputError(f"The connection {connection_id!r} has no type. Give it its database's, such as postgres.")
    scheme = "postgresql" if kind == "postgres" else kind
    dialect, host = scheme.partition("+")[0], connection.host or None
    login, password, database = (part or None for part in (connection.login, connection.password, connection.schema))
    if dialect == "sqlite":
        # The form keeps the file in the host, and a URI in the schema.
        return URL.create(scheme, database="/".join(filter(None, (host, database)))).render_as_string()
    if dialect == "redis":
        is_tls = str(extras.get("ssl")).lower() == "true"
        query = {name: str(extras[name]) for name in _REDIS_TLS if is_tls and extras.get(name) is not None}
        place = host, connection.port, str(extras.get("db", database or 0))
        url = URL.create("rediss" if is_tls else "redis", login or "", password, *place, query)
        return url.render_as_string(hide_password=False)
    options = extras.pop("sqlalchemy_query", {}) | extras
    if dialect in ("mysql", "mariadb"):
        options = _mysql_tls(options.pop("ssl", None), connection_id) | options
    query = {name: _as_text(value) for name, value in options.items() if name not in _FOR_HOOKS and value is not None}
    if host and host.startswith("/") and dialect in _SOCKET_OPTIONS:
        query[_SOCKET_OPTIONS[dialect]], host = host, None
    url = URL.create(scheme, login, password, host, connection.port, database, query)
    return url.render_as_string(hide_password=False)


def _mysql_tls(ssl: object, connection_id: str) -> dict[str, object]:
    """The extra ``ssl`` as a URL's options. Airflow's provider takes an object, or its JSON."""
    if isinstance(ssl, str):
        with suppress(ValueError):
            ssl = json.loads(ssl.lower() if ssl.isalpha() else ssl)
    if not ssl:
        return {}
    files = {} if ssl is True else ssl
    if not isinstance(files, dict):
        raise InputError(f'The extra ssl of the connection {connection_id!r} must be like {{"ca": "/etc/ca.pem"}}.')
    mode = "VERIFY_IDENTITY" if files.get("check_hostname") else "REQUIRED"
    return {"ssl_mode": mode} | {f"ssl_{name}": value for name, value in files.items() if name != "check_hostname"}


def bucket_login(connection_id: str, root: str) -> Login:
    """It reads the fields that Airflow's providers for AWS and Google Cloud define, and needs neither installed."""
    connection = _connection(connection_id)
    extras = {name.rpartition("__")[2]: value for name, value in connection.extra_dejson.items() if value}
    if connection.conn_type != (kind := "google_cloud_platform" if root.startswith("gs://") else "aws"):
        raise InputError(f"The connection {connection_id!r} must be of the type {kind} to reach the root.")
    if other := sorted(_OTHER_IDENTITIES & extras.keys()):
        raise InputError(f"Nearkin can't follow {other[0]} in the connection {connection_id!r}. Give it a key instead.")
    key_id, secret = connection.login or extras.get("aws_access_key_id"), connection.password
    secret = secret or extras.get("aws_secret_access_key")
    if bool(key_id) != bool(secret):
        raise InputError(f"The connection {connection_id!r} needs both the access key and its secret, or neither.")
    key_json = extras.get("keyfile_dict")
    return Login(
        key_id=key_id,
        secret=secret,
        session_token=extras.get("aws_session_token"),
        profile=extras.get("profile_name"),
        region=extras.get("region_name"),
        endpoint=extras.get("service_config", {}).get("s3", {}).get("endpoint_url") or extras.get("endpoint_url"),
        verify=connection.extra_dejson.get("verify"),
        key_file=extras.get("key_path"),
        key_json=json.dumps(key_json) if isinstance(key_json, dict) else key_json,
    )


def _connection(connection_id: str) -> Any:
    """Airflow masks its password in logs from here on."""
    try:
        return BaseHook.get_connection(connection_id)
    except AirflowNotFoundException:
        raise InputError(f"Airflow has no connection {connection_id!r}. Add it under Admin, Connections.") from None


def _as_text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)
