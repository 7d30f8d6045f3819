"""What a guard can say of a result."""

from dataclasses import dataclass
from enum import Enum, auto


class RefusedIn(Enum):
    """In which runs a finding refuses the result. In the others it is a flag."""

    NO_RUN = auto()
    NIGHTLY_RUNS = auto()
    """Those with a day or a schedule. Somebody who runs a job by hand may be trying it on a sample."""
    REPEATED_RUNS = auto()
    """Nightly runs, and any that reads the same paths as the last result."""
    ALL_RUNS = auto()


@dataclass(frozen=True)
class Finding:
    refused_in: RefusedIn
    text: str
    """Whole sentences, which name no user."""
