"""The requests that Nearkin makes of a bucket. Only a missing object reads as absent, and no message holds a secret."""

import errno
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import IO, Any, NoReturn, TypeVar

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from nearkin.errors import InputError, NearkinError
from nearkin.storage.buckets import pacing
from nearkin.storage.buckets.clouds import Store, open_store, options_of
from nearkin.storage.buckets.copies import Copies
from nearkin.storage.buckets.login import LogIn
from nearkin.storage.location import Entry

Answer = TypeVar("Answer")
Version = dict[str, str]
"""What a conditional write names: S3 goes by an object's ETag, and Google by its generation."""

_PART_BYTES, _MOST_PARTS, _PARTS_AT_ONCE = 16 << 20, 10_000, 2
_LARGEST_COPY = 5 << 30
_TRIES = 3
_PATIENT_SECONDS, _LONGEST_PAUSE = 120.0, 8.0
_PASSING_STATUSES = ("408", "429", "500", "502", "503", "504")
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_HOST = re.compile(r"https?://([\w.:\[\]-]+)/")
_LOGIN_FAULTS = {
    "InvalidAccessKeyId": "it doesn't know the access key",
    "SignatureDoesNotMatch": "the secret key is wrong",
    "ExpiredToken": "the session token has expired",
    "TokenRefreshRequired": "the session token has expired",
    "InvalidToken": "the session token is wrong",
    "RequestTimeTooSkewed": "this machine's clock is wrong",
}

# obstore's threads don't survive a fork. A child that used it again would hang, and its parent too.
_first_user: list[int] = []
# Stores by id, since they have no hash. Silence from any other is more likely a wrong endpoint than an outage.
_have_answered: dict[int, Store] = {}


class _BusyError(OSError):
    """The store answered that it can't serve the request just now."""


class _InterruptedError(ConnectionError):
    """A request that obstore didn't try again, since it may have had its effect."""


class Bucket:
    def __init__(self, scheme: str, name: str, log_in: LogIn) -> None:
        self._scheme, self._name, self._log_in = scheme, name, log_in
        self.is_paced = scheme in pacing.PACED_SCHEMES
        """Whether a second write to an object has to wait."""
        self.copies = Copies()

    def __reduce__(self) -> NoReturn:
        raise InputError(f"Only the local engine reads {self._scheme}://{self._name}. Use that, or copy to HDFS.")

    def head(self, key: str) -> Entry | None:
        with suppress(FileNotFoundError):
            return _entry(self._ask(key, obstore.head))
        return None

    def children(self, key: str) -> list[Entry]:
        """All pages of them."""
        listing = self._ask(key, lambda store, path: obstore.list_with_delimiter(store, path or None))
        self.copies.drop_changed({found["path"]: _entry(found).version for found in listing["objects"]})
        folders = [Entry(path.rpartition("/")[2], True, 0, 0, "") for path in listing["common_prefixes"]]
        return folders + [_entry(found) for found in listing["objects"] if not _marks_folder(found, key)]

    def below(self, key: str) -> Iterator[tuple[str, Entry]]:
        """Every object at any depth, with its key. Pages are fetched as they are needed."""
        pages: Any = None
        last: str | None = None

        def next_page(store: Store, path: str) -> Any:
            nonlocal pages
            # A listing that has failed only ends, as if it were whole. So the next try starts another where it stopped.
            stream, pages = pages or obstore.list(store, path or None, offset=last, chunk_size=1000), None
            page, pages = next(stream, None), stream
            return page

        while page := self._ask(key, next_page):
            last = page[-1]["path"]
            yield from ((found["path"], _entry(found)) for found in page)

    def get(self, key: str, span: tuple[int, int] | None = None, same_as: Version | None = None) -> "Fetched":
        options: Any = ({"range": span} if span else {}) | ({"if_match": same_as["e_tag"]} if same_as else {})

        def fetch(store: Store, path: str) -> Fetched:
            answer = obstore.get(store, path, options=options)
            about = answer.meta
            if self.is_paced:
                pacing.note_write(f"{self._name}/{key}", about["last_modified"].timestamp())
            return memoryview(answer.bytes()), about["size"], _version(about)

        try:
            return self._ask(key, fetch)
        except OSError as error:
            # An empty object has no range at all.
            if error.errno == errno.ERANGE and not same_as:
                return self.get(key)
            raise

    def put(self, key: str, file: IO[bytes], size: int) -> Version:
        part = max(_PART_BYTES, size // _MOST_PARTS + 1)

        def upload(store: Store, path: str) -> Version:
            file.seek(0)
            content = file if size > part else file.read()
            return _version(obstore.put(store, path, content, chunk_size=part, max_concurrency=_PARTS_AT_ONCE))

        return self._write(key, upload)

    def put_if(self, key: str, data: bytes | memoryview, expected: Version | None) -> Version | None:
        """Write only over that version, or with none, only if there is no object. None if the store says no."""
        mode: Any = expected or "create"
        try:
            return _version(self._write(key, lambda store, path: obstore.put(store, path, data, mode=mode)))
        except OSError as error:
            if error.errno not in (errno.ESTALE, errno.ENOENT):
                raise
        # It also says no to a retry whose first try got through.
        with suppress(FileNotFoundError):
            found, _, version = self.get(key)
            return version if found == data else None
        return None

    def copy(self, key: str, target: str, size: int) -> bool:
        """Within the store. False if the object is too large for that."""
        if size <= _LARGEST_COPY:
            self._ask(key, lambda store, path: obstore.copy(store, path, target))
        return size <= _LARGEST_COPY

    def delete(self, keys: Sequence[str]) -> None:
        self.copies.drop(keys)
        try:
            if keys:
                self._ask(keys[0], lambda store, _: obstore.delete(store, keys))
        except FileNotFoundError:
            # Google stops at the first that is already gone.
            for key in keys if len(keys) > 1 else ():
                self.delete([key])

    def options(self) -> dict[str, str]:
        return options_of(self._store)

    @cached_property
    def _store(self) -> Store:
        return open_store(self._scheme, self._name, self._log_in())

    def _write(self, key: str, request: Callable[[Store, str], Answer]) -> Answer:
        self.copies.drop([key])
        with pacing.paced(f"{self._name}/{key}") if self.is_paced else nullcontext():
            return self._ask(key, request)

    def _ask(self, key: str, request: Callable[[Store, str], Answer]) -> Answer:
        """Rides out an outage. Every request here may be repeated, also after it has had its effect."""
        deadline, tries = time.monotonic() + _PATIENT_SECONDS, 0
        while True:
            tries += 1
            try:
                return self._ask_once(key, request)
            except _InterruptedError:
                if tries >= _TRIES:
                    raise
            except (_BusyError, ConnectionError):
                if id(self._store) not in _have_answered or time.monotonic() > deadline:
                    raise
                time.sleep(random.uniform(0.5, 1) * min(_LONGEST_PAUSE, 2**tries / 4))

    def _ask_once(self, key: str, request: Callable[[Store, str], Answer]) -> Answer:
        _first_user[:] = _first_user or [os.getpid()]
        if _first_user != [os.getpid()]:
            raise NearkinError("A forked process can't use a bucket once its parent has. Start it with spawn.")
        store = self._store
        try:
            answer = request(store, key)
        except (BaseError, OSError, ValueError) as error:
            # The store's own answer may quote the key and the session token.
            failure = self._failure(f"{self._scheme}://{self._name}/{key}", error)
        else:
            _have_answered[id(store)] = store
            return answer
        if not isinstance(failure, ConnectionError):
            _have_answered[id(store)] = store
        raise failure

    def _failure(self, url: str, error: Exception) -> Exception:
        said = str(error)
        status, code, host = (found[1] if (found := form.search(said)) else "" for form in (_STATUS, _CODE, _HOST))
        if isinstance(error, OSError) and error.errno:
            return error
        if code in ("NoSuchBucket", "InvalidBucketName"):
            return InputError(f"{host} has no bucket {self._name}. Check its name, or create it.")
        if code in ("PermanentRedirect", "AuthorizationHeaderMalformed") or "redirect without LOCATION" in said:
            return InputError(f"The bucket {self._name} is in another region. Set AWS_REGION to that one.")
        if status in ("401", "403") or code in _LOGIN_FAULTS or "(code: AccessDenied)" in said:
            cause = _LOGIN_FAULTS.get(code, "the credentials lack the right")
            return PermissionError(errno.EACCES, f"{host or 'The store'} denied access: {cause}", url)
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "No such file or directory", url)
        if isinstance(error, AlreadyExistsError | PreconditionError):
            return OSError(errno.ESTALE, "The object was changed meanwhile", url)
        if status == "416":
            return OSError(errno.ERANGE, "The object is too short", url)
        if isinstance(error, ValueError) or "Encountered object with invalid path" in said:
            return InputError(f"{url} is or holds a name with //, /./ or a control character, which can't be read.")
        if status:
            busy = _BusyError if status in _PASSING_STATUSES else OSError
            number = errno.EBADMSG if status == "400" else errno.EIO
            return busy(number, f"{host} answered with the error {status} {code}".rstrip(), url)
        if "InvalidCertificate" in said:
            return InputError(
                f"The certificate of {host} isn't trusted, has expired or is for another name. For a private "
                "authority, name its file in AWS_CA_BUNDLE, or in the connection's extra verify."
            )
        if "MissingContentLength" in said:
            return InputError(
                f"{url} came with no length, as an object stored with Content-Encoding: gzip does when the store "
                "unpacks it on the way. Upload it without that header, under a name that ends in .gz."
            )
        kind = ConnectionError if " retries, " in said else _InterruptedError
        return kind(errno.EHOSTUNREACH, f"{host or 'The store'} is unreachable, or its answer can't be read", url)


Fetched = tuple[memoryview, int, Version]
"""Bytes, the size of the whole object, and its version."""


def _version(about: Any) -> Version:
    return {name: about[name] for name in ("e_tag", "version") if about[name]}


def _entry(about: Any) -> Entry:
    modified = about["last_modified"].timestamp()
    version = (about["e_tag"] or "").strip('"') or str(modified)
    return Entry(about["path"].rpartition("/")[2], False, about["size"], modified, version)


def _marks_folder(about: Any, key: str) -> bool:
    """Consoles and Hadoop leave empty objects that stand for folders."""
    return not about["size"] and (about["path"] == key or about["path"].endswith("_$folder$"))
