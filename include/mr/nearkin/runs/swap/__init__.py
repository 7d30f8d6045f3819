"""Replaces a day's result so that a crash at any point leaves the old one or the new one.

A publish, a rollback, an erasure and an expiry are all swaps. All of it needs the output's lease.
"""

from nearkin.results.output import Output
from nearkin.runs.swap.in_bucket import BucketSwaps
from nearkin.runs.swap.in_folder import FolderSwaps
from nearkin.runs.swap.swaps import Swaps
from nearkin.storage.buckets.location import BucketLocation

__all__ = ["Swaps", "swaps_of"]


def swaps_of(output: Output) -> Swaps:
    return BucketSwaps(output, output.folder) if isinstance(output.folder, BucketLocation) else FolderSwaps(output)
