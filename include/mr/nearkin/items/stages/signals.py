"""User vectors and the catalogue in; users' histories out, and what each of the ranker's signals has fitted."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.items.settings import RecommendSettings


def run(context: Context[RecommendSettings], for_learning: bool = False) -> Facts:
    """A fold's signals are fitted ``for_learning``, before it is known whether the ranker will be used."""
    decided = context.work("read_ratings" if for_learning else "learn_ranker").facts
    if not (for_learning or decided["used"]):
        return {}
    from nearkin.items.ranker.fit_jobs import fit_signals

    return fit_signals(context, decided["question"])


def records(inspection: Inspection) -> Iterator[Record]:
    """The size in bytes of each table and matrix."""
    return (Record(name, size) for name, size in sorted(inspection.works["signals"].manifest.parts.items()))
