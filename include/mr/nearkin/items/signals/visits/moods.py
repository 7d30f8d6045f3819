"""Passing moods: tastes as ``taste`` finds them, but of short stretches of long histories instead of whole users."""

from dataclasses import replace

import numpy as np

from nearkin.arrays import Array, offsets_of, sorted_distinct
from nearkin.items.model.queries import Traits
from nearkin.items.signals.signal import Tables, Training
from nearkin.items.signals.taste import Taste

_STEPS = 6


class Moods(Taste):
    name = "mood"
    phrases = ("how it suits the user's latest choices",)
    reads_latest = True

    @classmethod
    def applies(cls, traits: Traits) -> bool:
        return traits.question == "next"

    @classmethod
    def fit(cls, training: Training) -> Tables:
        latest = training.latest()
        owners = latest.rows.by_item(latest.rows.times).spread(np.arange(latest.count))

        def stretches(shift: int) -> tuple[Array, Array]:
            """The offsets and the items of each run of steps. A second cut, half a run later, joins their ends."""
            runs = (latest.row_steps + shift) // _STEPS
            numbers = np.cumsum((np.diff(owners, prepend=-1) != 0) | (np.diff(runs, prepend=-1) != 0)) - 1
            cells = sorted_distinct(numbers << 32 | latest.rows.items)
            return offsets_of(np.bincount(cells >> 32)), cells.astype(np.uint32)

        cuts = [stretches(0), stretches(_STEPS // 2)]
        return super().fit(replace(training, items_had=lambda most: iter(cuts)))
