"""The ranker's work and the profiles in; ``model/`` and ``profiles/`` out, with the table ``newcomers``.

They hold all that a reader needs to answer any query as the night's lists were made.
"""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.items.settings import RecommendSettings


def run(context: Context[RecommendSettings]) -> Facts:
    if context.work("learn_ranker").facts["used"]:
        from nearkin.items.ranker.publish_job import write_model

        write_model(context)
    if context.settings.profiles is None:
        return {}
    from nearkin.items.newcomers.fit_job import fit_tastes
    from nearkin.items.rules.rule_files import RuleFiles

    rules = RuleFiles.of(context) if context.settings.users is None else None
    return {"report": {"profiles": fit_tastes(context, rules, context.files("exclude"))}}


def records(inspection: Inspection) -> Iterator[Record]:
    """The size in bytes of each of the model's files."""
    return (Record(name, size) for name, size in sorted(inspection.works["model"].manifest.parts.items()))
