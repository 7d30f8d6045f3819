"""Parsed rows in; the same out, less those held out to be predicted. Twins of the other stages then run on them."""

from typing import Literal

from nearkin.contract.context import Context, Facts
from nearkin.errors import InputError
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, is_timed
from nearkin.items.settings import EvaluateSettings, RecommendSettings
from nearkin.items.tuning.holdout import BY_TIME, BY_USER, LAST_STEPS, NEXT, Turnout
from nearkin.items.tuning.split_rows import SplitByTime, SplitByUser, parsed_facts
from nearkin.items.tuning.time_cuts import find_cuts

_BYTES_PER_ROW = 160
# What is tuned on or learned from must have nothing to do with what an evaluation holds out.
_SEEDS = {"measuring": 0, "tuning": 2**41, "learning": 2**42}
_SUITS = {"tuning": Turnout.suits_tuning, "learning": Turnout.suits_learning}


def run(
    context: Context[RecommendSettings],
    purpose: Literal["measuring", "tuning", "learning"] = "measuring",
    fold: int = 0,
) -> Facts:
    """Holds out the last rows by time, if the cut suits the purpose. If not it takes each user's last steps, and
    without times some items at random. For measuring, it splits as ``evaluate`` asks.
    """
    rows, settings = context.work("read_ratings"), context.settings
    parsed, seed, how, days = Parsed.of(rows), _SEEDS[purpose], "auto", []
    if purpose == "measuring" and isinstance(settings, EvaluateSettings):
        seed, how, days = settings.seed, settings.split, list(settings.cut[:2])
    if (days or how == "next") and not is_timed(parsed):
        option = "--cut" if days else "--split next"
        raise InputError(f"{option} needs times. Name their column with --columns, or give a folder of days.")
    asked = settings.predict
    piece = context.piece_key(rows.manifest.fingerprint, seed, fold, purpose, settings.keep_owned, asked, how, days)
    notes, turnout = [], None
    split = f"the rows from {' to before '.join(map(str, days))}" if days else BY_TIME
    if is_timed(parsed) and how == "auto":
        cuts = [start_of_day(day, settings.timezone) for day in days]
        if not days:
            times, turnout = find_cuts(context, parsed, fold + 1)
            suits = turnout and (purpose not in _SUITS or _SUITS[purpose](turnout, asked))
            cuts = times[::-1][:2] if suits and len(times) > fold else []
            turnout = turnout if purpose in _SUITS else None
        if cuts:
            mappers = context.budget.partitions_for(parsed.working_bytes)
            notes = context.run(SplitByTime(parsed, piece, mappers, *cuts)).mapped
    if not notes:
        needed = parsed.working_bytes + sum(block.rows for block in parsed.blocks) * _BYTES_PER_ROW
        take_last, steps_fold = (
            how == "next" or bool(turnout and turnout.has_steps),
            fold if purpose == "learning" else None,
        )
        partitions = context.budget.partitions_for(needed)
        job = SplitByUser(parsed, piece, partitions, seed + fold, settings.keep_owned, take_last, steps_fold)
        notes = [report.note for report in context.run(job).reports]
        split = BY_USER if not take_last else NEXT if steps_fold is None else LAST_STEPS
    if days and not context.counter("ROWS_KEPT"):
        raise InputError(f"No row is before {days[0]}, so there is nothing to learn from. Give a later --cut.")
    question = turnout.question(asked) if turnout else "days"
    return parsed_facts(context, piece, notes) | {"split": split, "question": question}
