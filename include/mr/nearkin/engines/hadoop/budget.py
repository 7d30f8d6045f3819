"""How a container's memory is shared between Hadoop's JVM and the task's Python."""

from math import ceil

from nearkin.contract.budget import Budget
from nearkin.contract.settings import JobSettings
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.units import parse_bytes

# By default a JVM reserves over 1 GiB more, which YARN's check of virtual memory counts. It only moves bytes here,
# so the optimising compiler would cost more than it gains. A site may name a collector, and two would clash.
JAVA_OPTIONS = (
    "-Xmx400m -XX:CompressedClassSpaceSize=96m -XX:ReservedCodeCacheSize=64m -XX:ParallelGCThreads=2 "
    "-XX:TieredStopAtLevel=1"
)
SORT_BUFFER_MB = 160
_OVERHEAD = 1 << 30
"""The JVM, Python with its libraries loaded, and small side inputs."""
_MAPPED_ALLOWANCE = 128 << 20
_TASK_SHARE = 0.75
"""The rest is for blocks on their way to and from Java."""
_PREFERRED_TASK = 256 << 20


def make_budget(settings: JobSettings, hadoop: HadoopSettings) -> Budget:
    memory = parse_bytes(settings.memory) if settings.memory else parse_bytes(hadoop.container_memory) - _OVERHEAD
    return Budget(
        settings.threads or hadoop.containers, int(memory * _TASK_SHARE), _PREFERRED_TASK, settings.partitions
    )


def container_megabytes(budget: Budget, side_input_bytes: int) -> int:
    """A node's tasks share the pages of a side input, but YARN counts them against each, and kills one that is over."""
    mapped = max(0, side_input_bytes - _MAPPED_ALLOWANCE)
    return ceil((budget.task_bytes / _TASK_SHARE + _OVERHEAD + mapped) / 2**20)
