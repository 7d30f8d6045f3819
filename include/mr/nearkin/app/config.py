"""``nearkin.toml``: the root, the engine, and the pipelines that become DAGs."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from nearkin.contract.engine_kinds import DEFAULT_ENGINE, EngineName
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.settings import JobSettings, describe_invalid
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.errors import InputError
from nearkin.storage import Location, is_url, locate
from nearkin.storage.buckets.login import Login

_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$")]
_ONE_OR_SEVERAL = BeforeValidator(lambda tables: [tables] if isinstance(tables, dict) else tables)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class AirflowArguments(_Table):
    owner: str = "nearkin"
    pool: str | None = None
    queue: str | None = None
    retries: int = Field(2, ge=0)
    retry_delay_minutes: float = Field(5, ge=0)
    wait_hours: float = Field(12, gt=0, description="How long a run waits for its day's input.")
    poke_seconds: float = Field(60, ge=10, description="Airflow can fail a sensor that it reschedules too soon.")
    max_active_runs: int = Field(4, ge=1)
    tags: tuple[str, ...] = ()
    connections: tuple[str, ...] = ()
    """Those that the trigger form may read through, besides the ones in the pipeline's settings."""


class ExportConfig(_Table):
    name: _Name | None = None
    """Tells a pipeline's exports apart."""
    to: str | None = None
    """A file under the root. With ``{day}`` in its name, every day gets its own."""
    connection: str | None = None
    into: str | None = None
    """The table in that connection's database."""
    table: str | None = None
    format: str | None = None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if bool(self.to) == bool(self.connection):
            raise ValueError("give either to, for a file, or connection, for a database")
        return self

    @property
    def task(self) -> str:
        return f"export_{self.name}" if self.name else "export"


class NotifyConfig(_Table):
    notifier: str
    """The import path of one of Airflow's notifiers."""
    arguments: dict[str, Any] = {}
    on: tuple[Literal["refused", "failed", "flagged"], ...] = ("refused", "failed", "flagged")
    pipelines: tuple[str, ...] = ()
    """By default all."""


class PipelineConfig(_Table):
    kind: str
    schedule: str | None = None
    """A cron expression, in the pipeline's time zone. Each run computes the day before."""
    settings: dict[str, Any] = {}
    exports: Annotated[tuple[ExportConfig, ...], _ONE_OR_SEVERAL] = Field((), alias="export")
    airflow: AirflowArguments = Field(default_factory=AirflowArguments)

    @model_validator(mode="before")
    @classmethod
    def _has_no_stray_setting(cls, values: Any) -> Any:
        """A setting that is written beside ``kind`` is told where it belongs."""
        from nearkin.app.pipelines import PIPELINES

        if isinstance(values, dict) and str(values.get("kind")) in PIPELINES:
            for key in sorted(values.keys() - cls.model_fields.keys() - {"export"}):
                if key in PIPELINES[values["kind"]].settings.model_fields:
                    raise ValueError(f"{key} is a setting: move it into the pipeline's table of settings")
        return values

    @model_validator(mode="after")
    def _exports_differ(self) -> Self:
        if len({export.task for export in self.exports}) < len(self.exports):
            raise ValueError("give each export a name of its own")
        targets = {export.to or (export.connection, export.into or export.table) for export in self.exports}
        if len(targets) < len(self.exports):
            raise ValueError("two exports have the same target, so one would replace the other")
        return self

    @property
    def pipeline(self) -> Pipeline:
        from nearkin.app.pipelines import PIPELINES

        return PIPELINES[self.kind]


class BucketSettings(_Table):
    connection: str | None = None
    """The Airflow connection through which tasks and the page log in. Without one, the usual credentials serve."""


class Config(_Table):
    root: str
    engine: EngineName = DEFAULT_ENGINE
    hadoop: HadoopSettings = Field(default_factory=HadoopSettings)
    bucket: BucketSettings = Field(default_factory=BucketSettings)
    pipelines: dict[_Name, PipelineConfig] = {}
    notify: Annotated[tuple[NotifyConfig, ...], _ONE_OR_SEVERAL] = ()

    @model_validator(mode="after")
    def _notifies_of_its_own(self) -> Self:
        if unknown := sorted({name for wanted in self.notify for name in wanted.pipelines} - self.pipelines.keys()):
            raise ValueError(f"notify names {unknown[0]}, which is not one of the pipelines")
        return self

    @classmethod
    def load(cls, file: Path) -> Self:
        """``NEARKIN_ROOT`` and ``NEARKIN_ENGINE`` overrule the file, so that one file serves laptop and cluster."""
        import tomllib

        from nearkin.app.pipelines import PIPELINES

        try:
            values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            for key in ("root", "engine"):
                if override := os.environ.get(f"NEARKIN_{key.upper()}"):
                    values[key] = override
            config = cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{file}: {describe_invalid(error)}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"Can't read the configuration {file}: {error}") from None
        for name, entry in config.pipelines.items():
            if entry.kind not in PIPELINES:
                raise InputError(f"{file}: the kind of {name} must be one of {', '.join(PIPELINES)}.")
        root = config.root if is_url(config.root) else str(file.absolute().parent / Path(config.root).expanduser())
        return config.model_copy(update={"root": root})

    def locate(self, path: str) -> Location:
        return locate(path, self.hadoop.properties, self.hadoop.timeout, self.log_in)

    def log_in(self) -> Login:
        """Outside Airflow there is no connection, and a bucket is reached with the usual credentials."""
        return Login()

    def entry(self, name: str) -> PipelineConfig:
        if name not in self.pipelines:
            raise InputError(f"There is no pipeline named {name}. The pipelines are: {', '.join(self.pipelines)}.")
        return self.pipelines[name]

    def values(self, name: str) -> dict[str, Any]:
        """A pipeline's settings as written. Its output is ``results/NAME`` unless it says otherwise."""
        return {"engine": self.engine, "output": f"results/{name}", **self.entry(name).settings}

    def rooted(self, model: type[JobSettings], values: Mapping[str, Any]) -> dict[str, Any]:
        """The same settings with every path made absolute under the root."""
        rooted = dict(values)
        for name in (*model.sources(), "output"):
            match values.get(name):
                case str(path):
                    rooted[name] = model.with_path(name, path, self.under_root)
                case list(paths) | tuple(paths):
                    rooted[name] = [model.with_path(name, str(path), self.under_root) for path in paths]
        return rooted

    def upstream(self, name: str) -> list[str]:
        """The pipelines whose results this one reads, as a split test does those of its arms."""
        model, read = self.entry(name).pipeline.settings, set[str]()

        def note(path: str) -> str:
            read.add(self._as_written(path))
            return path

        for setting in (setting for setting, source in model.sources().items() if source.results):
            given = self.values(name).get(setting, [])
            for text in given if isinstance(given, list) else [given]:
                model.with_path(setting, str(text), note)
        return [one for one in self.pipelines if one != name and self._as_written(self.values(one)["output"]) in read]

    def is_nightly(self, name: str) -> bool:
        """Whether a schedule gives the pipeline's runs their days: its own, or that of one whose results it reads."""
        return any(self.entry(one).schedule for one in (name, *self.upstream(name)))

    def _as_written(self, path: str) -> str:
        """A path from the root, in one spelling. It asks no file system, so a DAG's file may call it."""
        return posixpath.normpath(path if is_url(path) else posixpath.join(self.root, path))

    def under_root(self, path: str) -> str:
        root = self.locate(self.root)
        # A URL may hold a password.
        named = f"{path.split('://')[0]}:// URL" if is_url(path) else f"path {path}"
        outside = InputError(f"The {named} is not under the root {root}. Give a path relative to the root.")
        if is_url(path):
            # Compared as text first, so that no other host is ever contacted.
            if not path.startswith(prefix := f"{str(root).rstrip('/')}/"):
                raise outside
            path = path.removeprefix(prefix)
        elif path.startswith("/") and is_url(self.root):
            return self.under_root("/".join(str(root).split("/")[:3]) + path)
        if "\0" in path or not root.holds(root / path):
            raise outside
        return str(root / path)
