"""Finds the configuration of this Airflow's Nearkin."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow.sdk import conf

from nearkin.app.config import Config
from nearkin.errors import InputError
from nearkin.storage import Location
from nearkin.storage.buckets.login import Login
from nearkin_airflow.hooks.connections import bucket_login

_FILE = "nearkin.toml"


def load_config() -> Config:
    """The file that ``NEARKIN_CONFIG`` names, or else ``nearkin.toml`` beside the DAGs' folder, or else inside it."""
    if named := os.environ.get("NEARKIN_CONFIG"):
        return _Site.load(Path(named))
    dags = Path(conf.get("core", "dags_folder")).expanduser()
    for file in (dags.parent / _FILE, dags / _FILE):
        if file.exists():
            return _Site.load(file)
    raise InputError(f"There is no {_FILE} in {dags.parent} or in {dags}. Put it there, or name it in NEARKIN_CONFIG.")


def for_sensors(config: Config) -> Config:
    """The same configuration, but HDFS is watched through its Airflow connection."""
    return _Watching.model_construct(**dict(config)) if config.root.startswith("hdfs://") else config


class _Site(Config):
    def log_in(self) -> Login:
        return self._login

    @cached_property
    def _login(self) -> Login:
        return bucket_login(self.bucket.connection, self.root) if self.bucket.connection else Login()


class _Watching(_Site):
    def locate(self, path: str) -> Location:
        location = super().locate(path)
        from nearkin.storage.hdfs import HdfsLocation
        from nearkin_airflow.hooks.hdfs import WatchedLocation

        return WatchedLocation.through(self._namenodes, location) if isinstance(location, HdfsLocation) else location

    @cached_property
    def _namenodes(self) -> Any:
        from nearkin_airflow.hooks.hdfs import NameNodes

        return NameNodes(self.hadoop.connection, self.hadoop.timeout)
