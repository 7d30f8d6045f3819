"""Why a task isn't done, left in XCom for the results page."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

from airflow.sdk import Context

from nearkin.errors import NearkinError, RefusalError

TROUBLE_KEY = "trouble"


@dataclass(frozen=True)
class Trouble:
    kind: Literal["waiting", "refused", "failed"]
    message: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        message = str(error) if isinstance(error, NearkinError) else f"{type(error).__name__}: {error}"
        return cls("refused" if isinstance(error, RefusalError) else "failed", message)

    def push(self, context: Context) -> None:
        context["ti"].xcom_push(TROUBLE_KEY, asdict(self))
