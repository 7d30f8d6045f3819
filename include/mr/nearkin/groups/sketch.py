"""The few thousand profiles that the plots show, so that drawing needs no bulk data."""

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.groups.centres import Peaks

SKETCH = "sketch"
"""A block of profiles by density × delta, but centres first. ``x`` and ``y`` place them, along the two rows of
``axes`` if there are more than two features. ``sizes`` has each group's users."""
COLOURS = "#3b6fd4", "#e8833a", "#2f9e77", "#d1495b", "#8a63c9", "#1fa3c4", "#c9a227", "#d46fb0", "#7a9a2e", "#96664b"
"""Of the groups in turn, in the plots and beside their descriptions."""

_LEADING, _OTHERS = 500, 7500


def sketch(peaks: Peaks, centres: Array, groups: Array, firmness: Array, vectors: Array) -> Block:
    order, leading = peaks.candidates(), max(_LEADING, int(groups.max()))
    order = np.append(centres, order[~np.isin(order, centres)])
    others = order[leading:]
    shown = np.concatenate([order[:leading], others[:: len(others) // _OTHERS + 1]])
    places, axes = vectors[shown], None
    if places.shape[1] == 1:
        places = np.column_stack([places, peaks.density[shown]])
    elif places.shape[1] > 2:
        axes = _best_view(places, peaks.weights[shown], int(groups.max()))
        places = places @ axes.T
    return Block(
        x=places[:, 0],
        y=places[:, 1],
        axes=None if axes is None else axes.ravel(),
        density=peaks.density[shown],
        delta=peaks.delta[shown],
        weights=peaks.weights[shown],
        groups=groups[shown],
        firmness=firmness[shown],
        sizes=np.bincount(groups, peaks.weights)[1:].astype(np.int64),
    )


def _best_view(vectors: Array, weights: Array, centres: int) -> Array:
    """Two orthogonal axes along which the centres spread most or, with too few for that, the users."""
    scatter = _scatter(vectors[:centres], np.ones(centres)) + 1e-3 * _scatter(vectors, weights)
    axes = np.linalg.eigh(scatter)[1][:, :-3:-1].T
    # An axis's sign is arbitrary: let it grow with its main feature.
    return np.array([axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes])


def _scatter(vectors: Array, weights: Array) -> Array:
    covariance: Array = np.cov(vectors.T, aweights=weights, ddof=0)
    return covariance / float(np.trace(covariance) or 1)
