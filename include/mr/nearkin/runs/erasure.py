"""Removes people from everything in an output.

Adding their digests to ``_erased`` is the commit: from then on no run publishes them. Each result is then replaced by
a swap of its own. That needs only the digests, so the next process to write to the output completes what was cut off.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from hashlib import sha256

import pyarrow as pa

from nearkin.contract.checksums import file_checksum
from nearkin.contract.contents import Contents
from nearkin.formats.digests import Digests, add_digests
from nearkin.results.current import table_folder
from nearkin.results.kept import Kept
from nearkin.results.manifest import Manifest, TableManifest, table_key
from nearkin.results.output import FORMAT_VERSION, Output
from nearkin.results.result import DamagedResultError, Result
from nearkin.runs.scrubbing import Scrubber, Traces
from nearkin.runs.swap import swaps_of


@dataclass
class Erased:
    """What an erasure removed from one output."""

    users: set[str] = field(default_factory=set)
    """The keys of the ids that were found in a result."""
    rows: Counter[str] = field(default_factory=Counter)
    """How many rows were removed, by table."""
    published_results: int = 0
    """How many published results were changed."""
    kept_results: int = 0
    """How many of the results that are kept for rollback were changed."""
    removed_tables: list[str] = field(default_factory=list)
    """A phrase for each table that was removed whole, because it couldn't be rewritten."""


def erase(output: Output, contents: Contents, users: pa.Array) -> Erased:
    """Remove these users from the output's results, delete all its work, and keep them out of its later runs."""
    with output.lease():
        swaps_of(output).recover()
        # A manifest that can't be read must stop this command, not every later run.
        for day in [None, *output.days()]:
            Manifest.read(output.manifest(day))
        output.erasing.write_bytes(b"", durable=True)
        add_digests(output.erased, users)
        output.folder.sync()
        return _erase_listed(output, contents)


def complete_erasure(output: Output, contents: Contents) -> None:
    """Finish an erasure that was cut off, if any. The caller holds the lease, and has recovered any swap."""
    if output.erasing.exists():
        _erase_listed(output, contents)


def _erase_listed(output: Output, contents: Contents) -> Erased:
    """Remove everyone whom ``_erased`` lists, and then the mark that an erasure is under way."""
    erased = Erased()
    if digests := output.erased.exists() and Digests.read(output.erased):
        try:
            _Erasure(output, contents, digests, erased).run()
        finally:
            swaps_of(output).recover()
    output.erasing.remove()
    return erased


class _Erasure:
    """One pass over an output's work, its published results and its kept ones, which it records in ``erased``."""

    def __init__(self, output: Output, contents: Contents, digests: Digests, erased: Erased) -> None:
        self._output = output
        self._swaps = swaps_of(output)
        self._contents = contents
        self._scrubber = Scrubber(contents, digests)
        self._version = digests.to_bytes()
        self._erased = erased
        self._rewritten: dict[str, tuple[TableManifest, Traces]] = {}
        """Each cleaned table, by its old key. Several results may share a table, which is rewritten once."""

    def run(self) -> None:
        output = self._output
        # With its plan gone a run writes nothing more, so the work goes after that.
        if output.plans.exists():
            self._swaps.throw_away(output.plans)
        for entry in output.work_root.entries():
            self._swaps.throw_away(output.work_root / entry.name)
        # The newest first, since that is what is served.
        for day in [None, *reversed(output.days())]:
            if (manifest := Manifest.read(output.manifest(day))) and (clean := self._cleaned(manifest)) != manifest:
                self._swaps.swap_in(clean, Kept.read(output))
                self._erased.published_results += 1
        kept = Kept.read(output)
        cleaned = kept.changed(self._cleaned)
        self._erased.kept_results = sum(manifest not in cleaned.manifests for manifest in kept.manifests)
        self._swaps.keep(cleaned.changed(lambda one: one if self._contents.main_table in one.tables else None))

    def _cleaned(self, manifest: Manifest) -> Manifest:
        """The manifest of the same result without the erased users. Its new tables are written, but not swapped in."""
        result = Result(self._output, manifest)
        tables = {}
        users = set[str]()
        served = set[str]()
        rows = Counter[str]()
        for name in [name for name in manifest.tables if name not in self._contents.drawings]:
            try:
                tables[name], traces = self._cleaned_table(result, name)
            except DamagedResultError:
                self._erased.removed_tables.append(f"{name} of {manifest.title}, which was damaged")
                continue
            users |= traces.users
            served |= traces.users if name == self._contents.main_table else set()
            rows += Counter({name: traces.rows})
        for name in manifest.tables.keys() & self._contents.drawings:
            if users:
                self._erased.removed_tables.append(f"{name} of {manifest.title}, which showed them")
            else:
                tables[name] = manifest.tables[name]
        self._erased.users |= users
        clean = replace(
            manifest,
            tables={name: tables[name] for name in manifest.tables if name in tables},
            stages={name: self._scrubber.stage(stage) for name, stage in manifest.stages.items()},
            erased_users=manifest.erased_users + len(users),
            erased_unserved=manifest.erased_unserved + len(users - served) * (self._contents.shape != "pairs"),
            erased_rows=dict(rows + Counter(manifest.erased_rows)),
        )
        return manifest if clean == manifest else replace(clean, format_version=FORMAT_VERSION)

    def _cleaned_table(self, result: Result, name: str) -> tuple[TableManifest, Traces]:
        """A table's entry in the manifest, after a rewrite if it held erased users, and what it held of them."""
        key = result.manifest.keys[name]
        table = result.manifest.tables[name]
        output = self._output
        if key in self._rewritten:
            return self._rewritten[key]
        if table_folder(output, key, result.manifest.day) is None:
            raise DamagedResultError(output.kept_tables / key, "is missing")
        traces = self._scrubber.traces(result, name)
        if traces.rows:
            fingerprint = sha256(key.encode() + self._version).hexdigest()[:24]
            with self._swaps.new_table(table_key(table.task, fingerprint, name), result.manifest.day) as draft:
                parts = self._scrubber.rewrite(result, name, traces, draft)
                checksums = {part: file_checksum(draft / part) for part in traces.parts & table.checksums.keys()}
            table = replace(table, fingerprint=fingerprint, parts=parts, checksums=table.checksums | checksums)
            self._erased.rows[name] += traces.rows
        self._rewritten[key] = table, traces
        return table, traces
