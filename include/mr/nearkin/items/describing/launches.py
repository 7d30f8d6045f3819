"""Which of the catalogue's unsold items are about to sell, and which are merely left over.

Shops number their products as they add them. So where the items beside one, in the order of the ids, were launched of
late, it is likely to be next. Ids that are given at random make all about equally likely.
"""

import numpy as np

from nearkin.arrays import Array, offsets_of

LATEST_SHARE = 0.25
"""Of the time that the input spans: a first sale within it is a launch."""
_REACH = 10
"""How many sold items are looked at on each side."""


def launch_chances(first_sales: Array, now: int) -> Array:
    """For each item: the share of launches among the sold items beside it. ``first_sales`` are times, or infinity."""
    sold = np.flatnonzero(np.isfinite(first_sales))
    is_launch = first_sales[sold] > now - LATEST_SHARE * (now - first_sales.min(initial=now))
    places, launches = np.searchsorted(sold, np.arange(len(first_sales))), offsets_of(is_launch)
    starts, stops = (places - _REACH).clip(0), (places + _REACH).clip(max=len(sold))
    # A little doubt, so that none is ruled out.
    chances: Array = (launches[stops] - launches[starts] + LATEST_SHARE) / (stops - starts + 1)
    return chances
