"""Keeping the values of single rows out of what a run stores."""

import numpy as np

from .arrays import Vector

MIN_ROWS = 3  # a stored category, mean or example stands for at least so many rows
MIN_TEXTS, MIN_GROUPS = 5, 3  # a stored word is in at least so many different texts, from so many groups of rows
_MAX_MOVE = 1 / 8  # of the distance to the edge below


def rounded_edges(edges: Vector, keep_exact: Vector) -> Vector:
    """Moves each of the rising bin edges, except where `keep_exact`, to a round number a little below it.

    An edge that is taken from the rows is one row's exact value. Moved in this way, it divides them nearly as before.
    """
    if keep_exact.all():
        return edges
    sizes = edges.astype(np.float64)
    gaps = np.diff(edges).astype(np.float64) if edges.dtype.kind == "i" else np.diff(sizes)
    gaps = np.concatenate([gaps[:1] if len(gaps) else np.abs(sizes) + (sizes == 0), gaps])
    steps = 10 ** np.floor(np.log10(gaps * _MAX_MOVE))
    if (sizes == np.floor(sizes)).all():  # whole numbers stay whole where there is room
        steps = np.where(gaps >= 2, np.maximum(steps, 1), steps)
    if edges.dtype.kind == "i":  # float64 would lose the last digits of large ones
        whole_steps = np.maximum(steps, 1).astype(np.int64)
        lowered = (edges - 1) // whole_steps * whole_steps
    else:
        lowered = (np.floor(sizes / steps - 0.5) * steps).astype(edges.dtype)
    has_room = np.concatenate([[True], lowered[1:] > edges[:-1]]) & np.isfinite(lowered)
    return np.where(has_room & ~keep_exact, lowered, edges)


def round_identifying_edges(edges: Vector, values: Vector) -> Vector:
    """As `rounded_edges`, for the edges that equal only one or two of the `values`."""
    ordered = np.sort(values)
    rows = np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges, "left")
    return rounded_edges(edges, (rows == 0) | (rows >= MIN_ROWS))
