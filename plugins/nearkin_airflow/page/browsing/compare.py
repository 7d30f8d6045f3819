"""Two results side by side: the settings that differ, their figures, and one user's two lists."""

from dataclasses import dataclass, replace

from nearkin.errors import InputError
from nearkin.results.changes import changes
from nearkin.results.result import Result
from nearkin_airflow.page.address import Address
from nearkin_airflow.page.browsing.lists import Panel, list_for, shown_part
from nearkin_airflow.page.browsing.look_up import sample_users, titles_or_problem
from nearkin_airflow.page.figures import Figure, Setting, figures, settings_used
from nearkin_airflow.page.results import Results

_OWN = "pipeline"
_EXPERIMENT = "experiment:"


@dataclass(frozen=True)
class Comparison:
    """Each pair has the result shown, and then the other."""

    names: tuple[str, str]
    settings: dict[str, tuple[Setting, Setting]]
    figures: list[tuple[Figure, Figure]]
    overlaps: tuple[float | None, float | None]
    """The share of each result that the other has too. They differ where one has longer lists."""
    note: str
    user: str
    lists: tuple[Panel, Panel]
    titles: dict[str, str]


def rivals(results: Results, result: Result, experiments: list[str]) -> dict[str, str]:
    """What a result can be put beside: words for each value of the address's ``against``, the likeliest first."""
    own, day = Results(results.deployment) if results.experiment else results, result.manifest.day or ""
    days = [other for other in reversed(own.days) if other != day or results.experiment]
    # The same day, else the nearest before it.
    likeliest = [other for other in days if other <= day][:1]
    found = {other: f"The pipeline, {other}" for other in [*likeliest, *days]}
    if results.experiment and not own.days and own.newest.result:
        found[_OWN] = "The pipeline"
    return found | {_EXPERIMENT + name: f"Experiment {name}" for name in experiments if name != results.experiment}


def why_no_rival(results: Results, result: Result, against: str) -> str:
    """For an address whose ``against`` isn't among the ``rivals``."""
    name = against.removeprefix(_EXPERIMENT)
    if against == (_EXPERIMENT + results.experiment if results.experiment else result.manifest.day):
        return "This link compares the result with itself."
    if name != against:
        return f"There is no experiment named {name}. Its folder may have been deleted."
    return f"The pipeline has no result {'without a day' if against == _OWN else f'for {against}'}."


def compare(results: Results, result: Result, against: str, address: Address) -> Comparison:
    """``against`` is one of the ``rivals``."""
    deployment, day = results.deployment, result.manifest.day
    others, other = _opened(results, against, day)
    note = ""
    if day and others.experiment and other.manifest.day != day:
        note = f"That experiment has no result for {day}, so its newest is shown."
    sides = (results, result), (others, other)
    ours, theirs = (settings_used(deployment, one.manifest) for _, one in sides)
    differing = [name for name in ours if name not in ("output", "day") and ours[name].text != theirs[name].text]
    our_figures, their_figures = (figures(source, one.manifest) for source, one in sides)
    pairs = [
        (our_figures.get(name, absent), their_figures.get(name, absent))
        for name, figure in (our_figures | their_figures).items()
        for absent in [replace(figure, value=None)]
    ]
    user = address.user if address.user.strip() else next(iter(sample_users(deployment, result)), "")
    first, second = list_for(result, user), list_for(other, user)
    lists = shown_part(_marked(first, second), address.skip), shown_part(_marked(second, first), address.skip)
    titles: dict[str, str] = {}
    for panel, (_, one) in zip(lists, sides, strict=True):
        titles |= titles_or_problem(one)[0].of(panel.items)
    contents = deployment.pipeline.contents
    assert contents
    return Comparison(
        names=(_name(*sides), _name(*reversed(sides))),
        settings={name: (ours[name], theirs[name]) for name in differing},
        figures=[pair for pair in pairs if any(figure.value is not None for figure in pair)],
        overlaps=(changes(contents, result, other)["overlap"], changes(contents, other, result)["overlap"]),
        note=note,
        user=user,
        lists=lists,
        titles=titles,
    )


def _opened(results: Results, against: str, day: str | None) -> tuple[Results, Result]:
    if against.startswith(_EXPERIMENT):
        others = Results(results.deployment, against.removeprefix(_EXPERIMENT))
        other, damage = others.open(day if day and day in others.days else "")
    else:
        others = Results(results.deployment)
        other, damage = others.open("" if against == _OWN else against)
    if other is None or damage:
        raise InputError(damage or "That experiment has published nothing. Choose another result.")
    return others, other


def _name(side: tuple[Results, Result], other: tuple[Results, Result]) -> str:
    """No more than tells the two apart."""
    (experiment, day), (their_experiment, their_day) = ((one.experiment, it.manifest.day) for one, it in (side, other))
    source = experiment if experiment and their_experiment else "Experiment" if experiment else "Pipeline"
    return ", ".join([source] * (experiment != their_experiment) + ([day] if day and day != their_day else []))


def _marked(panel: Panel, other: Panel) -> Panel:
    ranks = {line.id: line.rank for line in other.lines}
    lines = [replace(line, strength=None, remark="", elsewhere=ranks.get(line.id) or 0) for line in panel.lines]
    return replace(panel, lines=lines)
