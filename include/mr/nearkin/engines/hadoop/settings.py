"""The ``[hadoop]`` table of the configuration file."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from nearkin.units import parse_bytes

_LEAST_CONTAINER = "1280M"


def _as_properties(table: Any, prefix: str = "") -> Any:
    """TOML reads an unquoted ``a.b = true`` as nested tables and a boolean; Hadoop wants ``"a.b" = "true"``."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= _as_properties(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = str(value).lower() if isinstance(value, int | float) else value
    return flat


class HadoopSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    queue: str | None = Field(None, min_length=1, description="YARN queue. By default the cluster's own choice.")
    containers: int = Field(8, ge=1, description="Tasks of a job that run at once, unless a pipeline sets threads.")
    container_memory: str = Field("2G", description="Memory of a task's container, unless a pipeline sets memory.")
    always_containers: bool = Field(
        False,
        description="Give every job's tasks containers of their own. Otherwise a small job runs inside its "
        "application master, and a small one that only parses, numbers or repacks runs where it was started.",
    )
    python: str | None = Field(
        None, min_length=1, description="Python on the nodes, or inside the archive. By default the path of this one."
    )
    archive: str | None = Field(
        None, pattern=r"^hdfs://.*\.(tar|tar\.gz|tgz)$", description="A packed Python for YARN to unpack on each node."
    )
    command: str = Field("hadoop", min_length=1, description="Hadoop's client command.")
    connection: str = Field("webhdfs_default", description="Airflow connection through which sensors watch HDFS.")
    timeout: float = Field(60, gt=0, description="Seconds to wait for an answer from HDFS or YARN.")
    properties: Annotated[dict[str, str], BeforeValidator(_as_properties)] = Field(
        default_factory=dict, description="Hadoop properties for every job, and for the HDFS client."
    )

    @field_validator("container_memory")
    @classmethod
    def _room_for_java_and_python(cls, memory: str) -> str:
        if parse_bytes(memory) < parse_bytes(_LEAST_CONTAINER):
            raise ValueError(f"give at least {_LEAST_CONTAINER}, since a container holds both Java and Python")
        return memory
