"""The results that are no longer published, but that a rollback or its undoing can bring back."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Self

from nearkin.results.manifest import DAMAGE, Manifest
from nearkin.results.output import Output


@dataclass(frozen=True)
class Withdrawal:
    """Marks a result that a rollback withdrew. The mark stays after the result's tables have gone."""

    day: str | None
    tables: str
    """A digest of their keys."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(manifest.day, sha256(json.dumps(manifest.keys, sort_keys=True).encode()).hexdigest()[:24])


@dataclass(frozen=True)
class Kept:
    replaced: tuple[Manifest, ...] = ()
    """By day, and the latest of a day last."""
    withdrawn: tuple[Manifest, ...] = ()
    """The last to be withdrawn last."""
    withdrawals: tuple[Withdrawal, ...] = ()
    """Each lasts until it is undone, or its day is published anew."""

    @classmethod
    def read(cls, output: Output) -> Self:
        """A damaged list costs the rollbacks, but doesn't stop the nightly runs."""
        try:
            saved = json.loads(output.kept_manifests.read_bytes())
            replaced, withdrawn = (tuple(map(Manifest.of, saved[name])) for name in ("replaced", "withdrawn"))
            if "withdrawals" not in saved:
                return cls(replaced, withdrawn, tuple(map(Withdrawal.of, withdrawn)))
            return cls(
                replaced, withdrawn, tuple(Withdrawal(one["day"], one["tables"]) for one in saved["withdrawals"])
            )
        except (FileNotFoundError, *DAMAGE):
            return cls()

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @property
    def manifests(self) -> tuple[Manifest, ...]:
        return *self.replaced, *self.withdrawn

    @property
    def withdrawn_days(self) -> set[str | None]:
        """The days whose last run a rollback withdrew. Each now has an earlier result, or none."""
        return {withdrawal.day for withdrawal in self.withdrawals}

    def with_replaced(self, manifest: Manifest | None) -> Self:
        replaced = [*self.replaced, manifest] if manifest else self.replaced
        return replace(self, replaced=tuple(sorted(replaced, key=lambda one: one.day or "")))

    def changed(self, change: Callable[[Manifest], Manifest | None]) -> Self:
        """Those that change to None are left out."""
        replaced, withdrawn = (tuple(filter(None, map(change, some))) for some in (self.replaced, self.withdrawn))
        return replace(self, replaced=replaced, withdrawn=withdrawn)
