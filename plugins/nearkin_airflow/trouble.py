"""Why a task isn't done, left in XCom for the results page and the notifiers."""

from dataclasses import dataclass
from typing import Literal

TROUBLE_KEY = "trouble"

Kind = Literal["waiting", "refused", "failed"]


@dataclass(frozen=True)
class Trouble:
    kind: Kind
    message: str
