"""Parsed rows and the model in; its metrics on held-out ratings out, and a veto if they fall below the floor."""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.items.settings import RecommendSettings


def run(context: Context[RecommendSettings]) -> Facts:
    floor = context.settings.min_ndcg
    if floor is None:
        return {}
    from nearkin.evaluation.report import what_is_predicted
    from nearkin.items.measuring.measure_lists import measure_held_out
    from nearkin.items.measuring.scorecard import MODEL

    report = measure_held_out(context, "trial_")
    reached = report["methods"][MODEL]["ndcg"]
    found = f"The model's nDCG@{report['top']} is {reached:.4f} in predicting {what_is_predicted(report)}"
    if reached < floor:
        return {"report": report, "veto": f"{found}, below the --min-ndcg of {floor:g}."}
    context.tell(f"{found}, and the floor is {floor:g}.")
    return {"report": report}


def records(inspection: Inspection) -> Iterator[Record]:
    for method, metrics in inspection.works["quality_gate"].facts.get("report", {}).get("methods", {}).items():
        yield Record(method, metrics)
