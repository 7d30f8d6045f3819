"""Imports once, in the scheduler, what each task that the LocalExecutor forks from it would import for itself."""

from importlib import import_module

from nearkin.app.pipelines import PIPELINES
from nearkin.errors import NearkinError
from nearkin.runs.fingerprint import code_version

_MODULES = ("nearkin_airflow.wiring", "nearkin.runs.stage", "nearkin.runs.publish", "nearkin.app.exports")

_preloaded_version: str | None = None


def preload() -> None:
    global _preloaded_version
    if _preloaded_version:
        return
    _preloaded_version = code_version()
    code_version.cache_clear()
    for module in _MODULES:
        import_module(module)
    for pipeline in PIPELINES.values():
        pipeline.settings.model_rebuild()
        for stage in pipeline.in_order():
            stage.load()


def refuse_stale_code() -> None:
    """Old code must not write work under the fingerprints of new."""
    if _preloaded_version and _preloaded_version != code_version():
        raise NearkinError("Nearkin's code has changed since the scheduler preloaded it. Restart the scheduler.")
