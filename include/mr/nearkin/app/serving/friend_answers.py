"""Answers from a result of friend recommendations."""

from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa

from nearkin.app.serving.answers import Answer, Answers, batches_of
from nearkin.app.serving.lists import Lists
from nearkin.formats.ids import json_id, spell_id
from nearkin.results.result import Result


class FriendAnswers(Answers):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self._lists = Lists(batches_of(result, "friends", ["user"]), "user", lambda _: {})
        batches = batches_of(result, "friends", ["friend", "score", "reason"])
        self._rows = pa.concat_tables(
            batch.set_column(2, "reason", batch["reason"].dictionary_encode()) for batch in batches
        )

    def friends(self, user: str, top: int | None, is_erased: Callable[[str], bool]) -> Answer:
        span = None if is_erased(user) else self._lists.span(user)
        listed = self._rows[span].to_pylist() if span else []
        rows = [row for row in listed if not is_erased(spell_id(row["friend"]))][:top]
        for row in rows:
            if isinstance(row["friend"], bytes | Decimal):
                row["friend"] = json_id(row["friend"])
        return {**self._stamp, "friends": rows}
