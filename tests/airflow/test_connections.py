import json

import pytest
from sqlalchemy import make_url

from nearkin.formats.sources.database import transaction
from nearkin_airflow.hooks.connections import bucket_login, database_url
from tests.postgres import PASSWORD

pytest_plugins = ["tests.servers"]

LOGIN = {"login": "me", "password": "p@ss/ %41"}
USER = {"username": "me", "password": "p@ss/ %41"}


@pytest.mark.parametrize(
    ("connection", "scheme", "parts", "query"),
    [
        (
            {"conn_type": "postgres", "host": "db", "schema": "shop", **LOGIN}
            | {"extra": {"sslmode": "require", "connect_timeout": 5, "cursor": "dictcursor", "iam": False}},
            "postgresql",
            {"host": "db", "database": "shop", **USER},
            {"sslmode": "require", "connect_timeout": "5"},
        ),
        (
            {"conn_type": "postgres", "host": "/run/postgresql", "port": 5433, "schema": "shop"},
            "postgresql",
            {"port": 5433, "database": "shop"},
            {"host": "/run/postgresql"},
        ),
        (
            {"conn_type": "mysql", "host": "/run/my.sock", "extra": {"sqlalchemy_scheme": "mysql+pymysql"}, **LOGIN},
            "mysql+pymysql",
            USER,
            {"unix_socket": "/run/my.sock"},
        ),
        ({"conn_type": "sqlite", "host": "/srv/a b.db"}, "sqlite", {"database": "/srv/a b.db"}, {}),
        ("sqlite:////srv/shop.db", "sqlite", {"database": "/srv/shop.db"}, {}),
        ("sqlite://%2Fsrv%2FShop.db", "sqlite", {"database": "/srv/Shop.db"}, {}),
        ("postgresql+psycopg://db/shop", "postgresql+psycopg", {"host": "db", "database": "shop"}, {}),
        (
            {"conn_type": "redis", "host": "cache", "password": "p@ss"}
            | {"extra": {"db": 2, "ssl": True, "ssl_ca_certs": "/ca.pem", "ssl_keyfile": None, "client_name": "x"}},
            "rediss",
            {"host": "cache", "database": "2", "password": "p@ss"},
            {"ssl_ca_certs": "/ca.pem"},
        ),
    ],
)
def test_a_connection_becomes_a_url(monkeypatch, connection, scheme, parts, query):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", connection if isinstance(connection, str) else json.dumps(connection))
    url = make_url(database_url("shop"))
    assert (url.drivername, url.translate_connect_args(), dict(url.query)) == (scheme, parts, query)


def test_mysqls_extras_for_tls(monkeypatch, mysql):
    mysql(f"create user certified identified by '{PASSWORD}' require x509")
    files = {"ca": "ca.pem", "cert": "client-cert.pem", "key": "client-key.pem"}
    files = {name: str(mysql.folder / file) for name, file in files.items()}
    for login, extra in [
        ("certified", {"ssl": files}),
        ("certified", {"ssl": json.dumps(files), "ssl_mode": "VERIFY_CA"}),
        ("nearkin", {"ssl_mode": "REQUIRED"}),
        ("nearkin", {"ssl": True}),
    ]:
        place = {"conn_type": "mysql", "host": "127.0.0.1", "port": mysql.port}
        monkeypatch.setenv(
            "AIRFLOW_CONN_SHOP", json.dumps(place | {"login": login, "password": PASSWORD, "extra": extra})
        )
        with transaction(database_url("shop")) as connection:
            assert connection.exec_driver_sql("show session status like 'Ssl_cipher'").one()[1]


@pytest.mark.parametrize("verify", [None, False, "/etc/ca.pem"])
def test_a_buckets_login_keeps_verify(monkeypatch, verify):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "aws", "extra": {"verify": verify}}))
    assert bucket_login("shop", "s3://shop").verify == verify
