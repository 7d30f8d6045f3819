"""A test's arms, and the rule that puts a user in one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple, Self

POPULAR = "popular"
"""In place of a folder: the arm that gets bestsellers."""
_ARM = re.compile(r"\s*(\w[\w.-]*)=(.+):(\d{1,2})%?\s*")


class Arm(NamedTuple):
    label: str
    folder: str
    percent: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _ARM.fullmatch(text)) or not int(match[3]):
            raise ValueError(f"write {text!r} as LABEL=DIR:PERCENT, with a whole percent, as in new=var/lists:50")
        return cls(match[1], match[2], int(match[3]))

    def __str__(self) -> str:
        return f"{self.label}={self.folder}:{self.percent}"

    @property
    def is_popular(self) -> bool:
        return self.folder == POPULAR


@dataclass(frozen=True)
class Division:
    """A test's name and its arms: all that decides which arm a user is in."""

    name: str
    arms: Sequence[Arm]

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """From the settings, as a manifest has them."""
        return cls(settings["name"], [Arm.parse(text) for text in settings["arm"]])

    @property
    def shares(self) -> str:
        return ", ".join(f"{arm.label} {arm.percent}%" for arm in self.arms)

    def numbers(self, keys: Iterable[str]) -> list[int]:
        """The position of each user's arm, given their ids' keys. Shops compute this too, so it must never change."""
        owners = [number for number, arm in enumerate(self.arms) for _ in range(arm.percent)]
        digests = (sha256(f"{self.name}:{key.strip()}".encode(errors="replace")).digest() for key in keys)
        return [owners[int.from_bytes(digest[:4]) % 100] for digest in digests]
