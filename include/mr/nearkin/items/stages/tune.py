"""Parsed rows in; the model out, as a fact. Only ``auto`` runs a job: one task tries models on a sample."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import InputError
from nearkin.ingest.events.parsed import Parsed, is_timed
from nearkin.items.model.definition import AUTO, Model, given_in
from nearkin.items.settings import RecommendSettings


def run(context: Context[RecommendSettings]) -> Facts:
    parsed = Parsed.of(context.work("read_ratings"))
    given = given_in(vars(context.settings)) | {"has_evidence": bool(parsed.events.is_evidence.any())}
    asked = Model.of(given)
    timed = {"half-life": asked.half_life, "recency": asked.recency, "similarity sequence": asked.follows_order}
    timed["predict next"] = context.settings.predict == "next"
    if any(timed.values()) and not is_timed(parsed):
        option = next(option for option, value in timed.items() if value)
        raise InputError(f"--{option} needs times. Name their column with --columns, or give a folder of days.")
    if asked.similarity != AUTO:
        return {"model": dict(asked)}
    # A run that doesn't tune has no time to load all that the search needs.
    from nearkin.items.tuning.tune_job import choose

    report = choose(context, given) or {"model": dict(asked.but(similarity="cooccurrence")), "ndcg": None}
    tried = report.pop("tried", {})
    report |= {"options": Model.of(report["model"]).options, "day": context.work("period_rows").facts["day"]}
    if report["ndcg"] is None:
        context.tell(f"Too few users have ratings to hold out, so auto can't compare models. Using {report['options']}")
    else:
        until = f", up to {report['day']}" if report["day"] else ""
        context.tell(
            f"Of {len(tried)} models, auto chose {report['options']} "
            f"(nDCG@10 {report['ndcg']:.3f} in predicting {report['split']}{until})."
        )
        if limits := report["limited_to"]:
            context.tell(f"To fit --memory, it tried no more than {' and '.join(limits)}. More memory may do better.")
    return {"model": report["model"], "report": report, "tried": tried}


def records(inspection: Inspection) -> Iterator[Record]:
    """The model, then each one that ``auto`` tried, with its nDCG."""
    facts = inspection.works["tune"].facts
    yield Record("model", Model.of(facts["model"]).options)
    for options, ndcg in facts.get("tried", {}).items():
        yield Record(options, ndcg)
