"""Exports to Redis, a key for each user or item.

An export writes a *generation* of keys, ``PREFIX@GENERATION:ID``, and then names it in ``PREFIX@current``. So one write
switches every reader over. Generations are numbered by their start, and only those older than the current one are
removed, which lets exports run side by side.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from typing import Any

import redis
from redis.client import Pipeline

from nearkin.app.exports.exported import Exported
from nearkin.errors import InputError, NearkinError
from nearkin.formats.ids import spell_id
from nearkin.formats.sources.database import masked, parse_url, without_login
from nearkin.formats.writers.text import json_line, rows_of
from nearkin.results.export_log import log_export
from nearkin.units import counted

_PREFIX = re.compile(r"[\w.:/{}-]+")
_KEYS_AT_ONCE = 1000
_ANSWER_SECONDS = 30
_WHOLE_TABLE = "all"
# What Redis needs for a key beside its name and value, and the share of its memory that is left for its buffers.
_KEY_BYTES, _SPARE_SHARE = 128, 0.1


def export_keys(exported: Exported, url: str, prefix: str | None) -> str:
    prefix = prefix or exported.name
    if not _PREFIX.fullmatch(prefix):
        raise InputError("For Redis, --into is the keys' prefix, made of letters, digits and _ . : / { } -.")
    if exported.key is None and "rank" not in exported.schema.names:
        raise InputError(f"{exported.name} has no user or item to be looked up by. Export it to a file or a database.")
    with _connected(url) as client:
        generations = _Generations(client, prefix)
        if generations.current_has_keys():
            exported.check_may_replace_rows(f"the keys {prefix}@*")
        count = generations.add(_values(exported))
    log_export(exported.result.output, f"the keys {prefix}@* in {without_login(url)}")
    return f"Exported {exported.name} to Redis, as {counted(count, 'key')} under {prefix}@."


def _values(exported: Exported) -> Iterator[tuple[str, str]]:
    """Each id, with its rows as a JSON array."""
    columns, key = exported.schema.names, exported.key
    rows = (dict(zip(columns, row, strict=True)) for row in rows_of(exported.batches(), columns))
    for owner, its_rows in groupby(rows, lambda row: row.pop(key, _WHOLE_TABLE)):
        yield spell_id(owner), json_line(list(its_rows))


class _Generations:
    def __init__(self, client: Any, prefix: str) -> None:
        self._client = client
        self._prefix = prefix
        self._pointer = f"{prefix}@current"

    def current_has_keys(self) -> bool:
        return next(self._keys(str(self._current(self._client))), None) is not None

    def add(self, values: Iterator[tuple[str, str]]) -> int:
        seconds, microseconds = self._client.time()
        generation, count = max(seconds * 10**6 + microseconds, self._current(self._client) + 1), 0
        try:
            while some := list(islice(values, _KEYS_AT_ONCE)):
                keys = {f"{self._prefix}@{generation}:{owner}": value for owner, value in some}
                self._check_room(sum(len(key) + len(value) + _KEY_BYTES for key, value in keys.items()))
                self._client.mset(keys)
                count += len(some)
            self._check_all_kept(generation, count)
            self._client.transaction(lambda pipeline: self._switch(pipeline, generation), self._pointer)
        except BaseException:
            # What can't be removed now goes with the next export.
            with suppress(redis.RedisError):
                self._remove_unused(generation)
            raise
        self._remove_unused(generation)
        return count

    def _check_room(self, size: int) -> None:
        """Under an ``allkeys`` policy a full server takes the write, and evicts other keys: the current ones too."""
        try:
            memory = self._client.info("memory")
        except redis.ResponseError:
            # An account may lack the right to ask. Then only the count at the end shows an eviction.
            return
        policy, limit = memory.get("maxmemory_policy", ""), memory.get("maxmemory", 0)
        # The request is held beside the keys that it makes.
        if policy.startswith("allkeys") and limit and memory["used_memory"] + 2 * size > (1 - _SPARE_SHARE) * limit:
            raise InputError(
                f"Redis has no room for these keys beside the current ones, and its policy {policy} would evict some, "
                "so nothing was exported. Raise its maxmemory."
            )

    def _check_all_kept(self, generation: int, written: int) -> None:
        kept = sum(1 for _ in self._keys(str(generation)))
        # An export that has overtaken this one removes its keys, and the switch says so.
        if kept < written and self._current(self._client) < generation:
            raise InputError(
                f"Redis kept only {kept:,} of the {written:,} keys, so nothing was exported. Raise its maxmemory, and "
                "give it a maxmemory-policy that evicts no key without an expiry."
            )

    def _switch(self, pipeline: Pipeline, generation: int) -> None:
        if self._current(pipeline) > generation:
            raise NearkinError(
                f"An export to {self._prefix}@ that started later has finished first, and its keys stand."
            )
        pipeline.multi()
        pipeline.set(self._pointer, generation)

    def _remove_unused(self, own: int) -> None:
        current, keys = self._current(self._client), self._keys("[0-9]*")
        numbered = re.compile(re.escape(self._prefix).encode() + rb"@(\d+):")
        while some := list(islice(keys, _KEYS_AT_ONCE)):
            found = ((key, int(match[1])) for key in some if (match := numbered.match(key)))
            if unused := [key for key, number in found if number < current or own == number != current]:
                self._client.unlink(*unused)

    def _current(self, reader: Any) -> int:
        saved = reader.get(self._pointer) or b"0"
        if not saved.isdigit():
            raise InputError(f"The key {self._pointer} wasn't written by Nearkin. Name another prefix with --into.")
        return int(saved)

    def _keys(self, generation_pattern: str) -> Iterator[bytes]:
        keys: Iterator[bytes] = self._client.scan_iter(f"{self._prefix}@{generation_pattern}:*", _KEYS_AT_ONCE)
        return keys


@contextmanager
def _connected(url: str) -> Iterator[redis.Redis]:
    """A failure that a retry may mend is not an ``InputError``."""
    parsed = parse_url(url)
    # redis-py would take any other name for database 0.
    if parsed.drivername != "unix" and not (parsed.database or "0").isdigit():
        raise InputError("A Redis database is a number, as in redis://HOST:6379/0.")
    if parsed.drivername == "rediss" and "ssl_cert_reqs" not in parsed.query:
        # Before version 6, redis-py takes a certificate that was made for any name.
        parsed = parsed.update_query_dict({"ssl_check_hostname": "true", **parsed.query})
    try:
        client = redis.Redis.from_url(
            parsed.render_as_string(hide_password=False),
            socket_connect_timeout=_ANSWER_SECONDS,
            socket_timeout=_ANSWER_SECONDS,
        )
        client.connection_pool.make_connection()
    except (ValueError, TypeError, redis.RedisError) as error:
        raise InputError(f"Can't open Redis: {masked(error, parsed)}. Check the URL.") from None
    try:
        with client:
            yield client
    except redis.RedisError as error:
        passing = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError)
        passing = passing and not isinstance(error, redis.AuthenticationError)
        raise (NearkinError if passing else InputError)(f"Redis says: {masked(error, parsed)}") from None
