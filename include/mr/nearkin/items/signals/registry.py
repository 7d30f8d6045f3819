"""Every signal about items."""

from collections.abc import Sequence as Names

from nearkin.items.model.queries import Traits
from nearkin.items.signals.activity import Activity
from nearkin.items.signals.likeness import Likeness
from nearkin.items.signals.liking import Liking
from nearkin.items.signals.repeats import Repeats
from nearkin.items.signals.signal import ItemSignal
from nearkin.items.signals.taste import Taste
from nearkin.items.signals.trends import Trends
from nearkin.items.signals.tuned import Tuned
from nearkin.items.signals.visits.events import Conversion, Events
from nearkin.items.signals.visits.hops import Hops
from nearkin.items.signals.visits.linear import Linear
from nearkin.items.signals.visits.moods import Moods
from nearkin.items.signals.visits.sequence import Sequence
from nearkin.items.signals.visits.similar_visits import SimilarVisits
from nearkin.items.signals.visits.visit import Visit
from nearkin.items.signals.walks import Overlaps, Walks
from nearkin.ranking.outside import with_outside

SIGNALS: tuple[type[ItemSignal], ...] = (
    *(Tuned, Walks, Overlaps, Taste, Sequence, Trends, Repeats, Events, Conversion, Likeness, Liking, Activity),
    *(Visit, SimilarVisits, Hops, Linear, Moods),
)


def signals_for(traits: Traits, outside: Names[str]) -> list[type[ItemSignal]]:
    """Those that apply to such input, among Nearkin's and the ones that ``--signal`` names."""
    return [signal for signal in with_outside(SIGNALS, outside, ItemSignal) if signal.applies(traits)]
