"""Streams XML whose rows are a repeated element, such as a product feed or a Stack Exchange ``Users.xml``.

A row's attributes and the elements inside it are its columns, named without their prefixes, like ``shipping.price``.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NoReturn, Self
from xml.parsers import expat

import pyarrow as pa

from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.table import (
    MOST_COLUMNS,
    SAMPLE_ROWS,
    Batch,
    InputTable,
    Kind,
    Reject,
    Span,
    refuse,
    too_many_columns,
)
from nearkin.formats.text.lines import LONGEST_LINE, TextFile

Path = tuple[str, ...]

DEEPEST = 32
_BATCH_ROWS = 2048
_CHUNK_BYTES, _SAMPLE_CHUNKS = 256 << 10, 4
_START = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*<(?:\?xml|!|[A-Za-z_][\w:.-]*(?:\s+[\w:.-]+\s*=|\s*/?>\s*(?:<|$)))"
)


def looks_like_xml(start: bytes) -> bool:
    return _START.match(start.replace(b"\0", b"")) is not None


@dataclass(frozen=True)
class XmlRows(InputTable):
    text: TextFile
    path: Path
    """From the root to a row."""

    @classmethod
    def open(cls, text: TextFile, notation: Notation) -> Self | None:
        """None if it has no rows. It reads the whole file, since the last row may bring a column."""
        path, names, sample = _path_of_rows(text), dict[str, None](), list[dict[str, str]]()
        for _, row in _rows(text, path):
            if len(sample) < SAMPLE_ROWS or not row.keys() <= names.keys():
                sample.append(row)
                names |= dict.fromkeys(row)
            if len(names) > MOST_COLUMNS:
                raise too_many_columns(text.file)
        first_rows = [list(names), *([row.get(name, "") for name in names] for row in sample)]
        return cls(text.file, first_rows, notation, text, path) if names else None

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        names = [self.first_rows[0][position] for position in kinds]
        rows = ((line, *map(row.get, names)) for line, row in _rows(self.text, self.path))
        while batch := list(islice(rows, _BATCH_ROWS)):
            lines, *columns = zip(*batch, strict=True)
            arrays = (pa.array(column, pa.string()) for column in columns)
            yield Batch(dict(zip(kinds, arrays, strict=True)), partial(self._place, lines))

    def _place(self, lines: tuple[int, ...], row: int) -> str:
        return self.text.place_of_line(lines[row])


class _Parser:
    """Expat, within limits."""

    def __init__(self, text: TextFile) -> None:
        self.text, self.expat, self.path = text, expat.ParserCreate(), list[str]()
        self.expat.buffer_text = True
        # Only a DOCTYPE can declare an entity, so with none there is nothing to expand or fetch.
        self.expat.StartDoctypeDeclHandler = partial(
            self.stop, "a DOCTYPE may declare entities, so it isn't read. Remove it."
        )

    def stop(self, problem: str, *_: object) -> NoReturn:
        raise InputError(f"{self.text.place_of_line(self.expat.CurrentLineNumber)}: {problem}")

    def enter(self, name: str) -> None:
        self.path.append(name.rpartition(":")[2])
        if len(self.path) > DEEPEST:
            self.stop(f"elements are nested more than {DEEPEST} deep. Is this a file of rows?")

    def feed(self) -> Iterator[None]:
        """Parses the file, and pauses after each chunk."""
        with self.text.open() as stream:
            fed, ended = 0, False
            while not ended:
                chunk = stream.read(_CHUNK_BYTES)
                fed, ended = fed + len(chunk), not chunk
                try:
                    self.expat.Parse(chunk, ended)
                except (expat.ExpatError, LookupError, ValueError) as error:
                    self.stop(f"not well-formed XML ({error}). Mend the file, or copy it again if it is cut short.")
                # Expat may wait for an unfinished tag to double in length before it looks again.
                if fed - self.expat.CurrentByteIndex > 2 * LONGEST_LINE + _CHUNK_BYTES:
                    self.stop("a tag is longer than 1 MiB. Is a closing quote missing?")
                yield


def _path_of_rows(text: TextFile) -> Path:
    """Of the elements with values inside, the outermost that repeats and holds most of those at the file's start."""
    parser, counts, inside, own = _Parser(text), Counter[Path](), Counter[Path](), Counter[Path]()

    def start(name: str, attributes: dict[str, str]) -> None:
        parser.enter(name)
        path = tuple(parser.path)
        counts[path] += 1
        own.update({path: len(attributes), path[:-1]: not attributes})
        inside.update({path[:depth]: len(attributes) + (depth < len(path)) for depth in range(2, len(path) + 1)})

    parser.expat.StartElementHandler, parser.expat.EndElementHandler = start, lambda _: parser.path.pop()
    for _ in islice(parser.feed(), _SAMPLE_CHUNKS):
        pass
    most = max((inside[path] for path in inside if counts[path] > 1), default=0)
    repeated = [path for path in inside if counts[path] > 1 and 2 * inside[path] >= most > 0]
    return min(repeated, key=len) if repeated else max(reversed(+inside), key=own.__getitem__, default=())


def _rows(text: TextFile, row_path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line and values. Those of an element that repeats in a row stand between bars."""
    parser, rows, depth = _Parser(text), list[tuple[int, dict[str, str]]](), len(row_path)
    path, words, held, is_open = parser.path, list[str](), 0, False

    def add(name: str, value: str) -> None:
        row = rows[-1][1]
        row[name] = f"{row[name]}|{value}" if name in row else value

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal is_open, held
        parser.enter(name)
        words.clear()
        if len(path) == depth and tuple(path) == row_path:
            rows.append((parser.expat.CurrentLineNumber, attributes))
            is_open, held = True, 0
        elif is_open:
            for key, value in attributes.items():
                add(".".join([*path[depth:], key]), value)

    def read(piece: str) -> None:
        nonlocal held
        if is_open:
            words.append(piece)
            if (held := held + len(piece)) > LONGEST_LINE:
                parser.stop("a row is longer than 1 MiB. Is this a file of rows?")

    def end(_: str) -> None:
        nonlocal is_open
        is_open = is_open and len(path) > depth
        if is_open and (value := "".join(words).strip()):
            add(".".join(path[depth:]), value)
        words.clear()
        path.pop()

    handlers = parser.expat
    handlers.StartElementHandler, handlers.CharacterDataHandler, handlers.EndElementHandler = start, read, end
    for _ in parser.feed():
        done = len(rows) - is_open
        yield from rows[:done]
        del rows[:done]
