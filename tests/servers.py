"""A real MySQL, MariaDB and Redis on loopback, for modules with ``pytest_plugins = ["tests.servers"]``.

Tests import it too, before pytest would rewrite its asserts: PYTEST_DONT_REWRITE
"""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import pymysql
import pytest
import redis

from tests.postgres import PASSWORD


def _program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}: apt-get install {package}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def make_certificates(folder):
    """Writes an authority's, ``ca``, and one for 127.0.0.1, ``server``, with its ``server.key``."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={0} -keyout {0}.key -out {0}"
    make += " -addext keyUsage=keyCertSign,digitalSignature"
    signed = "-CA ca -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for command in (make.format("ca"), f"{make.format('server')} {signed}"):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def _serving(command, ready):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            said = ""
            while ready not in said:
                said += (line := server.stdout.readline())
                assert line, said
            yield
        finally:
            server.kill()


@dataclass(frozen=True)
class MySql:
    port: int
    folder: Path
    name: str | None = None

    @property
    def url(self):
        return f"mysql://nearkin:{PASSWORD}@127.0.0.1:{self.port}/{self.name}"

    def __call__(self, statement):
        """Run a statement, and return any rows."""
        login = {"host": "127.0.0.1", "port": self.port, "user": "nearkin", "password": PASSWORD}
        with pymysql.connect(**login, database=self.name, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return list(cursor.fetchall())


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    """With the least helpful settings that servers have: Latin-1, no case, and no strictness."""
    folder, port = tmp_path_factory.mktemp("mariadb"), free_port()
    common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]
    common += ["--user=root"] * (os.geteuid() == 0)
    install = _program("mariadb-install-db", "mariadb-server")
    subprocess.run([install, *common, "--skip-test-db"], check=True, capture_output=True)
    (folder / "start.sql").write_text(f"grant all on *.* to nearkin identified by '{PASSWORD}' with grant option;\n")
    options = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/s", f"--init-file={folder}/start.sql"]
    options += ["--sql-mode=", "--character-set-server=latin1", "--log-warnings=0"]
    with _serving([_program("mariadbd", "mariadb-server"), *common, *options], "ready for connections"):
        yield MySql(port, folder / "data")


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    """As strict as a managed one: every table needs a key, and every statement must suit replication."""
    program = Path(__file__).parents[1] / "var/mysql/bin/mysqld"
    if not program.exists():
        install = "micromamba create -y -p var/mysql -c conda-forge mysql-server"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs MySQL: {install}")
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    common = [program, "--no-defaults", f"--datadir={folder}/data", "--innodb-redo-log-capacity=8M"]
    common += ["--performance-schema=off", "--innodb-doublewrite=off", "--innodb-flush-method=nosync"]
    common += ["--user=root"] * (os.geteuid() == 0)
    subprocess.run([*common, "--initialize-insecure"], check=True, capture_output=True)
    (folder / "start.sql").write_text(
        f"create user nearkin identified by '{PASSWORD}';\ngrant all on *.* to nearkin with grant option;\n"
    )
    options = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/s", f"--init-file={folder}/start.sql"]
    options += ["--mysqlx=off", "--sql-require-primary-key", "--gtid-mode=on", "--enforce-gtid-consistency"]
    with _serving([*common, *options], "ready for connections"):
        yield MySql(port, folder / "data")


def _new_database(server):
    name = f"test_{uuid4().hex}"
    server(f"create database {name}")
    return replace(server, name=name)


@pytest.fixture
def mariadb(mariadb_server):
    return _new_database(mariadb_server)


@pytest.fixture
def mysql(mysql_server):
    return _new_database(mysql_server)


@pytest.fixture(params=["mariadb", "mysql"])
def either_mysql(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def redis_server(tmp_path):
    """A client of a new server, with its ``url``."""
    port = free_port()
    options = ["--port", str(port), "--bind", "127.0.0.1", "--requirepass", PASSWORD, "--save", "", "--dir", tmp_path]
    with (
        _serving([_program("redis-server", "redis-server"), *options], "Ready to accept"),
        redis.Redis("127.0.0.1", port, password=PASSWORD, decode_responses=True) as client,
    ):
        client.url = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        yield client
