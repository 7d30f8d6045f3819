"""The ranker's work in; ``model/`` out: all that a reader needs to rank any query as the night's lists were ranked."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Inspection, Record
from nearkin.items.settings import RecommendSettings


def run(context: Context[RecommendSettings]) -> None:
    if context.work("learn_ranker").facts["used"]:
        from nearkin.items.ranker.publish_job import write_model

        write_model(context)


def records(inspection: Inspection) -> Iterator[Record]:
    """The size in bytes of each of the model's files."""
    return (Record(name, size) for name, size in sorted(inspection.works["model"].manifest.parts.items()))
