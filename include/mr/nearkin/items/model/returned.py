"""What returns undo in histories."""

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.ingest.events.kinds import EventKinds
from nearkin.items.model.histories import Histories
from nearkin.items.model.vectors import rejected
from nearkin.kernels.repeats import taken_back


def returns_in(vectors: Block, events: EventKinds) -> Histories:
    """A return of each item that the users rejected, for histories that may lack the rows, such as early ones."""
    items = rejected(vectors)
    return Histories.marking(items, int(events.is_return.argmax())) if events.returns else Histories.empty(items.height)


def undone(rows: Histories, events: EventKinds) -> Array:
    """Marks the rows that whole returns undo. Every row must have a real event."""
    return taken_back(rows.offsets, rows.items, rows.times, events.is_goal[rows.events], events.is_return[rows.events])


def without_returned(rows: Histories, events: EventKinds) -> Histories:
    """Less the rows that are undone. A return that stands has the rating 0, whatever a request gave it."""
    if not (is_return := events.is_return[rows.events]).any():
        return rows
    return rows._replace(ratings=rows.ratings * ~is_return).where(~undone(rows, events))
