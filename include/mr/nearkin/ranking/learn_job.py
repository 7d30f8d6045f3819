"""Learns trees from files of examples, checks them on users that they didn't learn from, and decides on their use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import JobSettings
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.ranking.examples import EXAMPLES
from nearkin.ranking.learning import Examples, Learned, bytes_needed, learn
from nearkin.storage import Location

TREES = "trees"
LEAST_QUERIES, LEAST_QUERIES_FOR_AUTO = 20, 350
_ENOUGH_EXAMPLES = 100_000
"""With fewer, the trees are learned again once they are checked, from the checked users too."""
_STANDARD_ERRORS = 2
"""How far the trees must fall behind the plain score to go unused. Less than that is noise, which must not decide."""


@dataclass(frozen=True)
class Learn(Job[None]):
    """Saves the trees as ``file``. Notes each signal's gain and, if any user is checked, how both lists did."""

    to_learn: list[Location]
    to_check: list[Location]
    features: list[str]
    budget: Budget
    rounds: int | None
    file: str
    drifts: bool

    def splits(self) -> list[None]:
        return [None]

    def side_inputs(self) -> list[Location]:
        return [*self.to_learn, *self.to_check]

    def map(self, split: None, task: Task) -> Note:
        width = len(self.features)

        def mapped(files: list[Location]) -> list[Examples]:
            blocks = (block for file in files for block in Block.read_all(task.side_input(file)))
            return [Examples.from_block(block, width) for block in blocks]

        examples, checks = mapped(self.to_learn), mapped(self.to_check)
        count, remedy = sum(len(part.hits) for part in examples), "Raise --memory, or give --ranker none."
        self.budget.require(bytes_needed(count, width), "Learning the ranker", alone=True, remedy=remedy)

        def learned(examples: list[Examples], first: float, share: float, watched: Sequence[Examples] = ()) -> Learned:
            def advance(done: float) -> None:
                task.heartbeat()
                task.advance(first + share * done)

            return learn(examples, self.features, task.threads, advance, self.rounds, watched, drifts=self.drifts)

        twice = count < _ENOUGH_EXAMPLES
        trees, gains = learned(examples, 0, 0.5 if twice else 1, () if self.rounds else checks)
        ndcgs, more, seen = [np.empty((2, 0))], [], 0
        for check in checks:
            ndcgs.append(np.stack([check.ndcg(check.scores(trees, self.features)), check.plain]))
            more += [check.thinned(seen)] if twice else []
            seen += len(check.hits)
        if more:
            trees, gains = learned([*examples, *more], 0.5, 0.5)
        task.save(self.file, trees.to_block())
        ranked, plain = np.concatenate(ndcgs, axis=1)
        task.count("EXAMPLES", count + sum(len(part.hits) for part in more))
        task.count("FEATURES", width)
        task.count("TREES", len(trees.values))
        task.count("USERS_CHECKED", len(ranked))
        if not len(ranked):
            return {"signals": gains, "features": trees.names}
        error = float((ranked - plain).std() / len(ranked) ** 0.5)
        means = {"ndcg": float(ranked.mean()), "plain_ndcg": float(plain.mean()), "error": error}
        return means | {"signals": gains, "features": trees.names}


def learn_trees(
    context: Context[JobSettings],
    notes: Sequence[Note],
    *,
    forced: bool,
    plain: str,
    task: str,
    rounds: int | None = None,
    file: str = TREES,
    drifts: bool = False,
) -> Facts:
    """Given the ``ExampleWriter``s' notes. Returns whether the trees are ``used``, a ``message`` and any ``report``.

    ``plain`` names what orders the lists without trees, such as "model". ``task`` says what the examples predict.
    ``rounds`` and ``drifts`` are as for ``learn``.
    """
    least, taught = LEAST_QUERIES if forced else LEAST_QUERIES_FOR_AUTO, context.counter("USERS_LEARNED_FROM")
    if taught < least:
        context.discard(EXAMPLES)
        cause = f"The ranker needs {least:,} users whose candidates hold what they chose later, and has {taught:,}"
        if forced:
            raise InputError(f"{cause}. Leave out --ranker trees.")
        return {"used": False, "message": f"{cause}, so the lists are the {plain}'s own."}
    to_learn, to_check = (
        [context.file(f"{EXAMPLES}{use}-{note['name']}") for note in notes] for use in ("learn", "check")
    )
    features = next(note["features"] for note in notes if note["features"])
    (found,) = context.run(Learn(to_learn, to_check, features, context.budget, rounds, file, drifts)).mapped
    context.discard(EXAMPLES)
    tested = found.pop("features")
    if "ndcg" not in found:
        return {"used": forced, "message": None, "features": tested, "report": {"used": forced, **found}}
    ndcg, plain_ndcg = found["ndcg"], found.pop("plain_ndcg")
    used = forced or ndcg >= plain_ndcg - _STANDARD_ERRORS * found["error"]
    leading = ", ".join(f"{name} ({share:.0%})" for name, share in list(found["signals"].items())[:4])
    message = (
        f"In predicting {task} for users that it didn't learn from, the ranker's nDCG@10 is {ndcg:.3f}, and the "
        f"{plain}'s alone {plain_ndcg:.3f}. "
        + (f"It leans on these signals: {leading}." if used else "That is clearly worse. So it is not used.")
    )
    if used and (idle := [name for name, share in found["signals"].items() if not share]):
        message += f" No tree uses {', '.join(idle)}."
    report = {"used": used, **found, f"{plain}_ndcg": plain_ndcg}
    return {"used": used, "message": message, "features": tested, "report": report}
