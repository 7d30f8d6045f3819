"""What every reader checks of ``--drop-users``.

A list may rightly match nobody, since people are usually deleted at the source too. But if an id matches nobody and
is like a remaining user's, that user was probably meant, and would be published.
"""

from collections.abc import Iterable, Sequence

from nearkin.contract.context import Context
from nearkin.contract.settings import JobSettings
from nearkin.errors import InputError
from nearkin.formats.columns.columns import listed
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import text_array
from nearkin.ingest.settings import option
from nearkin.units import counted


def check_dropped(
    context: Context[JobSettings], source: str, marks: set[str], lookalikes: Iterable[Sequence[str]]
) -> None:
    """``marks`` are those of the users who were dropped, and ``lookalikes`` are of those who remain. See ``IdList``."""
    dropped = IdList(context.files("drop_users"))
    pairs = sorted({(given, user) for given, user in lookalikes})
    if missed := [
        f"{user!r}, like {given!r}" for given, user in pairs if not dropped.marks(text_array([given])) & marks
    ]:
        raise InputError(
            f"Some ids of --drop-users match nobody in {option(source)}, but are like those of users who would stay: "
            f"{listed(missed)}. If you meant those users, write their ids as the input does. If not, take those ids "
            "out of the file."
        )
    if len(dropped.ids) and not dropped.marks(dropped.ids) & marks:
        context.tell(
            f"--drop-users matches nobody in {option(source)}, with its {counted(len(dropped.ids), 'id')}. Check them."
        )
