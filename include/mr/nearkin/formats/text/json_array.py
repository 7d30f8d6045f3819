"""Streams a JSON array as JSON Lines, a line for each of its entries. It may be an object's only value."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import BinaryIO

from nearkin.errors import InputError

_BEFORE_FIRST, _BEFORE_NEXT = re.compile(r'\s*(\{\s*"[^"]*"\s*:\s*)?\[\s*'), re.compile(r"\s*,\s*")
_END = re.compile(r"\s*(\[\s*)?\]\s*(\}\s*)?")
_ARRAY = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*(\{\s*["}]|\]\s*$)')
_WRAPPED = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:\s*\[\s*\{')
_skip_entry = json.JSONDecoder(parse_int=str).raw_decode


def is_json_array(sample: bytes, *, ended: bool) -> bool:
    """Given a file's start, and whether that is all of it. In JSON Lines one object follows another."""
    is_one_value = not re.search(rb"\}\s*[\r\n]\s*\{", sample) and (not ended or re.search(rb"\]\s*\}\s*$", sample))
    return bool(_ARRAY.match(sample) or (_WRAPPED.match(sample) and is_one_value))


def array_lines(file: object, stream: BinaryIO, longest: int) -> Iterator[bytes]:
    """``longest`` is the most bytes that an entry may have."""
    decode = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape").decode
    text, count, ended = "", 0, False
    while not ended:
        more = stream.read(longest)
        text, at, ended, lines = text + decode(more), 0, not more, []
        while gap := (_BEFORE_NEXT if count else _BEFORE_FIRST).match(text, at):
            try:
                stop = _skip_entry(text, gap.end())[1]
            except (ValueError, RecursionError):
                break
            # Only the spaces between values can be line breaks.
            lines.append(text[gap.end() : stop].replace("\n", " ").replace("\r", " ") + "\n")
            at, count = stop, count + 1
        text = text[at:]
        if len(text) > longest or (ended and not _END.fullmatch(text)):
            raise InputError(
                f"{file}, entry {count + 1}: not a whole JSON value of at most 1 MiB. Mend the file, or copy it again "
                "if it is cut short."
            )
        if lines:
            yield "".join(lines).encode(errors="surrogateescape")
