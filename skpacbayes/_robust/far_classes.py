"""Which rows of a classification lie far out, given that a whole class may."""

from dataclasses import replace

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.placed_prior import standard_prior
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.codes import coded_rows
from skpacbayes._robust.leverage import far_rows
from skpacbayes._types import Array

_SAMPLE = 4096  # rows that a centre or a direction is learned on
_ONE_SIDED = 0.7  # the length of the mean direction when a cloud is as far off as it is wide
_LEAST_BULK = 0.25  # with fewer rows free of codes, the codes are the table's normal state


def far_from_classes(rows: Rows) -> tuple[Array, Array]:
    """Return the masks of the far-out rows, and of those among them that hold a code.

    A class that lies far out to one side is a second bulk, and rows of any label may lie in it.
    """
    labels = rows.y
    far, coded = far_rows(rows), coded_rows(rows)
    coded &= np.mean(far | coded) <= 1 - _LEAST_BULK
    far |= coded
    is_outer = np.bincount(labels, far) > np.bincount(labels) / 2
    if not is_outer.any() or far.all():
        return far & ~far.all(), coded
    bulk = _thinned(rows.take(~far))
    for label in np.flatnonzero(is_outer):
        members = labels == label
        outer = _thinned(rows.take(members & far))
        if not len(outer):  # they all lie in an earlier class
            continue
        scaling = fit_scaling(bulk, fit_intercept=True, center=True, spare=outer)
        design = make_design(outer, scaling)
        # Corrupt rows that swamp a small class surround the bulk, and their directions cancel.
        direction = design.pull_back(1 / row_lengths(design)[:, None])[:-1] / len(outer)
        if np.linalg.norm(direction) < _ONE_SIDED:
            continue
        inner = rows.take(members).take(~far_rows(rows.take(members)))
        center = fit_scaling(inner, fit_intercept=True, center=True).x_center
        around = replace(scaling, x_center=center)
        radius = row_lengths(make_design(inner, around)).max() * (1 + 1e-9)
        among = far.copy()
        among[far] = row_lengths(make_design(rows.take(far), around)) <= radius
        # A place that is mostly held by strays of ordinary classes is no class's own.
        if np.sum(among & members) > np.sum(among & ~is_outer[labels]):
            far &= ~among
    return far, coded & far


def row_lengths(design: Design) -> Array:
    """Return the length of each standardised row, kept above 0."""
    unit = standard_prior(replace(design.scaling, n_outputs=1))
    return np.sqrt(score_variances(unit, design)).clip(1e-100)


def _thinned(rows: Rows) -> Rows:
    return rows.take(rows.sample(_SAMPLE))
