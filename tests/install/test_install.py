"""Installs Nearkin outside the checkout, as docs/install.md says, and uses it without the right to write there."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox import server
from sandbox.home import PROJECT, AirflowHome
from tests.items.test_worked_example import FIVE_LINES

# Root's own Python may lie where nobody else can read.
PYTHON = "/usr/bin/python3" if os.geteuid() == 0 else sys.executable
UNPRIVILEGED = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
BUNDLES = [{"name": "nearkin", "classpath": "nearkin_airflow.bundle.NearkinBundle", "kwargs": {}}]


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory(prefix="nearkin-install-") as name:
        Path(name).chmod(0o755)
        subprocess.run([PYTHON, "-m", "venv", f"{name}/venv"], check=True)
        yield Path(name)


def pip(folder, *arguments):
    subprocess.run([folder / "venv/bin/pip", "--quiet", *arguments], check=True, cwd=folder)


def test_the_wheel_gives_the_command_without_airflow(folder):
    pip(folder, "wheel", "--no-deps", "--wheel-dir", folder, PROJECT)
    pip(folder, "install", "--constraint", PROJECT / "requirements.txt", *folder.glob("*.whl"))
    assert not list(folder.glob("venv/lib/*/site-packages/airflow"))
    work = folder / "work"
    work.mkdir()
    work.chmod(0o777)
    shutil.copy(PROJECT / "examples/worked-example.csv", work)

    def nearkin(*arguments, home):
        command = [folder / "venv/bin/nearkin", *arguments]
        return subprocess.check_output(command, cwd=work, env={"HOME": str(home)}, text=True, **UNPRIVILEGED)

    nearkin("recommend", "worked-example.csv", "--output", "first", home=work)
    assert list(work.glob(".cache/nearkin/kernels/*._best_items-*"))
    # A service account may have no home at all.
    nearkin("recommend", "worked-example.csv", "--output", "second", home="/nonexistent")
    assert nearkin("show", "first", home=work) == nearkin("show", "second", home="/nonexistent") == FIVE_LINES


class UsersOwnAirflow(AirflowHome):
    @property
    def environment(self):
        ours = ("AIRFLOW__CORE__DAGS_FOLDER", "AIRFLOW__CORE__PLUGINS_FOLDER", "NEARKIN_CONFIG")
        return {name: value for name, value in super().environment.items() if name not in ours}


def test_a_git_url_gives_the_dags_and_the_page_in_another_airflow(folder):
    subprocess.run(["git", "clone", "--quiet", PROJECT, folder / "clone"], check=True)
    pip(folder, "uninstall", "--yes", "nearkin")
    requirement = f"nearkin[airflow] @ git+file://localhost{folder}/clone"
    pip(folder, "install", "--constraint", PROJECT / "requirements.txt", requirement)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    bundles = {"AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(BUNDLES)}
    home = UsersOwnAirflow(folder / "airflow", folder / "airflow/nearkin.toml", port, bundles, folder / "venv/bin")
    (home.folder / "var/data/profiles").mkdir(parents=True)
    shutil.copy(PROJECT / "examples/Users.xml", home.folder / "var/data/profiles")
    shutil.copy(PROJECT / "nearkin.toml", home.config)
    airflow = server.AirflowServer(home)
    airflow.start()
    try:
        airflow.wait_for_dags({"item_recommendations", "user_distances", "friend_recommendations"})
        run = home.airflow("dags", "test", "user_distances")
        assert run.returncode == 0, run.stdout
        assert "15 pairs of 6 users" in airflow.client().get("/nearkin/user_distances").text
    finally:
        airflow.stop()
