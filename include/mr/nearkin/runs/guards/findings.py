"""What a guard can say of a result."""

from dataclasses import dataclass
from enum import Enum, auto


class Weight(Enum):
    """In which runs a finding refuses the result. In the others it is a flag."""

    ODD = auto()
    """In none."""
    UNWATCHED = auto()
    """In those with a day or a schedule. Somebody who runs a job by hand may be trying it on a sample."""
    SAME_INPUT = auto()
    """In those too that read the same paths as the last result."""
    ALWAYS = auto()


@dataclass(frozen=True)
class Finding:
    weight: Weight
    text: str
    """Whole sentences, which name no user."""
