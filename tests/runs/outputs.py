"""Small inputs, and ways to look into an output and to break a command at each of its steps."""

import errno
import io
import json
import os
import shutil
import signal
from functools import partial
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.app.printing import result_lines
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.results.selection import Selection
from nearkin.storage import locate
from nearkin.storage.buckets.client import Bucket
from nearkin.storage.buckets.location import BucketLocation
from nearkin.storage.local import LocalLocation
from tests.items.reference import both_tables, write_rows

DAYS = [f"2026-03-0{number}" for number in range(1, 10)]


def chain(users, first_item=0):
    """Each user has two neighbouring items of a ring, so each gets a list."""
    return [(f"user-{user:03}", first_item + (user + step) % 10) for user in range(users) for step in (0, 1)]


def write_day(folder, day, rows):
    write_rows(folder / f"dt={day}/part.csv", rows, ("user", "item")).with_name("_SUCCESS").touch()
    return folder


anywhere = pytest.mark.parametrize("output", ["folder", "bucket"], indirect=True)


def at(place):
    return locate(str(place))


def manifest_of(output, day=None):
    return json.loads(Output(at(output)).manifest(day).read_bytes())


def snapshot(folder):
    """Every file's bytes, by its path from the folder."""
    if isinstance(folder, BucketLocation):
        paths = list(folder.files())
        return dict(zip(paths, folder.each(lambda path: (folder / path).read_bytes(), paths), strict=True))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def files_naming(folder, user):
    def names(path, data):
        is_table = path.endswith(".parquet")
        return user.encode() in data or (is_table and user in str(pq.ParquetFile(io.BytesIO(data)).read().to_pydict()))

    return [path for path, data in snapshot(folder).items() if data and names(path, data)]


def tables_of(output, day=None):
    """The recommendations and the similar items, read as the docs tell other tools to."""
    if not isinstance(output, BucketLocation):
        return both_tables(output, day)
    newest = json.loads((output / "_results.json").read_bytes())["newest"]
    assert newest["day"] == day
    parts = (newest["tables"][name] for name in ("recommendations", "similar_items"))
    read = (pa.concat_tables(pq.read_table(io.BytesIO((output / one).read_bytes())) for one in some) for some in parts)
    return tuple([tuple(row.values()) for row in table.to_pylist()] for table in read)


def stored_tables(output, name):
    """How many tables of this name take up room outside the work."""
    paths = output.files() if isinstance(output, BucketLocation) else snapshot(output)
    folders = {path.rpartition("/")[0] for path in paths if path.endswith(".parquet")}
    return sum(name in folder and not folder.startswith("_work") for folder in folders)


def at_step(patch, step, disaster, changes=("create", "replace", "rename", "remove")):
    """Calls ``disaster`` before the file system's change number ``step``, and before every later one."""
    steps, struck = iter(range(10**9)), []
    for kind, name in [*product([LocalLocation], changes), *product([Bucket], ("put", "put_if", "copy", "delete"))]:

        def changing(place, *arguments, name=name, change=getattr(kind, name)):  # noqa: B008
            changes_nothing = (name == "remove" and not place.exists()) or (name == "delete" and not arguments[0])
            # A file of work begins as an empty object, and the two writes count as one step, between them.
            only_begins = name == "put" and not arguments[2] and "/." in arguments[0] and not struck
            if not changes_nothing and not only_begins and next(steps) >= step:
                struck.append(name)
                disaster()
            return change(place, *arguments)

        patch.setattr(kind, name, changing)


class Death(BaseException):
    pass


def cut_off(step, command):
    """To a bucket, that is what a killed process looks like. Its client can't be forked, to be killed in earnest."""

    def die():
        raise Death

    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, step, die, [])
        try:
            command()
        except Death:
            return True
    return False


def let_lease_lapse(output):
    saved = json.loads((index := output / "_results.json").read_bytes())
    index.write_bytes(json.dumps(saved | {"lease": ""}).encode())


def killed(step, command):
    """Whether SIGKILL came before the command's end."""
    if (child := os.fork()) == 0:
        try:
            at_step(pytest.MonkeyPatch(), step, lambda: os.kill(os.getpid(), signal.SIGKILL))
            command()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def disk_filled(step, command):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, step, refuse, ["create"])
        try:
            command()
        except OSError as error:
            assert error.errno == errno.ENOSPC
            return True
    return False


def _versions(folder):
    return {path: entry.version for path, entry in folder.files().items()}


def each_disaster(interrupted, output, command):
    """Yields with ``output`` as the command left it, when it began from the same state and was stopped at each step."""
    in_bucket, start = isinstance(output, BucketLocation), output.parent / "start"
    before = snapshot(output) if in_bucket else shutil.copytree(output, start)
    versions = _versions(output) if in_bucket else {}
    for step in range(1000):
        if in_bucket:
            now = _versions(output)
            output.remove_files(now.keys() - before.keys())
            output.each(lambda path: (output / path).write_bytes(before[path]), dict(versions.items() - now.items()))
        else:
            shutil.rmtree(output)
            shutil.copytree(start, output)
        if not interrupted(step, command):
            return
        if in_bucket:
            let_lease_lapse(output)
        yield step
    pytest.fail("The command never ends.")


def disasters(test, *, in_bucket=True):
    cases = [(killed, "folder"), (disk_filled, "folder"), *([(cut_off, "bucket")] if in_bucket else [])]
    test = pytest.mark.parametrize(("interrupted", "output"), cases, indirect=["output"])(test)
    return pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")(test)


disasters_in_a_folder = partial(disasters, in_bucket=False)


def printed(output, day=None):
    """What ``nearkin show`` prints, at a fraction of its cost, for loops over every step."""
    lines = result_lines(Result.open(locate(str(output)), day), Selection(), "text")
    return "".join(f"{line}\n" for line in lines)
